"""`style="rounds"`: one assistant note in place of a whole old round, where the provider accepts that."""

from collections import Counter

from mcp_context import jsontext
from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Entry
from mcp_context.conversation.decisions import Note
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.names import VisibleNames
from mcp_context.conversation.pointers import FOLDED
from mcp_context.formats import why_no_notes
from mcp_context.formats.parts import text_of
from mcp_context.policy import cards

Round = list[Entry]
_ID_CHARS = 40
_FALLBACK = 'style="rounds" does not apply {}, so only results are folded there.'


def old_rounds(draft: Draft, keep_rounds: int, everywhere: bool) -> list[Round]:
    """The old rounds that a note can replace: back to the last note, or `everywhere`."""
    if reason := why_no_notes(draft.format, draft.model):
        draft.say(_FALLBACK.format(f"to this provider: {reason}"))
        return []
    thinking_from = draft.thinking.start_of_turn_that_needs_it(draft.model)
    rounds = []
    for number in range(draft.branch.rounds - keep_rounds, 0, -1):
        start = draft.branch.start_of(number)
        if draft.layout.hidden_by(draft.branch.entries[start]):
            if everywhere:
                continue
            break
        round = _round_at(draft, start)
        if start >= thinking_from:
            draft.say(
                _FALLBACK.format("inside a turn that thinks: this model wants it to open with its thinking block")
            )
        elif not _stands_alone(draft, round):
            draft.say(_FALLBACK.format("to a round that holds kept, late or unpaired results, or other content"))
        elif not any(result in draft.decisions.cards for entry in round for result in entry.facts.results):
            rounds.append(round)
    return rounds[::-1]


def likely_gain(draft: Draft, round: Round) -> int:
    results = (result for entry in round for result in entry.results)
    own_tokens = sum(entry.facts.tokens for entry in round)
    return max(sum(cards.likely_gain(draft, result) for result in results), 0) + own_tokens // 2


def cover_rounds(draft: Draft, rounds: list[Round], recent_rounds: int) -> bool:
    if not rounds:
        return False
    visible = draft.names.without({entry for round in rounds for entry in round})
    notes = [(_note(draft, round, visible, recent_rounds), round) for round in reversed(rounds)]
    smaller = [note for note, round in notes if note.tokens <= sum(map(draft.layout.entry_tokens, round))]
    for note in reversed(smaller):
        draft.cover(note)
    draft.refresh()
    return bool(smaller)


def _round_at(draft: Draft, first_result: int) -> Round:
    """The model's turn before these results, from its reasoning or first call on, and the results."""
    entries = draft.branch.entries
    start = stop = first_result
    while start and entries[start - 1].role == "model":
        start -= 1
    while start < first_result and not (entries[start].calls or entries[start].given.reading.reasoning):
        start += 1
    while stop < len(entries) and entries[stop].results:
        stop += 1
    return entries[start:stop]


def _stands_alone(draft: Draft, round: Round) -> bool:
    calls = [call for entry in round for call in entry.calls]
    results = [result for entry in round for result in entry.results]
    answers = [answer for call in calls for answer in call.answers]
    following = draft.branch.entries[round[-1].position + 1]
    needs_reasoning = following.given.format.needs_its_reasoning(following.given.message)
    return (
        all(call.answers for call in calls)
        and set(answers) == set(results)
        and not any(
            result.running or draft.is_kept(result) or result.facts in draft.decisions.chapters for result in results
        )
        and not any(draft.layout.hidden_by(entry) or entry.given.reading.holds_state for entry in round)
        and round[0].position >= draft.branch.live_from
        and all(part.kind == "text" and not entry.results for entry in round for part in entry.given.reading.said)
        # A system message must follow a user's turn, and a call may need the reasoning that it came with.
        and following.role != "system"
        and not (following.calls and round[0].given.reading.reasoning and needs_reasoning)
    )


def _note(draft: Draft, round: Round, visible: VisibleNames, recent_rounds: int) -> Note:
    calls = [call for entry in round for call in entry.calls]
    counts = ", ".join(f"{count} {tool}" for tool, count in Counter(call.call.tool for call in calls).items())
    items = []
    for call in calls:
        for result in call.answers:
            names = cards.names_for(draft, result, visible)
            failed = "failed" if result.is_error else ""
            words = [call.call.id[:_ID_CHARS], failed, draft.pointer.to(result.facts.ref), *names]
            items.append(" ".join(filter(None, words)))
    # What the model said along with its calls is how it takes notes, so that stays.
    said = [text for entry in round if (text := text_of(entry.facts.original.reading.said)).strip()]
    text = "\n".join([*said, f"{FOLDED}{counts}: {'; '.join(items)}]"])
    message = jsontext.with_well_formed_strings(draft.format.note(text, [entry.given.message for entry in round]))
    size, _ = tokens.count_own(draft.format.read(message))
    return Note(tuple(entry.facts for entry in round), message, text, size, recent_rounds)
