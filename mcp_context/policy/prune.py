"""`prune_results`: placeholders, oldest first, until a size is reached, whatever that costs in cache."""

from collections.abc import Iterable, Mapping
from typing import Any

from mcp_context.conversation.branch import Result
from mcp_context.conversation.draft import Draft
from mcp_context.policy import cards, plans
from mcp_context.policy.fold import UNSAFE_EDITS
from mcp_context.policy.plans import Plan

RECENT_ROUNDS = 7


def prune(draft: Draft, options: Mapping[str, Any]) -> dict[str, Any]:
    target = options["target_tokens"]
    if draft.tokens <= target:
        draft.say(f"Nothing to prune: {draft.tokens} tokens is within the target.")
    elif draft.edits_are_unsafe:
        draft.say(UNSAFE_EDITS)
    else:
        spared_from = _start_of_recent(draft, options["keep_recent"])
        least = options["min_chars"]
        large = [each for each in draft.layout.foldable if len(each.facts.text) >= least or each.facts.media_tokens]
        results = [result for result in prunable(draft, large) if result.entry.position < spared_from]
        plans.carry_out(draft, plan(draft, results, target))
        if draft.tokens > target:
            draft.say(
                f"The target is not met: {draft.tokens} tokens remain in what is spared. Lower `keep_recent` or "
                "`min_chars`, or let fit_context truncate and summarise."
            )
    return {"target_met": draft.tokens <= target}


def prunable(draft: Draft, among: list[Result]) -> list[Result]:
    """Oldest first, and largest first within a message. Never the newest round."""
    results = (result for result in among if draft.branch.age_of(result.entry) and not draft.is_kept(result))
    return sorted(results, key=lambda result: (result.entry.position, -draft.layout.tokens_of(result)))


def plan(draft: Draft, results: Iterable[Result], target: float, at_least: int = 0) -> Plan:
    """Cards for as few of the results, in their order, as reach the target."""
    results = list(results)
    count, planned, excess = 0, Plan(), draft.tokens - target
    while count < len(results) and (count < at_least or excess > 0):
        # No card saves more than its whole result, so this never takes one too many.
        start, least_excess = count, excess
        while count < len(results) and (count < at_least or least_excess > 0):
            least_excess -= draft.layout.tokens_of(results[count])
            count += 1
        planned = cards.write_cards(draft, results[start:count], RECENT_ROUNDS)
        excess -= plans.gain_of(draft, planned)
        # Cards list the names that leave with the others, so they are written again together, but only at the end.
        if start and (excess <= 0 or count == len(results)):
            planned = cards.write_cards(draft, results[:count], RECENT_ROUNDS)
            excess = draft.tokens - plans.gain_of(draft, planned) - target
    return planned


def _start_of_recent(draft: Draft, count: int) -> int:
    """The position of the earliest of the last `count` messages that carry results."""
    start = len(draft.branch)
    for entry in reversed(draft.branch.entries):
        if not count:
            break
        if entry.results:
            start, count = entry.position, count - 1
    return start
