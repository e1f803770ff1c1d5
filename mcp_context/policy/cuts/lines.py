"""Cutting plain text: its head, its tail and the error lines between them stay, verbatim."""

import re
from bisect import bisect_left

from mcp_context.conversation.blobs import Span, blobs_in
from mcp_context.policy.cuts.gaps import Gaps

_ERROR_WORDS = (b"error", b"fail", b"fatal", b"panic", b"exception", b"traceback", b"denied", b"err!", b"segmentation")
# A report of a failure, as opposed to a name or a sentence that merely has such a word in it.
_STRONG = re.compile(
    rb"\b(?:ERROR|FAIL(?:ED|URE)?|FATAL|PANIC|Traceback|Segmentation fault)\b|ERR!"
    rb"|(?:[Ee]rror|Exception|[Ff]atal|panic)(?:\[\w+\]| \w+\d)?:|panicked at"
)
_WEAK = re.compile(rb"(?i)(?<![\w./-])(?<!\b0 )(?<!\bno )(?:errors?|fail(?:ed|ure)|fatal|exception|denied)(?![\w/=-])")
_DIGITS = re.compile(rb"\d+")
_ERROR_LINE_BYTES = 400
_CANDIDATES_PER_WORD = 5000
_LONG_BLOB_BYTES = 1000
"""Base64 of this length gives up its room to text, wherever it stands."""


def cut(text: str, max_bytes: int, gaps: Gaps) -> str:
    """`max_bytes` must hold at least a marker."""
    data = text.encode()
    marker_bytes = gaps.marker_bytes(len(data))
    lines, room = Lines(data, marker_bytes), max_bytes - marker_bytes
    if lines.cost(0, len(data)) <= max_bytes:
        return gaps.marked(data, lines.without_long_blobs(0, len(data)))
    # Error lines get up to a third of the room, so they are sought wherever head and tail may not reach.
    errors = _error_lines(data, lines.head(0, room // 3), lines.tail(room // 3), room // 3, marker_bytes)
    errors = [span for span in errors if not lines.blobs_between(*span)]
    room -= sum(end - start + marker_bytes for start, end in errors)
    head = lines.head(0, room // 2)
    tail = lines.tail(room - lines.cost(0, head))
    return gaps.marked(data, [*lines.without_long_blobs(0, head), *errors, *lines.without_long_blobs(tail, len(data))])


class Lines:
    """Where a text may be cut: at the end of a line if one is near, and never inside a character or base64."""

    def __init__(self, data: bytes, marker_bytes: int) -> None:
        self._data = data
        self._marker_bytes = marker_bytes
        self._blobs = list(blobs_in(data))
        self._long_blobs = [(start, end) for start, end in self._blobs if end - start >= _LONG_BLOB_BYTES]

    def head(self, start: int, room: int) -> int:
        """How far `room` bytes reach from `start`."""
        floor, reach = start, start + room
        first = bisect_left(self._long_blobs, (start,))
        for begin, end in self._long_blobs[first : first + room // self._marker_bytes + 1]:
            if begin + self._marker_bytes > reach:
                break
            floor, reach = end, reach + end - begin - self._marker_bytes
        reach = min(reach, len(self._data))
        line_end = self._data.rfind(b"\n", floor, reach) + 1
        # One long line should not cost most of the room.
        return max(self._outside(line_end if line_end > floor + (reach - floor) // 4 else reach, forward=False), start)

    def tail(self, room: int) -> int:
        ceiling, reach = len(self._data), len(self._data) - room
        for begin, end in reversed(self._long_blobs):
            if end - self._marker_bytes < reach:
                break
            ceiling, reach = begin, reach - (end - begin - self._marker_bytes)
        reach = max(reach, 0)
        line_start = self._data.find(b"\n", max(reach - 1, 0), ceiling) + 1
        return self._outside(line_start if 0 < line_start < ceiling - (ceiling - reach) // 4 else reach, forward=True)

    def head_only(self, start: int, end: int, room: int) -> list[Span]:
        return self.without_long_blobs(start, min(self.head(start, room), end))

    def cost(self, start: int, end: int) -> int:
        long = (stop - begin for begin, stop in self.blobs_between(start, end) if stop - begin >= _LONG_BLOB_BYTES)
        return end - start - sum(size - self._marker_bytes for size in long)

    def without_long_blobs(self, start: int, end: int) -> list[Span]:
        kept = []
        for begin, stop in self.blobs_between(start, end):
            if stop - begin >= _LONG_BLOB_BYTES:
                kept.append((start, max(begin, start)))
                start = min(stop, end)
        return [*kept, (start, end)]

    def blobs_between(self, start: int, end: int) -> list[Span]:
        first = max(bisect_left(self._blobs, (start,)) - 1, 0)
        return [blob for blob in self._blobs[first : bisect_left(self._blobs, (end,))] if blob[1] > start]

    def _outside(self, position: int, forward: bool) -> int:
        for start, end in self.blobs_between(position, position):
            return end if forward else start
        while position < len(self._data) and self._data[position] & 0xC0 == 0x80:
            position += 1 if forward else -1
        return position


def _error_lines(data: bytes, start: int, stop: int, room: int, marker_bytes: int) -> list[Span]:
    """The clearest error lines that fit, in order; of lines that differ only in their numbers, the first."""
    lower = data.lower()
    candidates: set[Span] = set()
    for word in _ERROR_WORDS:
        position = start
        for _ in range(_CANDIDATES_PER_WORD):
            if (at := lower.find(word, position, stop)) < 0:
                break
            candidates.add(span := _line_around(data, at, start, stop))
            position = max(span[1], at + 1)
    chosen: list[Span] = []
    seen = set()
    for kind in (_STRONG, _WEAK):
        for begin, end in sorted(candidates):
            cost = end - begin + marker_bytes
            if cost <= room and kind.search(data, begin, end):
                shape = _DIGITS.sub(b"", data[begin:end])
                if shape not in seen:
                    seen.add(shape)
                    chosen.append((begin, end))
                    room -= cost
    return sorted(chosen)


def _line_around(data: bytes, at: int, start: int, stop: int) -> Span:
    low, high = max(start, at - _ERROR_LINE_BYTES // 2), min(stop, at + _ERROR_LINE_BYTES)
    begin, end = data.rfind(b"\n", low, at) + 1 or low, data.find(b"\n", at, high) + 1 or high
    while data[begin] & 0xC0 == 0x80:
        begin += 1
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end -= 1
    return begin, end
