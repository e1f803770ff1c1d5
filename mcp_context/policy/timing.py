"""When to fold: rent or buy.

An old result costs `read` times its tokens on every request. Taking it out costs `write - read` times the tokens that
must then be cached again. A batch is folded once the rent that it has paid reaches that price.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mcp_context.conversation.branch import Entry
from mcp_context.conversation.draft import Draft
from mcp_context.formats import models

LOOK_BACK_BLOCKS = 20
"""Providers look back only this far for a cached prefix, so a deeper edit costs all of it."""
_READ, _WRITE, _WRITE_FOR_AN_HOUR = 0.1, 1.25, 2.0
HOUR, _LONGEST_LIFETIME = 3600, 24 * 3600


class Prices(NamedTuple):
    read: float
    write: float
    cold: bool


Candidate = tuple[Entry, int, float]
"""Where a fold would start, the tokens that it would save, and for how many rounds it has been due."""


def prices_for(draft: Draft, cache: Mapping[str, Any] | None) -> Prices:
    given = {name: value for name, value in (cache or {}).items() if value is not None}
    facts = models.Facts() if "read" in given and "write" in given else models.facts(draft.model)
    unmarked = HOUR if models.is_claude(draft.model) else _LONGEST_LIFETIME
    marked = max((seconds or unmarked for seconds in draft.branch.marker_seconds.values()), default=None)
    write = _WRITE_FOR_AN_HOUR if HOUR in draft.branch.marker_seconds.values() else facts.write or _WRITE
    expired = draft.idle_seconds is None or draft.idle_seconds > given.get("ttl_seconds", marked or unmarked)
    return Prices(given.get("read", facts.read or _READ), given.get("write", write), not given.get("warm", not expired))


def caches_only_at_ends(model: str | None) -> bool:
    """A provider that charges for caching holds a prefix only where an earlier request ended."""
    return (models.facts(model).write or 1) > 1


def last_end_in_cache(draft: Draft, count: int, least_blocks: int) -> int:
    """The most leading messages, up to `count`, that were once a whole request as they are now. Or else 0."""
    request, thinking = draft.request, draft.thinking
    while count and request.blocks[count] >= least_blocks:
        stop = request.stops[count]
        shown = thinking.mark(draft.layout.edits_before(stop))
        if thinking.edits_sent.get(draft.branch.entries[stop - 1].facts) == shown:
            return count
        count -= 1
    return 0


def first_that_pays(
    draft: Draft, candidates: Sequence[Candidate], prices: Prices, foresight: int = 0, *, only_at_ends: bool = False
) -> int | None:
    """The index from which these candidates, which are in order, should be folded now.

    An edit within the look-back is cheap only for a few rounds, too few to pay rent in. For such an edit, the rent of
    `foresight` more rounds counts as paid.
    """
    if prices.cold:
        return 0
    request = draft.request
    # A host that says the cache is warm at first sight has sent all of this before.
    warm = len(request.messages) if draft.idle_seconds is None else request.before(draft.layout.cached)
    tokens, blocks, markup = request.tokens, request.blocks, prices.write - prices.read
    reach = blocks[warm] - LOOK_BACK_BLOCKS
    best, best_profit = None, 0.0
    paid = per_round = 0.0
    staying = tokens[warm]
    for index in reversed(range(len(candidates))):
        entry, gain, rounds_due = candidates[index]
        at = min(draft.layout.index_of(entry), warm)
        staying -= gain if at < warm else 0
        rent = prices.read * gain
        paid, per_round = paid + rent * rounds_due, per_round + rent
        if only_at_ends and at < warm:
            at = last_end_in_cache(draft, at, reach)
        if blocks[at] < reach:
            best = index if paid >= markup * staying else best
        elif (profit := paid + foresight * per_round - markup * (staying - tokens[at])) >= best_profit:
            best, best_profit = index, profit
    return best
