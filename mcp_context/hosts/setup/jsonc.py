"""Editing JSON that may have comments. Only the bytes of the member change, so `remove` undoes `add` exactly."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Keys = Sequence[str | int]

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?\*/|\ufeff", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_FILLER = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*,")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    """Raises ValueError, with the line and column, for what is not JSON."""
    return json.loads(_strict(text))


def add(text: str, keys: Keys, key: str | None, value: Any) -> str:
    """With `value` last in the container at `keys`: under `key`, or in a list."""
    strict = _strict(text)
    container = _find(strict, keys)
    members = _members(strict, container.value)
    at = len(text[: container.end - 1].rstrip())
    new = _written(text, value, len(keys) + 1 if "\n" in text[at : container.end] else None)
    new = new if key is None else f"{json.dumps(key)}: {new}"
    new = _line_start(text, len(keys) + 1) + new if "\n" in text[at : container.end] else " " * bool(members) + new
    if not members:
        return text[:at] + new + text[at:]
    last = max(member.end for member in members.values())
    if _COMMA.match(_blanked(_COMMENT, text), last):
        return f"{text[:at]}{new},{text[at:]}"
    return f"{text[:last]},{text[last:at]}{new}{text[at:]}"


def replace(text: str, keys: Keys, value: Any) -> str:
    member = _find(_strict(text), keys)
    old = text[member.value : member.end]
    return text[: member.value] + _written(text, value, len(keys) if "\n" in old else None) + text[member.end :]


def remove(text: str, keys: Keys) -> str:
    member, bare = _find(_strict(text), keys), _blanked(_COMMENT, text)
    start = len(text[: member.start].rstrip())
    # After a line comment, the line break is all that keeps what follows out of the comment.
    after_comment = bare[start - 1] == " " and "\n" in text[start : member.start]
    if after_comment and not re.match(r"[ \t]*,?[ \t]*\r?\n", text[member.end :]):
        start = member.start
    if comma := _COMMA.match(bare, member.end):
        return text[:start] + text[member.end : comma.end() - 1] + text[comma.end() :]
    before = len(bare[:start].rstrip())
    return text[: before - (bare[before - 1] == ",")] + text[before:start] + text[member.end :]


def has_comments(text: str, keys: Keys) -> bool:
    member = _find(_strict(text), keys)
    return text[member.start : member.end] != _blanked(_COMMENT, text)[member.start : member.end]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Of the same length and with the same lines, so that positions hold for the text itself."""
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _strict(text: str) -> str:
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _find(strict: str, keys: Keys) -> _Member:
    start = _next(strict, 0)
    member = _Member(start, start, _decode(strict, start)[1])
    for key in keys:
        member = _members(strict, member.value)[key]
    return member


def _members(strict: str, opening: int) -> dict[str | int, _Member]:
    members: dict[str | int, _Member] = {}
    end = opening + 1
    while strict[start := _next(strict, end)] not in "}]":
        key, value = _decode(strict, start) if strict[opening] == "{" else (len(members), start)
        value = _next(strict, value)
        end = _decode(strict, value)[1]
        members[key] = _Member(start, value, end)
    return members


def _next(strict: str, position: int) -> int:
    found = _FILLER.match(strict, position)
    return found.end() if found else position


def _written(text: str, value: Any, depth: int | None) -> str:
    """In the manner of `text`; on one line if `depth` is None."""
    if depth is None:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=_indent(text)).replace("\n", _line_start(text, depth))


def _line_start(text: str, depth: int) -> str:
    return ("\r\n" if "\r\n" in text else "\n") + _indent(text) * depth


def _indent(text: str) -> str:
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "
