"""How `fit_context` folds below its threshold: each result once its lifetime is over, and only when that pays."""

from collections.abc import Mapping
from typing import Any

from mcp_context.conversation.branch import Result
from mcp_context.conversation.draft import Draft
from mcp_context.formats.models import binds_thinking
from mcp_context.policy import cards, lifetimes, plans, timing
from mcp_context.policy.fold import UNSAFE_EDITS
from mcp_context.policy.lifetimes import Lifetimes
from mcp_context.policy.timing import Candidate

_FORESIGHT_ROUNDS = 10


def fold_expired(draft: Draft, keep_rounds: int, cache: Mapping[str, Any] | None) -> None:
    if draft.edits_are_unsafe:
        draft.say(UNSAFE_EDITS)
        return
    # Where each edit costs the model its later reasoning, edits must be few.
    binds = bool(draft.branch.with_thinking) and binds_thinking(draft.model) is not False
    sparingly = binds or draft.format.drops_reasoning_after_edit(draft.model)
    # One fold makes the next cheaper, and a second pass must find nothing left to do.
    while True:
        results, candidates = _expired_results(draft, keep_rounds, keep_rounds if sparingly else 1)
        if not results:
            return
        prices = timing.prices_for(draft, cache)
        first = timing.first_that_pays(draft, candidates, prices, 0 if sparingly else _FORESIGHT_ROUNDS)
        if first is None or not (plan := cards.write_cards(draft, results[first:], keep_rounds)):
            return
        plans.carry_out(draft, plan)


def _expired_results(draft: Draft, keep_rounds: int, least_age: float) -> tuple[list[Result], list[Candidate]]:
    """Nothing, unless one of them is due. This runs on every request, over all that is not folded."""
    now, scale = draft.branch.rounds, keep_rounds / lifetimes.USUAL
    least_age = max(least_age, lifetimes.SHORTEST * scale)
    lifetime_of = draft.derived(Lifetimes).judge(draft.branch)
    results, rounds_due, any_due = [], [], False
    for result in draft.layout.foldable:
        age = now - result.entry.round
        if age < least_age:
            break
        if age > 2 * lifetimes.LONGEST * scale:  # past any use; at first sight, judging these would take quadratic time
            due = lifetimes.LONGEST * scale
        else:
            due = max(lifetime_of(result) * scale, least_age)
        # One that is halfway there goes along with a batch, since the next may be far off, but does not bring it on.
        if (age >= due or (age >= keep_rounds and 2 * age >= due)) and not draft.is_kept(result):
            results.append(result)
            rounds_due.append(age - due + 1 if age + 1 > due else 0)
            any_due = any_due or age + 1 > due
    if not any_due:
        return [], []
    pairs = zip(results, rounds_due, strict=True)
    return results, [(result.entry, cards.likely_gain(draft, result), rounds) for result, rounds in pairs]
