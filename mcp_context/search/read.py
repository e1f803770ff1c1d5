"""An original as pages of text for a model."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_context import jsontext
from mcp_context.api import limits
from mcp_context.errors import InputError
from mcp_context.formats.parts import Part, text_of
from mcp_context.store.records import Record, describe

_FRAME_BYTES = 260


class Page(NamedTuple):
    text: str
    images: list[Part]


def page(record: Record, options: Mapping[str, Any]) -> Page:
    """With both `line` and `offset`, the offset counts from the start of that line."""
    parts = record.parts()
    text = text_of(parts)
    total = text.count("\n") + (not text.endswith("\n"))
    line, lines, offset = options["line"] or 1, options["lines"], options["offset"] or 0
    if line > total:
        raise InputError(f"`line` {line} is out of range: this original has lines 1 to {total}.")
    base = _after_lines(text, 0, line - 1)
    start = base + offset
    if offset and start >= len(text):
        raise InputError(f"`offset` {offset} is out of range: use 0 to {max(len(text) - base - 1, 0)}.")

    source = jsontext.well_formed(describe(record))
    media = [part for part in parts if part.mime] if start == 0 else []
    listed = "".join(f"\n[{_media_label(part, record)}]" for part in media[:8])
    room = limits.PAGE_BYTES - _FRAME_BYTES - len((source + listed).encode())
    fitting = text[start : start + room].encode()[:room].decode(errors="ignore")
    shown = fitting[: _after_lines(fitting, 0, min(lines or total, limits.PAGE_LINES - 12))]
    if start + len(shown) < len(text) and "\n" in shown[len(shown) // 2 :]:
        shown = shown[: shown.rindex("\n") + 1]
    end = start + len(shown)

    first = line + text.count("\n", base, start)
    last = first + shown.count("\n", 0, -1)
    extent = f"lines {first}-{last} of {total}"
    if (start and text[start - 1] != "\n") or (end < len(text) and not shown.endswith("\n")):
        extent += f", characters {start}-{end} of {len(text)}"
    if end == len(text):
        footer = "[End.]"
    else:
        spot = f"line={last + 1}" if shown.endswith("\n") else f"offset={end}"
        footer = f"[More: read_history(ref={record.ref}, {spot}{f', lines={lines}' if lines else ''})]"
    body = shown.removesuffix("\n")
    return Page(f"[{source}: {extent}]{listed}\n{body}\n{footer}", [p for p in media if _is_inline_image(p)])


def _after_lines(text: str, start: int, count: int) -> int:
    """The position after `count` more lines, or the end."""
    found = re.compile(f"(?:[^\n]*+\n){{{count}}}+").match(text, start)
    return found.end() if found else len(text)


def _is_inline_image(part: Part) -> bool:
    return part.mime.startswith("image/") and part.data is not None


def _media_label(part: Part, record: Record) -> str:
    mime = jsontext.well_formed(part.mime[:40])
    if _is_inline_image(part):
        return f"{mime}, attached"
    if part.data is None:
        return jsontext.well_formed(jsontext.compact(part.value)[:200])
    return f"{mime}, at history://results/{record.ref}"
