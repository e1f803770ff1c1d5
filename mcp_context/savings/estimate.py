"""From a conversation's rows to each request's usage with us and without us, in the provider's own tokens.

A provider reports one of the two: that with us, or in shadow mode that without. The other is worked out from it, with
the same cache misses. docs/savings.md has the method in words.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import mul
from statistics import fmean
from typing import NamedTuple

from mcp_context.store.ledger import Reported, Row, Sizes

_LEAST_SCALE, _MOST_SCALE = 0.5, 2.5
_LIKELY_MOST_SCALE = 1.35
"""For a single report, where any more of a difference is taken for a system prompt and tools that we did not see."""
_LEAST_CHANGE, _FEWEST_CHANGES = 300, 8
_LEEWAY, _LEAST_OF_EXPECTED = 0.25, 0.75
_SHORTEST_LIFETIME, _LONG_LIFETIME = 300, 3600
# A provider caches in steps, and our count of a request's new part is rough. So much less than expected is still a hit.
_SLACK_TOKENS, _SLACK_OF_PREFIX, _SLACK_OF_NEW = 256, 0.05, 0.3


class Estimate(NamedTuple):
    row: Row
    before: Reported
    """Without us. All 0 for a request that exists only because of us."""
    after: Reported
    missed: bool
    """The cache had lost what the request shares with the last, through no edit of ours."""
    edited: bool
    """An edit of ours made the provider cache something again."""


class _Side(NamedTuple):
    """A request in our count."""

    tokens: int
    cached: int

    @property
    def new(self) -> int:
        return self.tokens - self.cached


def estimates(rows: Sequence[Row]) -> list[Estimate]:
    """For one conversation's billed rows, in order."""
    providers = {
        model: _Provider([row for row in rows if row.sizes.model == model])
        for model in {row.sizes.model for row in rows}
    }
    found = [providers[row.sizes.model].estimate(row) for row in rows]
    return list(_with_outputs_moved(found))[::-1]


def _with_outputs_moved(found: list[Estimate]) -> Iterator[Estimate]:
    """Last first. Without us, the model would have written at once what it wrote after its read-backs."""
    output = None
    for each in reversed(found):
        if each.row.sizes.read_back:
            output = each.after.output_tokens if output is None else output
        elif output is not None and not each.row.sizes.summary:
            each, output = each._replace(before=each.before._replace(output_tokens=output)), None
        yield each


def _sides(sizes: Sizes) -> tuple[_Side, _Side]:
    """The request that was sent, and the other."""
    before, after = _Side(sizes.tokens_before, sizes.cached_before), _Side(sizes.tokens_after, sizes.cached_after)
    return (before, after) if sizes.shadow else (after, before)


