"""The matches in one record's text."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mcp_context.search.meaning import Searched
from mcp_context.search.pattern import Pattern
from mcp_context.search.reach import Source
from mcp_context.store.records import Record
from mcp_context.store.store import Conversation

LONG_LINE_BYTES = 400
_CLIP_BYTES = 120
_WORD_BYTES = 40
"""How far a clip moves so as not to split a word."""
_IN_A_WORD = bytes(b for b in range(256) if b > 127 or chr(b).isalnum() or chr(b) in "_-./@")


class Hit(NamedTuple):
    source: Source
    line: int
    text: str
    offset: int | None
    """For a line so long that `text` is only a part of it: the character of the original at which that part starts."""
    before: list[str]
    after: list[str]
    lines_after: Callable[[int], list[str]]
    """Gives so many of the lines that follow; none where `text` stops before the end of its own."""
    is_in_string: bool = False
    """The lines around it are those of a JSON string, which in the original are all on its line."""

    @property
    def conversation(self) -> Conversation:
        return self.source.conversation

    @property
    def record(self) -> Record:
        return self.source.record

    def numbered(self) -> Iterator[tuple[int, bool, str]]:
        """Each line with its number, and whether it is the one that matches."""
        for distance, text in enumerate([*self.before, self.text, *self.after], -len(self.before)):
            yield self.line + (0 if self.is_in_string else distance), distance == 0, text


def hits_in(source: Source, text: str, pattern: Pattern, context: int) -> Iterator[Hit]:
    """In what the text means, or failing that in how it is written. Lines and offsets are always the original's."""
    searched, found = Searched.of(text, masked=source.is_masked), False
    if searched.meant != searched.written:
        for hit in _in_meaning(source, searched, pattern, context):
            found = True
            yield hit
    if not found:
        yield from (hit for _, hit in _matches(source, searched.written.encode(), pattern, context))


def _in_meaning(source: Source, searched: Searched, pattern: Pattern, context: int) -> Iterator[Hit]:
    written, lines = searched.written, searched.written.removesuffix("\n").split("\n")
    line, counted, last_line = 1, 0, 0
    for at, hit in _matches(source, searched.meant.encode(), pattern, context, with_offsets=True):
        offset = searched.meaning.origin(at)
        line, counted = line + written.count("\n", counted, offset), offset
        own = lines[min(line, len(lines)) - 1]
        if len(own) > LONG_LINE_BYTES:
            yield hit._replace(line=line, offset=offset, is_in_string=True)
        elif line != last_line:
            before, after = (
                _some_of(lines, max(line - 1 - context, 0), min(context, line - 1)),
                partial(_some_of, lines, line),
            )
            text = own if pattern.regex.search(own.encode()) else hit.text
            yield Hit(source, line, text, None, before, after(context), after)
        last_line = line


def _some_of(lines: list[str], start: int, count: int) -> list[str]:
    return [_clipped(line, 0, len(line)) for line in map(str.encode, lines[start : start + count])]


def _matches(
    source: Source, text: bytes, pattern: Pattern, context: int, *, with_offsets: bool = False
) -> Iterator[tuple[int, Hit]]:
    """Each hit, after the character at which its text starts if `with_offsets`."""
    position, line, start, end = 0, 0, 0, -1
    counted, characters = 0, 0
    while position < len(text) and (match := pattern.regex.search(text, position)):
        at = match.start()
        if at == len(text) and text.endswith(b"\n"):
            return
        if at > end:
            line += text.count(b"\n", end + 1, at) + 1
            start, end = text.rfind(b"\n", 0, at) + 1, _line_end(text, at)
        is_long = end - start > LONG_LINE_BYTES
        left, right, position = start, end, end + 1
        if is_long:
            left = _word_start(text, start, max(start, at - _CLIP_BYTES))
            right = _word_end(text, min(end, min(match.end(), at + LONG_LINE_BYTES) + _CLIP_BYTES), end)
            # Further matches that are plainly in sight need no hit of their own.
            position = max(match.end(), right - _CLIP_BYTES // 2) if match.end() > at else end + 1
        if is_long or with_offsets:
            left = max(left, counted)
            characters, counted = characters + len(text[counted:left].decode()), left
        shown = "…" * (left > start) + text[left:right].decode() + "…" * (right < end)
        before, after = _before(text, start, context), _after(text, end, context)
        lines_after = partial(_after, text, end if right == end else len(text))
        yield characters, Hit(source, line, shown, characters if is_long else None, before, after, lines_after)


def _word_start(text: bytes, least: int, position: int) -> int:
    nearby = text[max(least, position - _WORD_BYTES) : position]
    rest = len(nearby.rstrip(_IN_A_WORD))
    return position - len(nearby) + rest if rest or len(nearby) < _WORD_BYTES else _boundary(text, position)


def _word_end(text: bytes, position: int, most: int) -> int:
    nearby = text[position : min(most, position + _WORD_BYTES)]
    rest = len(nearby.lstrip(_IN_A_WORD))
    return position + len(nearby) - rest if rest or len(nearby) < _WORD_BYTES else _boundary(text, position)


def _before(text: bytes, start: int, count: int) -> list[str]:
    before: list[str] = []
    while len(before) < count and start:
        stop, start = start - 1, text.rfind(b"\n", 0, start - 1) + 1
        before.insert(0, _clipped(text, start, stop))
    return before


def _after(text: bytes, end: int, count: int) -> list[str]:
    after: list[str] = []
    while len(after) < count and end + 1 < len(text):
        begin, end = end + 1, _line_end(text, end + 1)
        after.append(_clipped(text, begin, end))
    return after


def _clipped(text: bytes, start: int, end: int) -> str:
    stop = _word_end(text, min(end, start + LONG_LINE_BYTES), end)
    return text[start:stop].decode() + "…" * (stop < end)


def _line_end(text: bytes, position: int) -> int:
    end = text.find(b"\n", position)
    return len(text) if end < 0 else end


def _boundary(text: bytes, position: int) -> int:
    while position < len(text) and text[position] & 0xC0 == 0x80:
        position -= 1
    return position
