"""`prune_results`: placeholders, oldest first, until a size is reached, whatever that costs in cache."""

from collections.abc import Iterable, Mapping
from typing import Any

from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Result
from mcp_context.policy import cards
from mcp_context.policy.fold import FROZEN

RECENT_ROUNDS = 7


def prune(view: View, options: Mapping[str, Any]) -> dict[str, Any]:
    target = options["target_tokens"]
    if view.tokens <= target:
        view.say(f"Nothing to prune: {view.tokens} tokens is within the target.")
    elif view.frozen:
        view.say(FROZEN)
    else:
        spared_from = _start_of_recent(view, options["keep_recent"])
        least = options["min_chars"]
        large = [result for result in view.unfolded_results if len(result.text) >= least or result.media_tokens]
        results = [result for result in prunable(view, large) if result.entry.position < spared_from]
        cards.carry_out(view, plan(view, results, target))
        if view.tokens > target:
            view.say(
                f"The target is not met: {view.tokens} tokens remain in what is spared. Lower `keep_recent` or "
                "`min_chars`, or let fit_context truncate and summarise."
            )
    return {"target_met": view.tokens <= target}


def prunable(view: View, among: list[Result]) -> list[Result]:
    """Oldest first, and largest first within a message. Never the newest round."""
    results = (result for result in among if view.age_of(result) and not view.is_kept(result))
    return sorted(results, key=lambda result: (result.entry.position, -result.shown_tokens))


def plan(view: View, results: Iterable[Result], target: float, at_least: int = 0) -> cards.Plan:
    """Cards for as few of the results, in their order, as reach the target."""
    results = list(results)
    count, planned, excess = 0, cards.Plan(), view.tokens - target
    while count < len(results) and (count < at_least or excess > 0):
        # No card saves more than its whole result, so this never takes one too many.
        while count < len(results) and (count < at_least or excess > 0):
            excess -= results[count].shown_tokens
            count += 1
        planned = cards.write_cards(view, results[:count], RECENT_ROUNDS)
        excess = view.tokens - cards.gain_of(planned) - target
    return planned


def _start_of_recent(view: View, count: int) -> int:
    """The position of the earliest of the last `count` messages that carry results."""
    start = len(view.path)
    for entry in reversed(view.path.entries):
        if not count:
            break
        if entry.results:
            start, count = entry.position, count - 1
    return start
