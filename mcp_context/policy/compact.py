"""Asking the host's model for a summary, and putting it in place of the conversation so far."""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from itertools import islice
from typing import Any

from mcp_context import jsontext
from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Entry
from mcp_context.conversation.decisions import Summary
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.memory import PendingSummary
from mcp_context.formats import is_from_user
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


class Complaint(StrEnum):
    """What was wrong with an attempt at a summary. The words go into the next request, and into `note`."""

    CALLED_A_TOOL = "called a tool"
    CUT_OFF = "was cut off"
    REFUSED = "was refused"
    EMPTY = "had no text"
    TOO_LONG = "was no shorter than the conversation"
    OVERFLOWED = "overflowed"
    FAILED = "failed"


def is_current(draft: Draft, pending: PendingSummary) -> bool:
    return pending.end <= len(draft.branch) and draft.branch.entries[pending.end - 1].facts.number == pending.last


def is_instruction(message: Any) -> bool:
    return isinstance(message, dict) and is_from_user(message) and _INSTRUCTION[:100] in str(message)[:200]


def request_for(draft: Draft, pending: PendingSummary) -> SummaryRequest:
    complaint = f" Your last attempt {pending.complaint}." if pending.complaint else ""
    instruction = draft.format.user(f"{_INSTRUCTION} Use at most {pending.words} words.{complaint}")
    conversation = draft.request.messages[: draft.request.before(pending.end)]
    while not draft.format.allows_prompt_after_system and conversation and conversation[-1]["role"] == "system":
        conversation.pop()
    return {"messages": [*map(jsontext.copied, conversation), instruction], "max_tokens": pending.max_tokens}


def last_boundary(draft: Draft, most_tokens: float, latest: int) -> int:
    """The last position up to `latest` at which a request could end within `most_tokens`, with no call cut off."""
    entries, ends = draft.branch.entries, list(islice(_boundaries(draft, most_tokens, latest), _LOOK_BACK))
    if not ends:
        return 0
    following = entries[ends[0]].given if ends[0] < len(entries) else None
    # The reasoning that the next message came with may be several results back.
    needs_reasoning = following and following.format.needs_its_reasoning(following.message)
    if following and (needs_reasoning or ends[0] > draft.thinking.start_of_turn_that_needs_it(draft.model)):
        return next((end for end in ends if entries[end].given.reading.reasoning and 2 * end > ends[0]), ends[0])
    return ends[0]


def _boundaries(draft: Draft, most_tokens: float, latest: int) -> Iterator[int]:
    entries = draft.branch.entries
    # The earliest call that is answered after the position under test, or may still be.
    waiting = (call.entry for call in draft.branch.unanswered if not draft.layout.span_over(call.entry))
    first_open = min((entry.position for entry in waiting if entry.round == draft.branch.rounds), default=len(entries))
    for end in range(len(entries), 0, -1):
        last, following = entries[end - 1], entries[end] if end < len(entries) else None
        between_steps = following is None or (following.role == "model" and last.role != "model")
        span = draft.layout.span_over(last)
        in_a_span = following is not None and span is not None and span is draft.layout.span_over(following)
        fits = end <= latest and draft.request.tokens_before(end) <= most_tokens
        if between_steps and fits and end <= first_open and not in_a_span:
            yield end
        first_open = min([first_open, *(result.call.entry.position for result in last.results if result.call)])


def replaced_by_summary(draft: Draft, end: int) -> list[Entry]:
    """All before `end` but the opening system messages and task, and a prompt that the model has yet to answer."""
    entries = draft.branch.entries[:end]
    # The model may greet the user before the task is given.
    task = next((entry for entry in entries if entry.is_prompt or entry.calls or entry.results), None)
    after_task = entries[task.position :] if task and task.is_prompt else entries
    start = next((entry.position for entry in after_task if entry.role == "model" or entry.results), end)
    # A call that is still running must stay for its next result, so only one side of it can go: the larger.
    stretches = []
    for call in (call for entry in entries for call in entry.calls if call.answers and call.answers[-1].running):
        stretches.append(_stretch(draft, start, last_boundary(draft, math.inf, call.entry.position)))
        start = max(start, call.answers[-1].entry.position + 1)
    stretches.append(_stretch(draft, start, end))
    return max(stretches, key=lambda stretch: tokens_replaced(draft, stretch, with_summary=False))


def _stretch(draft: Draft, start: int, end: int) -> list[Entry]:
    entries, cut = draft.branch.entries, end
    while cut > start and (entries[cut - 1].is_prompt or entries[cut - 1].role == "system"):
        cut -= 1
    # A system message that stays in mid-conversation comes after the summary, and so before the prompt.
    if not draft.format.allows_prompt_after_system and any(entry.role == "system" for entry in entries[start:cut]):
        cut = end
    while start < cut < end and draft.layout.span_over(entries[cut]):
        cut += 1
    return entries[start:cut]


def took_opening_thinking(draft: Draft) -> bool:
    """Whether a summary left the rest of a tool loop without the thinking that it must open with."""
    turn = draft.branch.entries[draft.thinking.start_of_turn_that_needs_it(draft.model) :]
    first = next((entry for entry in turn if entry.role == "model" and not draft.layout.span_over(entry)), None)
    return first is not None and not first.given.has_thinking and any(map(draft.layout.span_over, turn))


def tokens_replaced(draft: Draft, entries: list[Entry], *, with_summary: bool) -> int:
    if not entries:
        return 0
    request, earlier = draft.request, draft.layout.span_over(entries[0])
    shown = request.tokens_before(entries[-1].position + 1) - request.tokens[draft.layout.index_of(entries[0])]
    staying = sum(entry.facts.tokens for entry in entries if entry.role == "system")
    return shown - staying - (earlier.tokens if isinstance(earlier, Summary) and not with_summary else 0)


def read_summary(options: Mapping[str, Any]) -> str | Complaint:
    """The summary in the host's answer, or else what was wrong with the answer."""
    text = options["summary"]
    if options["response"] is not None:
        answer = read_answer(options["response"])
        if answer.calls_tools:
            return Complaint.CALLED_A_TOOL
        if is_cut_off(answer.finish_reason):
            return Complaint.CUT_OFF
        if (answer.finish_reason or "").lower() in ("refusal", "content_filter", "content-filter", "safety", "failed"):
            return Complaint.REFUSED
        text = answer.text
    return jsontext.well_formed(text).strip() or Complaint.EMPTY


def put_summary(draft: Draft, pending: PendingSummary, summary: str) -> bool:
    """False when the summary is no shorter than what it would replace."""
    entries = replaced_by_summary(draft, pending.end)
    text = f"{OPENING} Everything that it replaces is stored. {draft.pointer.to_search()}]\n\n{summary}"
    prompt = next((entry for entry in reversed(draft.branch.entries) if entry.is_prompt), None)
    if prompt in entries and prompt is not None:
        pointer = draft.pointer.to(prompt.facts.ref)
        if prompt.facts.tokens <= pending.max_tokens:
            text += f"\n\n[The user's latest message, {pointer}:]\n{text_of(prompt.given.reading.said)}"
        else:
            text += f"\n\n[The user's latest message is too long to repeat: {pointer}]"
    if text in draft.decisions.spans_by_text:  # each is recognised by its text
        text += f"\n[Up to {draft.pointer.to(entries[-1].facts.ref)}]"
    span = Summary(
        tuple(entry.facts for entry in entries), draft.format.user(text), text, tokens.BLOCK + tokens.count(text)
    )
    if span.tokens >= tokens_replaced(draft, entries, with_summary=True):
        return False
    draft.cover(span)
    draft.refresh()
    return True
