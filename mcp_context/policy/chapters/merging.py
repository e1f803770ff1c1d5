"""At the threshold: rounds leave whatever the price, and then chapters merge, so a conversation has a bounded size."""

from itertools import pairwise

from mcp_context.conversation.branch import Entry
from mcp_context.conversation.decisions import Span
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.layout import PlacedChapter
from mcp_context.policy import chapters
from mcp_context.policy.chapters import listing
from mcp_context.policy.chapters.rounds import Round, may_leave
from mcp_context.policy.prune import RECENT_ROUNDS

_SHARE_FOR_MERGED = 0.2
"""Of the target, for all merged chapters together."""
_SHORTEST_TOKENS = 60


def likely_gain(draft: Draft, target: float) -> int:
    if not chapters.allowed(draft):
        return 0
    listed = sum(placed.chapter.tokens for placed in draft.layout.chapters)
    return sum(round.gain for round in _old_rounds(draft, RECENT_ROUNDS)) + max(
        listed - int(target * _SHARE_FOR_MERGED), 0
    )


def shrink_to(draft: Draft, target: float, *, across_turns: bool, recent_rounds: int = RECENT_ROUNDS) -> None:
    """A summary cannot end inside a chapter, so where one may be asked for, chapters stay within their turns."""
    if not chapters.allowed(draft):
        return
    earlier = {placed.anchor.facts for placed in draft.layout.chapters}
    if draft.tokens > target:
        chapters.leave_out(draft, _old_rounds(draft, recent_rounds), RECENT_ROUNDS)
    for spare_new, across in ((True, False), (True, across_turns), (False, across_turns)):
        if draft.tokens > target:
            placed = [each for each in draft.layout.chapters if each.anchor.facts in earlier or not spare_new]
            _merge(draft, placed, target * _SHARE_FOR_MERGED, across_turns=across)


def _old_rounds(draft: Draft, recent_rounds: int) -> list[Round]:
    rounds = chapters.rounds_of(draft)
    rounds.forget_hidden(draft)
    last_old = draft.branch.rounds - recent_rounds
    old = [round for round in rounds.shown if round.number <= last_old and chapters.can_take(draft, round)]
    return chapters.worth_listing(draft, old)


def _merge(draft: Draft, placed: list[PlacedChapter], budget: float, *, across_turns: bool) -> None:
    opening = next((round.start for round in reversed(chapters.rounds_of(draft).all) if round.opens_turn), -1)
    groups = _groups(draft, [each for each in placed if each.start >= draft.branch.live_from], opening, across_turns)
    for group in reversed(groups):
        start, stop = group[0].start, max(each.stop for each in group)
        rounds = (round for round in chapters.rounds_of(draft).all if start < round.start and round.stop <= stop)
        staying = [
            each
            for each in draft.layout.chapters
            if each.start < start < each.stop or start < each.start < stop < each.stop
        ]
        leaving: list[Entry] = []
        for round in rounds:
            entries = round.entries(draft)
            # Chapters can interleave. One that reaches outside the group keeps its anchor and its rounds.
            if any(each.anchor.entry in entries or entries[0].facts in each.chapter.leaving for each in staying):
                continue
            if draft.layout.hidden_by(entries[0]) or (
                round.is_whole and may_leave(draft, round) and round.start != opening
            ):
                leaving += entries
        # The newest get most of the room.
        share = max(budget / 2 if len(groups) > 1 else budget, _SHORTEST_TOKENS)
        if leaving and chapters.put_chapter(
            draft, group[0].anchor, leaving, listing.in_short(draft, leaving, share), RECENT_ROUNDS
        ):
            budget -= share
    draft.refresh()
    chapters.rounds_of(draft).forget_hidden(draft)


def _groups(draft: Draft, placed: list[PlacedChapter], opening: int, across_turns: bool) -> list[list[PlacedChapter]]:
    """The chapters that can become one. None reaches across `opening`, where the last turn starts."""
    groups = [placed[:1]] if placed else []
    for before, each in pairwise(placed):
        between = draft.branch.entries[before.start : each.start + 1]
        if any(_separates(draft, entry, across_turns) or entry.position == opening for entry in between[1:]):
            groups.append([each])
        else:
            groups[-1].append(each)
    return groups


def _separates(draft: Draft, entry: Entry, across_turns: bool) -> bool:
    """A summary may start after any of these, and must not find itself inside a chapter."""
    is_under_span = isinstance(draft.layout.hidden_by(entry), Span)
    is_running = any(result.running for result in entry.results)
    return is_under_span or is_running or entry.given.reading.holds_state or (entry.is_prompt and not across_turns)
