"""How `fit_context` folds below its threshold: each result once it is likely spent, and only when that pays."""

from collections.abc import Mapping
from typing import Any

from mcp_context.providers.models import binds_thinking
from mcp_context.shrink import cards, timing
from mcp_context.shrink.entries import Result
from mcp_context.shrink.fold import FROZEN
from mcp_context.shrink.timing import Candidate
from mcp_context.shrink.uses import Use
from mcp_context.shrink.view import View

# For how many rounds a result is likely to be of use, when `keep_rounds` is the usual 7. They scale with it.
_USUAL = 7
_SPENT = 2
_STUDIED = 3
_READ_BACK = 20
_LONGEST = 40

# A model picks short excerpts of code in order to edit them, and skims long ones, which also cost more to keep.
_CODE_TOKEN_ROUNDS = 6000
_WHILE_WORKED_ON, _ONCE_LEFT = 8, 0.25
_WORKED_ON_FOR_ROUNDS = 3

_FORESIGHT_ROUNDS = 10


def fold_spent(view: View, keep_rounds: int, cache: Mapping[str, Any] | None) -> None:
    if view.frozen:
        view.say(FROZEN)
        return
    # One fold makes the next cheaper, and a second pass must find nothing left to do.
    while _fold_a_batch(view, keep_rounds, cache):
        pass


def _fold_a_batch(view: View, keep_rounds: int, cache: Mapping[str, Any] | None) -> bool:
    # Where each edit costs the model its later thinking, edits must be few.
    sparingly = bool(view.path.thinkers) and binds_thinking(view.model) is not False
    scale = keep_rounds / _USUAL
    least = keep_rounds if sparingly else max(_SPENT * scale, 1)
    results, candidates = [], []
    for result in view.unfolded_results:
        age = view.age_of(result)
        if age < least:
            break
        # Long past any use, it is not worth following: at first sight that would take quadratic time.
        rounds = _LONGEST if age > 2 * _LONGEST * scale else _rounds_of_use(view, result)
        due = max(rounds * scale, least)
        # One that is halfway there goes along with a batch, since the next may be far off, but does not bring it on.
        if age >= min(due, max(due / 2, keep_rounds)) and not view.is_kept(result):
            results.append(result)
            candidates.append(Candidate(result.entry, cards.likely_gain(result), max(age - due + 1, 0)))
    if not any(candidate.rounds_due for candidate in candidates):
        return False
    foresight = 0 if sparingly else _FORESIGHT_ROUNDS
    first = timing.first_that_pays(view, candidates, timing.prices_for(view, cache), foresight)
    plan = [] if first is None else cards.write_cards(view, results[first:], keep_rounds)
    cards.carry_out(view, plan)
    return bool(plan)


def _rounds_of_use(view: View, result: Result) -> float:
    if (use := view.uses.get(result)) is None:
        use = view.uses[result] = Use(result, view.path.entries)
    use.follow(result, view.path.entries)
    if use.superseded:
        return _SPENT
    if use.read_back:
        return _READ_BACK
    if use.purpose == "code":
        worked_on = use.touched and view.path.rounds - use.touched < _WORKED_ON_FOR_ROUNDS
        weight = _WHILE_WORKED_ON if worked_on else _ONCE_LEFT if use.quoted else 1
        return min(max(weight * _CODE_TOKEN_ROUNDS / result.tokens, _STUDIED), _LONGEST)
    if use.purpose == "other":
        return _USUAL
    return _STUDIED if use.purpose == "prose" or result.is_error else _SPENT
