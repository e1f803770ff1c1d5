"""Asking the host's model for a summary, and putting it in place of the conversation so far."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from mcp_context import jsontext
from mcp_context.conversation import tokens
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Entry, Span
from mcp_context.formats.answers import read_answer
from mcp_context.formats.overflow import is_cut_off
from mcp_context.formats.parts import text_of
from mcp_context.replies import SummaryRequest

OPENING = "[Summary of the conversation so far."
INSTRUCTION_TOKENS = 200
_LOOK_BACK = 32
_INSTRUCTION = (
    "The context is nearly full, so the conversation above will be replaced by a summary that you write now. The "
    "system messages and the user's task stay. Write what you need to carry on: what the user asked for and ruled "
    "out, what is done, what was learned and decided, what failed and why, the exact paths, names and commands in "
    "use, any ref worth reading again, and the next step. Include what still matters from an earlier summary. "
    "Answer with the summary alone, as plain text, and call no tool."
)


class Pending(NamedTuple):
    """A summary that was asked for."""

    end: int
    """How many entries the request holds."""
    last: int
    """The number of the last of them, to notice a changed history."""
    max_tokens: int
    words: int
    attempts: int = 0
    complaint: str = ""

    def is_current(self, view: View) -> bool:
        return self.end <= len(view.path) and view.path.entries[self.end - 1].number == self.last


def is_instruction(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "user" and _INSTRUCTION[:100] in str(message)[:200]


def request_for(view: View, pending: Pending) -> SummaryRequest:
    complaint = f" Your last attempt {pending.complaint}." if pending.complaint else ""
    instruction = view.format.user(f"{_INSTRUCTION} Use at most {pending.words} words.{complaint}")
    conversation = view.request.messages[: view.request.before(pending.end)]
    # Claude allows no prompt after a system message.
    while view.format.name == "anthropic" and conversation and conversation[-1]["role"] == "system":
        conversation.pop()
    return {"messages": [*map(jsontext.copied, conversation), instruction], "max_tokens": pending.max_tokens}


def last_boundary(view: View, most_tokens: float, latest: int) -> int:
    """The last position up to `latest` at which a request could end within `most_tokens`, with no call cut off."""
    entries, ends = view.path.entries, list(islice(_boundaries(view, most_tokens, latest), _LOOK_BACK))
    if not ends:
        return 0
    following = entries[ends[0]].given if ends[0] < len(entries) else None
    # A Responses item with a server's id needs the reasoning that it came with, which may be several results back.
    has_server_id = following and following.format.name == "responses" and "id" in following.message
    if following and (has_server_id or ends[0] > view.thinking_turn):
        return next((end for end in ends if entries[end].given.reading.reasoning and 2 * end > ends[0]), ends[0])
    return ends[0]


def _boundaries(view: View, most_tokens: float, latest: int) -> Iterator[int]:
    entries = view.path.entries
    # The earliest call that is answered after the position under test, or may still be.
    waiting = (call.entry for call in view.path.unanswered if not call.entry.hidden_by)
    first_open = min((entry.position for entry in waiting if entry.round == view.path.rounds), default=len(entries))
    for end in range(len(entries), 0, -1):
        last, following = entries[end - 1], entries[end] if end < len(entries) else None
        between_steps = following is None or (following.role == "model" and last.role != "model")
        in_a_span = following is not None and last.hidden_by is not None and last.hidden_by is following.hidden_by
        fits = end <= latest and view.request.tokens[view.request.before(end)] <= most_tokens
        if between_steps and fits and end <= first_open and not in_a_span:
            yield end
        first_open = min([first_open, *(result.call.entry.position for result in last.results if result.call)])


def replaced_by_summary(view: View, end: int) -> list[Entry]:
    """All before `end` but the opening system messages and task, and a prompt that the model has yet to answer."""
    entries = view.path.entries[:end]
    # The model may greet the user before the task is given.
    task = next((entry for entry in entries if entry.is_prompt or entry.calls or entry.results), None)
    after_task = entries[task.position :] if task and task.is_prompt else entries
    start = next((entry.position for entry in after_task if entry.role == "model" or entry.results), end)
    # A call that is still running must stay for its next result, so only one side of it can go: the larger.
    stretches = []
    for call in (call for entry in entries for call in entry.calls if call.answers and call.answers[-1].running):
        stretches.append(_stretch(view, start, last_boundary(view, math.inf, call.entry.position)))
        start = max(start, call.answers[-1].entry.position + 1)
    stretches.append(_stretch(view, start, end))
    return max(stretches, key=lambda stretch: tokens_replaced(view, stretch, with_summary=False))


def _stretch(view: View, start: int, end: int) -> list[Entry]:
    entries, cut = view.path.entries, end
    while cut > start and (entries[cut - 1].is_prompt or entries[cut - 1].role == "system"):
        cut -= 1
    # A system message that stays in mid-conversation comes after the summary, and Claude allows no prompt after it.
    if view.format.name == "anthropic" and any(entry.role == "system" for entry in entries[start:cut]):
        cut = end
    while start < cut < end and entries[cut].hidden_by:
        cut += 1
    return entries[start:cut]


def took_opening_thinking(view: View) -> bool:
    """Whether a summary left the rest of a tool loop without the thinking that it must open with."""
    turn = view.path.entries[view.thinking_turn :]
    first = next((entry for entry in turn if entry.role == "model" and not entry.hidden_by), None)
    return first is not None and not first.given.thinks and any(entry.hidden_by for entry in turn)


def tokens_replaced(view: View, entries: list[Entry], *, with_summary: bool) -> int:
    if not entries:
        return 0
    request, earlier = view.request, entries[0].hidden_by
    shown = request.tokens[request.before(entries[-1].position + 1)] - request.tokens[entries[0].line]
    staying = sum(entry.tokens for entry in entries if entry.role == "system")
    return shown - staying - (earlier.tokens if earlier and not earlier.age and not with_summary else 0)


def read_summary(options: Mapping[str, Any]) -> tuple[str, str]:
    """The summary in the host's answer, or else what was wrong with the answer."""
    text = options["summary"]
    if options["response"] is not None:
        answer = read_answer(options["response"])
        if answer.calls_tools:
            return "", "called a tool"
        if is_cut_off(answer.finish_reason):
            return "", "was cut off"
        if (answer.finish_reason or "").lower() in ("refusal", "content_filter", "content-filter", "safety", "failed"):
            return "", "was refused"
        text = answer.text
    text = jsontext.well_formed(text).strip()
    return text, "" if text else "had no text"


def put_summary(view: View, pending: Pending, summary: str) -> bool:
    """False when the summary is no shorter than what it would replace."""
    entries = replaced_by_summary(view, pending.end)
    text = f"{OPENING} Everything that it replaces is stored. {view.pointer.to_search()}]\n\n{summary}"
    prompt = next((entry for entry in reversed(view.path.entries) if entry.is_prompt), None)
    if prompt in entries and prompt is not None:
        pointer = view.pointer.to(prompt.ref)
        if prompt.tokens <= pending.max_tokens:
            text += f"\n\n[The user's latest message, {pointer}:]\n{text_of(prompt.given.reading.said)}"
        else:
            text += f"\n\n[The user's latest message is too long to repeat: {pointer}]"
    if text in view.spans:  # each is recognised by its text
        text += f"\n[Up to {view.pointer.to(entries[-1].ref)}]"
    span = Span(entries, view.format.user(text), text, tokens.BLOCK + tokens.count(text), 0)
    if span.tokens >= tokens_replaced(view, entries, with_summary=True):
        return False
    view.cover(span)
    view.refresh()
    return True
