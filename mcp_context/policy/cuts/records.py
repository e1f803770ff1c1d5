"""Cutting JSON between its records, so that it stays valid. A gap is a string in the place of what it leaves out."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcp_context import jsontext
from mcp_context.policy.cuts.gaps import Gaps, shares, size_of

# Only the ends of values are wanted, so the decoder builds as little as it can.
_SKIMMER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)
_BETWEEN = re.compile(r"[\s,:]*")
_CHARACTER = r"(?:\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.)"
_DEEPEST = 12
_FEW_MEMBERS = 40
_USEFUL_BYTES = 300
"""With less room, a value that is cut would be little but its marker."""


class _Member(NamedTuple):
    """An item of an array, or a key with its value."""

    start: int
    """Just after the member before it, so with the comma and the white space."""
    value: int
    end: int


class JsonCutter:
    def __init__(self, text: str, gaps: Gaps, cut_text: Callable[[str, int, Gaps], str]) -> None:
        self._text = text
        self._gaps = gaps
        self._cut_text = cut_text

    def end_of(self, start: int) -> int:
        return _SKIMMER.raw_decode(self._text, start)[1]

    def cut(self, start: int, end: int, room: int, depth: int = 0) -> str | None:
        """The value at this place within `room` bytes, or None if not even its marker fits."""
        if self._size(start, end) <= room:
            return self._text[start:end]
        if self._text[start] == '"':
            shorter = self._cut_string(start, end, room)
        else:
            shorter = self._cut_members(start, room, depth) if self._text[start] in "[{" and depth < _DEEPEST else None
        if shorter is None and depth:
            shorter = jsontext.compact(self._gaps.marker_at(f"{self._size(start, end)} bytes", start))
        return shorter if shorter and size_of(shorter) <= room else None

    def _cut_string(self, start: int, end: int, room: int) -> str | None:
        inner = jsontext.well_formed(json.loads(self._text[start:end]))
        reached = [0, start + 1]

        def place(offset: int) -> int:
            """Gaps come in order, so each goes on from the last."""
            passed, position = reached if offset >= reached[0] else (0, start + 1)
            found = re.compile(f"(?s){_CHARACTER}{{{offset - passed}}}+").match(self._text, position)
            reached[:] = offset, found.end() if found else start
            return reached[1]

        gaps, inner_room = self._gaps.within(place), room
        while inner_room >= gaps.marker_bytes(size_of(inner)):
            shorter = jsontext.compact(
                inner if size_of(inner) <= inner_room else self._cut_text(inner, inner_room, gaps)
            )
            if size_of(shorter) <= room:
                return shorter
            inner_room = min(inner_room, size_of(inner)) * room // size_of(shorter) * 49 // 50  # escapes take room too
        return None

    def _cut_members(self, start: int, room: int, depth: int) -> str | None:
        first, last, count = self._ends(start, room)
        if not first:
            return None
        # Every key of a record stays, as do a few long items such as pages or content blocks.
        most = _FEW_MEMBERS if self._text[start] == "{" else min(room // (8 * _USEFUL_BYTES), _FEW_MEMBERS // 4) or 1
        are_long = self._text[start] == "{" or max(each.end - each.start for each in first) > room // 2
        if count <= most and are_long and (shorter := self._cut_each(start, first, room, depth)):
            return shorter
        return self._cut_between(start, first, last, count, room, depth)

    def _cut_each(self, start: int, members: list[_Member], room: int, depth: int) -> str | None:
        keys = [self._text[each.start : each.value] for each in members]
        rooms = shares([self._size(each.value, each.end) for each in members], room - sum(map(size_of, keys)) - 2)
        pieces = [self._text[start]]
        for key, member, own_room in zip(keys, members, rooms, strict=True):
            if (value := self.cut(member.value, member.end, own_room, depth + 1)) is None:
                return None
            pieces += [key, value]
        return "".join(pieces) + self._closing(start)

    def _cut_between(
        self, start: int, first: list[_Member], last: deque[_Member], count: int, room: int, depth: int
    ) -> str | None:
        """Whole members from both ends, most of them from the start."""
        room -= size_of(self._gap(start, count, count, first[-1])) + 12
        head, tail, spare = list[str](), list[str](), room // 4
        for member in reversed(last):
            if len(tail) + 2 >= count or self._size(member.start, member.end) > spare:
                break
            tail.insert(0, self._text[member.start : member.end])
            spare -= size_of(tail[0])
        room -= sum(map(size_of, tail))
        for member in first[: count - len(tail) - 1]:
            if self._size(member.start, member.end) > room:
                break
            head.append(self._text[member.start : member.end])
            room -= size_of(head[-1])
        if not head and count > 1 and room > _USEFUL_BYTES:  # one that is cut still shows what they are like
            key = self._text[first[0].start : first[0].value]
            value = self.cut(first[0].value, first[0].end, room - size_of(key), depth + 1)
            head = [key + value] if value else []
        gap = self._gap(start, count - len(head) - len(tail), count, first[len(head)])
        return "".join([self._text[start], *head, "," * bool(head), gap, *tail, self._closing(start)])

    def _gap(self, start: int, cut: int, count: int, first_cut: _Member) -> str:
        is_object = self._text[start] == "{"
        what = f"{cut} of {count} {'keys' if is_object else 'items'}"
        return '"...":' * is_object + jsontext.compact(self._gaps.marker_at(what, self._after_comma(first_cut.start)))

    def _ends(self, start: int, room: int) -> tuple[list[_Member], deque[_Member], int]:
        """The members that could be kept from either end, and the number of all."""
        first, last, count = list[_Member](), deque[_Member](maxlen=room // 8 + 1 if room > 0 else 1), 0
        for count, member in enumerate(self._members(start), 1):
            if count <= _FEW_MEMBERS or member.start - start <= room:
                first.append(member)
            last.append(member)
        return first, last, count

    def _members(self, start: int) -> Iterator[_Member]:
        position, is_object = start + 1, self._text[start] == "{"
        while self._text[value := self._after_comma(position)] not in "]}":
            if is_object:
                value = self._after_comma(self.end_of(value))
            member = _Member(position, value, self.end_of(value))
            yield member
            position = member.end

    def _after_comma(self, position: int) -> int:
        found = _BETWEEN.match(self._text, position)
        return found.end() if found else position

    def _closing(self, start: int) -> str:
        return "}" if self._text[start] == "{" else "]"

    def _size(self, start: int, end: int) -> int:
        return end - start if self._text.isascii() else size_of(self._text[start:end])
