"""Telling a text's kind. One that cannot be cut as its kind in the room that there is, is cut as lines."""

import json
import re
from typing import Any

from mcp_context import jsontext
from mcp_context.errors import InputError
from mcp_context.policy.cuts import diffs, lines, pages
from mcp_context.policy.cuts.gaps import Gaps, size_of
from mcp_context.policy.cuts.records import JsonCutter

_FRAME_CHARS = 1000
"""Around JSON there may be a little else, such as an exit code or the headers of a response."""
_JSON_START = re.compile(r"(?m)^(?:Output: )?[ \t\ufeff]*(?=\{\s*\"|\[\s*[\[{\"\dtfn-])")
_MOST_STRINGS_IN_STRINGS = 3


def cut(text: str, max_bytes: int, gaps: Gaps, value: Any, is_file: bool) -> str:
    if (least := gaps.marker_bytes(size_of(text))) > max_bytes:
        raise InputError(f"`max_bytes` leaves no room for a gap marker. Use at least {least}.")
    if value is not None:
        spelled = jsontext.well_formed(json.dumps(value, ensure_ascii=False, indent=1))
        in_readable = gaps.within(lambda offset: len(jsontext.with_decoded_strings(spelled[:offset])))
        if size_of(spelled) > max_bytes and (shorter := _cut_json(spelled, max_bytes, in_readable, is_file, 0)):
            return shorter
    return _cut(text, max_bytes, gaps, is_file, 0)


def _cut(text: str, max_bytes: int, gaps: Gaps, is_file: bool, depth: int) -> str:
    return (
        (_cut_json(text, max_bytes, gaps, is_file, depth) if depth < _MOST_STRINGS_IN_STRINGS else None)
        or (None if is_file else pages.cut(text, max_bytes, gaps))
        or diffs.cut(text, max_bytes, gaps)
        or lines.cut(text, max_bytes, gaps)
    )


def _cut_json(text: str, max_bytes: int, gaps: Gaps, is_file: bool, depth: int) -> str | None:
    if not (found := _JSON_START.search(text, 0, _FRAME_CHARS)):
        return None
    cutter = JsonCutter(text, gaps, lambda inner, room, gaps: _cut(inner, room, gaps, is_file, depth + 1))
    try:
        start, end = found.end(), cutter.end_of(found.end())
    except (ValueError, RecursionError):
        return None
    if len(text) - end > _FRAME_CHARS:
        return None
    shorter = cutter.cut(start, end, max_bytes - size_of(text[:start] + text[end:]))
    return shorter and text[:start] + shorter + text[end:]
