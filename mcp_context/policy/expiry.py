"""How `fit_context` folds below its threshold: each result once it is likely spent, and only when that pays."""

from collections.abc import Mapping
from typing import Any

from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Result
from mcp_context.formats.models import binds_thinking, drops_stale_reasoning
from mcp_context.policy import cards, timing
from mcp_context.policy import lifetimes as uses
from mcp_context.policy.fold import FROZEN
from mcp_context.policy.timing import Candidate

_FORESIGHT_ROUNDS = 10


def fold_spent(view: View, keep_rounds: int, cache: Mapping[str, Any] | None) -> None:
    if view.frozen:
        view.say(FROZEN)
        return
    # Where each edit costs the model its later reasoning, edits must be few.
    binds = bool(view.path.thinkers) and binds_thinking(view.model) is not False
    sparingly = binds or (view.format.name == "responses" and drops_stale_reasoning(view.model))
    # One fold makes the next cheaper, and a second pass must find nothing left to do.
    while True:
        results, candidates = _spent_results(view, keep_rounds, keep_rounds if sparingly else 1)
        if not results:
            return
        prices = timing.prices_for(view, cache)
        first = timing.first_that_pays(view, candidates, prices, 0 if sparingly else _FORESIGHT_ROUNDS)
        if first is None or not (plan := cards.write_cards(view, results[first:], keep_rounds)):
            return
        cards.carry_out(view, plan)


def _spent_results(view: View, keep_rounds: int, least: float) -> tuple[list[Result], list[Candidate]]:
    """Nothing, unless one of them is due. This runs on every request, over all that is not folded."""
    entries, now, scale = view.path.entries, view.path.rounds, keep_rounds / uses.USUAL
    least = max(least, uses.SPENT * scale)
    earlier, view.uses = view.uses, {}
    calls: dict[int, uses.Made] = {}
    results, candidates, any_due = [], [], False
    for result in view.unfolded_results:
        age = now - result.entry.round
        if age < least:
            break
        if age > 2 * uses.LONGEST * scale:  # past any use; at first sight, following these would take quadratic time
            due = uses.LONGEST * scale
        else:
            use = view.uses[result] = earlier.get(result) or uses.Use(result, entries)
            if use.seen not in calls:
                calls[use.seen] = uses.calls_from(entries, use.seen)
            due, use.seen = max(use.rounds(calls[use.seen], now) * scale, least), len(entries)
        # One that is halfway there goes along with a batch, since the next may be far off, but does not bring it on.
        if (age >= due or (age >= keep_rounds and 2 * age >= due)) and not (view.keep_tools and view.is_kept(result)):
            rounds_due = age - due + 1 if age + 1 > due else 0
            results.append(result)
            candidates.append((result.entry, cards.likely_gain(result), rounds_due))
            any_due = any_due or rounds_due > 0
    return (results, candidates) if any_due else ([], [])
