"""Cutting a diff, which keeps the header of every file, so that none looks unchanged."""

import re
from bisect import bisect_right
from itertools import accumulate, pairwise

from mcp_context.policy.cuts import lines
from mcp_context.policy.cuts.gaps import Gaps, shares, size_of

_GITS_HEADER = re.compile(
    rb"\ndiff -.*\n(?:(?:index|new|old|deleted|similarity|rename|copy|Binary|---|\+\+\+) .*\n){0,7}(?<=\n)"
)
_PLAIN_HEADER = re.compile(rb"\n--- .*\n\+\+\+ .*\n(?=@@)")


def cut(text: str, max_bytes: int, gaps: Gaps) -> str | None:
    if "\n+++ " not in text:
        return None
    data = text.encode()
    headers = _headers(data)
    if len(headers) < 2:
        return None
    marker_bytes = gaps.marker_bytes(len(data))
    # What stands before the first file, such as a commit's message, counts as one more.
    bodies = [(end, start) for (_, end), (start, _) in pairwise([(0, 0), *headers, (len(data), 0)])]
    room = max_bytes - sum(end - start for start, end in headers)
    if room < sum(min(end - start, marker_bytes) for start, end in bodies):
        return _only_names(data, headers, max_bytes, gaps)
    kept, lines_of = list(headers), lines.Lines(data, marker_bytes)
    for (start, end), share in zip(bodies, shares([end - start for start, end in bodies], room), strict=True):
        kept += [(start, end)] if end - start <= share else lines_of.head_only(start, end, share - marker_bytes)
    return gaps.marked(data, kept)


def _headers(data: bytes) -> list[tuple[int, int]]:
    pattern, headers, position, searched = _GITS_HEADER if b"diff -" in data else _PLAIN_HEADER, [], 0, b"\n" + data
    # One header's last line break may be the next one's first.
    while found := pattern.search(searched, position):
        headers.append((found.start(), position := found.end() - 1))
    return headers


def _only_names(data: bytes, headers: list[tuple[int, int]], max_bytes: int, gaps: Gaps) -> str | None:
    """With too many files for a marker each: the first line of every header, as far as those fit."""
    names = [data[start : data.index(b"\n", start) + 1].decode() for start, _ in headers]
    offsets = [0, *accumulate(map(len, names))]
    note = gaps.marker_at(f"only the names of {len(names)} files follow; their changes are", 0) + "\n"
    gaps = gaps.within(lambda offset: len(data[: headers[bisect_right(offsets, offset) - 1][0]].decode()))
    shown, room = "".join(names), max_bytes - size_of(note)
    if room < gaps.marker_bytes(size_of(shown)):
        return None
    return note + (shown if size_of(shown) <= room else lines.cut(shown, room, gaps))
