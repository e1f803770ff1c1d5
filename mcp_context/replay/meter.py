"""What a series of requests costs under a prompt cache, and what the model needed that they no longer showed."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from mcp_context.jsontext import common_prefix
from mcp_context.replay.blocks import Block

LOOK_BACK_BLOCKS = 20
"""Providers look back about this far for a cached prefix, so under `strict` a deeper edit loses all of it."""
RECALL_TOKENS = 2500
"""The assumed price of reading one result back, besides the extra request that it takes."""


class Prices(NamedTuple):
    """As multiples of the price of plain input."""

    read: float = 0.1
    write: float = 1.25

    def of(self, tokens: int, cached: int) -> float:
        return cached * self.read + (tokens - cached) * self.write


class Needs(NamedTuple):
    """What the model's next calls took from the conversation so far."""

    names: frozenset[str] = frozenset()
    lines: frozenset[str] = frozenset()

    def joined(self, other: "Needs") -> "Needs":
        return Needs(self.names | other.names, self.lines | other.lines)

    def missing_from(self, request: Sequence[Block]) -> "Needs":
        names, lines = self
        for block in reversed(request):
            if not (names or lines):
                break
            names, lines = names and names - block.names, lines and lines - block.lines
        return Needs(names, lines)


@dataclass(frozen=True)
class Reading:
    """One request. Bills are in tokens of plain input."""

    tokens: int
    cached: int
    """The prefix that it shares with the request before it."""
    cached_at_marks: int
    """As much of that as a provider finds that caches only where a request ended."""
    bill: float
    strict: float
    edited: bool
    """It does not merely extend the request before it."""
    needed: Needs
    lost: Needs
    recall_bill: float

    @property
    def recalled(self) -> bool:
        return any(self.lost)


@dataclass
class Meter:
    """Reads one conversation's requests, in order."""

    prices: Prices = field(default_factory=Prices)
    readings: list[Reading] = field(default_factory=list)
    _last: list[Block] = field(default_factory=list)
    _sums: list[int] = field(default_factory=lambda: [0])
    """The tokens before each block of the last request, and in all."""
    _ends: list[int] = field(default_factory=lambda: [0])
    """The lengths of the earlier requests that the last one starts with."""

    def send(self, request: list[Block], needed: Needs, said: Needs | None = None) -> Reading:
        """`said` is what the next calls took from other blocks than results. It counts as needed once it is lost."""
        kept = common_prefix(self._last, request)
        depth, cached = len(self._last) - kept, self._sums[kept]
        self._sums[kept:] = accumulate((block.tokens for block in request[kept:]), initial=cached)
        tokens = self._sums[-1]
        del self._ends[bisect_right(self._ends, kept) :]
        mark = self._ends[-1] if len(self._last) - self._ends[-1] <= LOOK_BACK_BLOCKS else 0
        self._ends.append(len(request))
        lost = needed.joined(said or Needs()).missing_from(request)
        reading = Reading(
            tokens=tokens,
            cached=cached,
            cached_at_marks=self._sums[mark],
            bill=self.prices.of(tokens, cached),
            strict=self.prices.of(tokens, cached if depth <= LOOK_BACK_BLOCKS else 0),
            edited=depth > 0,
            needed=needed.joined(lost),
            lost=lost,
            recall_bill=tokens * self.prices.read + RECALL_TOKENS if any(lost) else 0,
        )
        self._last = request
        self.readings.append(reading)
        return reading


@dataclass(frozen=True)
class Score:
    """Sizes and bills are shares of the same figure with nothing taken out."""

    sent: float
    peak: float
    """The largest request."""
    bill: float
    strict: float
    with_recalls: float
    """The bill with one reading back charged for each recall."""
    worst_bill: float
    """The highest `bill` of any one conversation."""
    names_lost: float
    """The share of the needed names that were out of sight."""
    lines_lost: float
    recalls_per_100: float
    """Requests whose next calls used a name or a line that was out of sight."""
    edits_per_100: float


def score(conversations: Iterable[tuple[Meter, Meter]]) -> Score:
    """Add up conversations, each given as its shrunk and its whole readings."""
    pairs = [(shrunk.readings, whole.readings) for shrunk, whole in conversations if whole.readings]
    shrunk = [reading for readings, _ in pairs for reading in readings]
    whole = [reading for _, readings in pairs for reading in readings]
    return Score(
        sent=_share(sum(r.tokens for r in shrunk), sum(r.tokens for r in whole)),
        peak=_share(sum(peak(a) for a, _ in pairs), sum(peak(b) for _, b in pairs)),
        bill=_share(bill(shrunk), bill(whole)),
        strict=_share(sum(r.strict for r in shrunk), sum(r.strict for r in whole)),
        with_recalls=_share(bill(shrunk) + sum(r.recall_bill for r in shrunk), bill(whole)),
        worst_bill=max((_share(bill(a), bill(b)) for a, b in pairs), default=0),
        names_lost=_share(sum(len(r.lost.names) for r in shrunk), sum(len(r.needed.names) for r in shrunk)),
        lines_lost=_share(sum(len(r.lost.lines) for r in shrunk), sum(len(r.needed.lines) for r in shrunk)),
        recalls_per_100=100 * _share(sum(r.recalled for r in shrunk), len(shrunk)),
        edits_per_100=100 * _share(sum(r.edited for r in shrunk), len(shrunk)),
    )


def bill(readings: Iterable[Reading]) -> float:
    return sum(reading.bill for reading in readings)


def peak(readings: Iterable[Reading]) -> int:
    return max((reading.tokens for reading in readings), default=0)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
