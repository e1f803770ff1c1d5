"""Cutting one text to a size: its head, its tail and the error lines between them, verbatim, with each gap marked."""

import re

from mcp_context import jsontext
from mcp_context.conversation.pointers import Pointer
from mcp_context.errors import InputError

_ERROR_WORDS = (b"error", b"fail", b"fatal", b"panic", b"exception", b"traceback", b"denied", b"err!", b"segmentation")
# A report of a failure, as opposed to a name or a sentence that merely has such a word in it.
_STRONG = re.compile(
    rb"\b(?:ERROR|FAIL(?:ED|URE)?|FATAL|PANIC|Traceback|Segmentation fault)\b|ERR!"
    rb"|(?:[Ee]rror|Exception|[Ff]atal|panic)(?:\[\w+\]| \w+\d)?:|panicked at"
)
_WEAK = re.compile(rb"(?i)(?<![\w./-])(?<!\b0 )(?<!\bno )(?:errors?|fail(?:ed|ure)|fatal|exception|denied)(?![\w/=-])")
_DIGITS = re.compile(rb"\d+")
_DATA_URI = re.compile(rb"data:[\w/+.-]{1,80};base64,[A-Za-z0-9+/=]*")
_ERROR_LINE_BYTES = 400
_CANDIDATES_PER_WORD = 5000

Span = tuple[int, int]


def truncate(text: str, max_bytes: int, ref: str, pointer: Pointer) -> str | None:
    """`text` within `max_bytes` of UTF-8, markers included; None when it already fits."""
    data = jsontext.well_formed(text).encode()
    if len(data) <= max_bytes:
        return None
    marker_bytes = len(_marker(len(data), len(data), ref, pointer, f"line={len(data)}, lines={len(data)}")) + 2
    room = max_bytes - marker_bytes
    if room < 0:
        raise InputError(f"`max_bytes` leaves no room for a gap marker. Use at least {marker_bytes}.")
    # Error lines get up to a third of the room, so they are sought wherever head and tail may not reach.
    errors = _error_lines(data, _head(data, room // 3), _tail(data, room // 3), room // 3, marker_bytes)
    room -= sum(end - start + marker_bytes for start, end in errors)
    head = _head(data, room // 2)
    tail = _tail(data, room - head)

    pieces, position, line, characters = [], 0, 1, 0
    for start, end in sorted([(0, head), *errors, (tail, len(data))]):
        if start > position:
            lines = data.count(b"\n", position, start - 1) + 1
            whole_lines = data[position - 1 : position] in (b"", b"\n")
            spot = f"line={line}, lines={lines}" if whole_lines else f"offset={characters}"
            pieces += [b"" if whole_lines else b"\n", _marker(start - position, len(data), ref, pointer, spot), b"\n"]
        pieces.append(data[max(start, position) : end])
        passed = data[position:end]
        position, line, characters = max(position, end), line + passed.count(b"\n"), characters + len(passed.decode())
    return b"".join(pieces).decode()


def _marker(cut: int, size: int, ref: str, pointer: Pointer, spot: str) -> bytes:
    return f"[... {cut} of {size} bytes cut: {pointer.to(ref, spot)}]".encode()


def _head(data: bytes, size: int) -> int:
    line_end = data.rfind(b"\n", 0, size) + 1
    # One long line should not cost most of the room.
    return line_end if line_end > size // 4 else _whole(data, size, forward=False)


def _tail(data: bytes, size: int) -> int:
    start = len(data) - size
    line_start = data.find(b"\n", start - 1) + 1
    return line_start if 0 < line_start < len(data) - size // 4 else _whole(data, start, forward=True)


def _whole(data: bytes, position: int, forward: bool) -> int:
    """The nearest cut that is inside no character and no inline image."""
    start = data.rfind(b"data:", 0, position)
    if start >= 0 and (image := _DATA_URI.match(data, start)) and image.end() > position:
        return image.end() if forward else start
    while position < len(data) and data[position] & 0xC0 == 0x80:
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