class _Provider:
    """One model's part of a conversation, followed row by row. Its reports show how it counts and caches."""

    def __init__(self, rows: Sequence[Row]) -> None:
        reports = [(_sides(row.sizes)[0].tokens, row.reported) for row in rows if row.reported.input_tokens]
        self._scale, self._per_request = _fitted([(ours, theirs.input_tokens) for ours, theirs in reports])
        self._writes = any(theirs.cache_write_tokens for _, theirs in reports)
        self._caches = self._writes or len(reports) < 2 or any(theirs.cache_read_tokens for _, theirs in reports)
        self._is_silent = not reports
        self._unseen = max(reports[0][1].input_tokens - self._scale * reports[0][0], 0) if reports else 0
        """Its tokens for what we were not shown."""
        self._last: Row | None = None
        self._last_before = 0
        """The size without us of the last request that had one."""
        self._gap = 0.0
        """In its tokens, how much larger the request that was not sent is than the one that was."""

    def estimate(self, row: Row) -> Estimate:
        sizes, (sent, _), last = row.sizes, _sides(row.sizes), self._last
        usage = row.reported if row.reported.input_tokens else self._expected(sent, row)
        if sizes.summary:
            return Estimate(row, Reported(), usage, missed=False, edited=False)
        only_grew = sizes.cached_before >= self._last_before > 0
        edited = last is not None and only_grew and sizes.cached_after < last.sizes.tokens_after
        self._follow_gap(row)
        other_usage, missed = Reported(), False
        if not sizes.read_back:
            # A host's log lacks what the host itself took out later, so the gap may seem larger than the request.
            least = min(usage.input_tokens, self._unseen + _LEAST_OF_EXPECTED * self._scale * _sides(sizes)[1].tokens)
            whole = round(max(usage.input_tokens + self._gap, least if sizes.shadow else 0))
            read, missed = self._read(row, usage, whole, edited) if self._caches else (0, False)
            other_usage = self._like(usage, whole, min(max(round(read), 0), whole))
        self._last, self._last_before = row, sizes.tokens_before or self._last_before
        before, after = (usage, other_usage) if sizes.shadow else (other_usage, usage)
        return Estimate(row, before, after, missed and last is not None, edited and not missed)

    def _expected(self, sent: _Side, row: Row) -> Reported:
        whole = round(self._unseen + self._scale * sent.tokens)
        read = whole - round(self._scale * sent.new) if sent.cached and self._caches else 0
        written = whole - read if self._writes or self._is_silent else 0
        return Reported(whole, row.reported.output_tokens, read, written, written * row.sizes.long_cache)

    def _follow_gap(self, row: Row) -> None:
        """Where two reports in a row show what a fold took out, that counts. Otherwise our own count does, scaled."""
        sizes, last = row.sizes, self._last
        before = sizes.tokens_before or self._last_before
        scaled = self._scale * (before - sizes.tokens_after) * (-1 if sizes.shadow else 1)
        grown = before - self._last_before
        if not last or grown < 0 or any(each.sizes.shadow or not each.reported.input_tokens for each in (row, last)):
            self._gap = scaled
        elif grown != sizes.tokens_after - last.sizes.tokens_after:
            reported_growth = row.reported.input_tokens - last.reported.input_tokens
            gap = self._gap + self._scale * grown + self._per_request * bool(grown) - reported_growth
            # The reports also change with what we are not shown.
            leeway = _SLACK_TOKENS + _LEEWAY * abs(scaled)
            self._gap = min(max(gap, scaled - leeway), scaled + leeway)

    def _read(self, row: Row, usage: Reported, whole: int, edited: bool) -> tuple[float, bool]:
        """How much of the other request, of `whole` tokens, the cache would have held; and whether it was missed."""
        sizes, (sent, other), scale, read = row.sizes, _sides(row.sizes), self._scale, usage.cache_read_tokens
        start = usage.input_tokens - scale * (sent.tokens - sizes.overhead)  # of the array, past system and tools
        if sizes.cached_before <= sizes.overhead:  # no hit was expected, so what was read is all that we know
            reach = _share(read - start, usage.input_tokens - start)
            return read + reach * (whole - usage.input_tokens), reach < 0.5
        if edited and not sizes.shadow:
            # Our edit may have cost any part of the prefix. So only a pause and nothing read at all is a miss.
            idle = row.at - self._last.at if self._last else 0
            if not read and idle > (_LONG_LIFETIME if sizes.long_cache else _SHORTEST_LIFETIME):
                return 0, True
            return whole - scale * other.new - self._per_request, False
        expected = scale * (sent.cached - sizes.overhead)
        slack = _SLACK_TOKENS + _SLACK_OF_PREFIX * expected + _SLACK_OF_NEW * scale * sent.new
        if read - start < expected - slack:
            return read + _share(read - start, expected) * scale * (other.cached - sent.cached), True
        return whole - (usage.input_tokens - read) - scale * (other.new - sent.new), False

    def _like(self, usage: Reported, whole: int, read: int) -> Reported:
        """Another request's usage, in which what is not read is written as it was in this one."""
        uncached = usage.input_tokens - usage.cache_read_tokens
        written = (whole - read) * (min(usage.cache_write_tokens / uncached, 1) if uncached > 0 else self._writes)
        long = written * _share(usage.long_cache_write_tokens, usage.cache_write_tokens)
        return Reported(whole, usage.output_tokens, read, round(written), round(long))


def _fitted(counts: list[tuple[int, int]]) -> tuple[float, float]:
    """From pairs of our count and the provider's: its tokens for one of ours, and what each request adds besides.

    They are fitted to the changes from one request to the next, in which what we were not shown cancels out. A
    large change is a noisier one, so it weighs less, or one odd result would set the scale for all.
    """
    ours = [later - earlier for (earlier, _), (later, _) in pairwise(counts)]
    theirs = [later - earlier for (_, earlier), (_, later) in pairwise(counts)]
    if not ours or max(map(abs, ours)) < _LEAST_CHANGE:
        size, reported = counts[-1] if counts else (1, 1)
        return min(max(reported / max(size, 1), _LEAST_SCALE), _LIKELY_MOST_SCALE), 0
    if len(ours) >= _FEWEST_CHANGES and max(ours) - min(ours) >= _LEAST_CHANGE:
        weights = [(abs(change) + _LEAST_CHANGE) ** -0.5 for change in ours]
        our_mean, their_mean = fmean(ours, weights), fmean(theirs, weights)
        offsets = [weight * (change - our_mean) for change, weight in zip(ours, weights, strict=True)]
        scale = sum(map(mul, offsets, theirs)) / sum(map(mul, offsets, ours))
        if _LEAST_SCALE <= scale <= _MOST_SCALE:
            return scale, their_mean - scale * our_mean
    scale = sum(map(mul, ours, theirs)) / sum(map(mul, ours, ours))
    return min(max(scale, _LEAST_SCALE), _MOST_SCALE), 0


def _share(part: float, whole: float) -> float:
    return min(max(part / whole, 0), 1) if whole > 0 else 0
