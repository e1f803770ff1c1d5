"""`style="rounds"`: one assistant note in place of a whole old round, where the provider accepts that."""

from collections import Counter

from mcp_context import jsontext
from mcp_context.conversation import render, tokens
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Entry, Span
from mcp_context.conversation.names import Visible, names_of
from mcp_context.formats import FORMATS
from mcp_context.formats.models import is_gemini
from mcp_context.formats.parts import text_of
from mcp_context.policy import cards
from mcp_context.policy.cards.names import pick_names

Round = list[Entry]
_ID_CHARS = 40
_FALLBACK = 'style="rounds" does not apply {}, so only results are folded there.'


def old_rounds(view: View, keep_rounds: int, everywhere: bool) -> list[Round]:
    """The old rounds that a note can replace: back to the last note, or `everywhere`."""
    # Gemini's rules hold in whatever format it is reached.
    if reason := (FORMATS["gemini"] if is_gemini(view.model) else view.format).no_notes:
        view.say(_FALLBACK.format(f"to this provider: {reason}"))
        return []
    thinking_from = view.thinking_turn
    rounds = []
    for number in range(view.path.rounds - keep_rounds, 0, -1):
        start = view.path.start_of(number)
        if view.path.entries[start].hidden_by:
            if everywhere:
                continue
            break
        round = _round_at(view, start)
        if start >= thinking_from:
            view.say(_FALLBACK.format("inside a turn that thinks: this model wants it to open with its thinking block"))
        elif not _stands_alone(view, round):
            view.say(_FALLBACK.format("to a round that holds kept, late or unpaired results, or other content"))
        elif not any(result.card for entry in round for result in entry.results):
            rounds.append(round)
    return rounds[::-1]


def likely_gain(round: Round) -> int:
    results = (result for entry in round for result in entry.results)
    return max(sum(cards.likely_gain(result) for result in results), 0) + sum(e.tokens for e in round) // 2


def cover_rounds(view: View, rounds: list[Round], window: int) -> bool:
    if not rounds:
        return False
    visible = view.sight.without({entry for round in rounds for entry in round})
    spans = [_note(view, round, visible, window) for round in reversed(rounds)]
    smaller = [span for span in spans if span.tokens <= sum(map(render.tokens_of, span.entries))]
    for span in reversed(smaller):
        view.cover(span)
    view.refresh()
    return bool(smaller)


def _round_at(view: View, first_result: int) -> Round:
    """The model's turn before these results, from its reasoning or first call on, and the results."""
    entries = view.path.entries
    start = stop = first_result
    while start and entries[start - 1].role == "model":
        start -= 1
    while start < first_result and not (entries[start].calls or entries[start].given.reading.reasoning):
        start += 1
    while stop < len(entries) and entries[stop].results:
        stop += 1
    return entries[start:stop]


def _stands_alone(view: View, round: Round) -> bool:
    calls = [call for entry in round for call in entry.calls]
    results = [result for entry in round for result in entry.results]
    answers = [answer for call in calls for answer in call.answers]
    following = view.path.entries[round[-1].position + 1]
    return (
        all(call.answers for call in calls)
        and set(answers) == set(results)
        and not any(result.pinned or result.running or view.is_kept(result) for result in results)
        and not any(entry.hidden_by for entry in round)
        and all(part.kind == "text" and not entry.results for entry in round for part in entry.given.reading.said)
        # A system message must follow a user's turn, and a Responses item needs the reasoning that it came with.
        and following.role != "system"
        and not (following.calls and "id" in following.given.message and round[0].given.reading.reasoning)
    )


def _note(view: View, round: Round, visible: Visible, window: int) -> Span:
    calls = [call for entry in round for call in entry.calls]
    counts = ", ".join(f"{count} {tool}" for tool, count in Counter(call.call.tool for call in calls).items())
    items = []
    for call in calls:
        for result in call.answers:
            names = pick_names(names_of(result), visible, cards.name_budget(result))
            failed = "failed" if result.is_error else ""
            words = [call.call.id[:_ID_CHARS], failed, view.pointer.to(result.ref), *names]
            items.append(" ".join(filter(None, words)))
    # What the model said along with its calls is how it takes notes, so that stays.
    said = [text for entry in round if (text := text_of(entry.given.reading.said)).strip()]
    text = "\n".join([*said, f"{cards.OPENING}{counts}: {'; '.join(items)}]"])
    message = jsontext.with_well_formed_strings(view.format.note(text, [entry.given.message for entry in round]))
    size, _ = tokens.count_own(view.format.read(message))
    return Span(round, message, text, size, window)
