"""How a page says what a record is, how old, and whose."""

import re
from datetime import UTC, datetime

from mcp_context import jsontext
from mcp_context.search.reach import Source
from mcp_context.store.records import describe

_HOW_IT_RAN = re.compile(
    r", (?:workdir|yield_time_ms|max_output_tokens|timeout(?:_ms)?|login): [^,]*?(?=, \w+: |(?:, \w*…)?\)$)(?:, \w*…)?"
)
_LAST_WORD = re.compile(r"[^\s(]*…\)$")
_EXIT = re.compile(
    r"(?im)^\[?(?:(?:process|command) (?:exited|finished) with (?:exit )?code|exit code:?|<returncode>) ?(-?\d{1,3})\b"
)
_EXIT_WITHIN = 300
_TOOLS_CHARS = 80
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_LAST_DATE = 32_000_000_000


def of_call(source: Source) -> str:
    label = jsontext.well_formed(describe(source.record))
    # The start of a secret at which a label was cut no longer has a secret's shape.
    return source.shown(_LAST_WORD.sub("…)", label) if source.is_masked else label)


def of_original(source: Source, now: float) -> str:
    """For a page of it. The model knows the age of its own."""
    return ", ".join([of_call(source), *_origin(source, now)])


def of_hit(source: Source) -> str:
    label = _HOW_IT_RAN.sub("", of_call(source))
    if source.record.kind == "message":
        # Or a line that the model wrote to a file would pass for something that it said.
        tools = ", ".join(dict.fromkeys(call.tool for call in source.record.calls()))
        return f"{label} calling {source.shown(jsontext.well_formed(tools))[:_TOOLS_CHARS]}" if tools else label
    text = source.record.text()
    # A host states it in the first lines or in the last.
    found = _EXIT.search(text, 0, _EXIT_WITHIN) or _EXIT.search(text, max(len(text) - _EXIT_WITHIN, 0))
    return f"{label}, exit {found[1]}" if found else label


def when(source: Source, now: float) -> str:
    if origin := _origin(source, now):
        return ", ".join(origin)
    if source.rounds_ago is None:
        return _time_ago(now - source.record.at)
    return _ago(source.rounds_ago, "round") if source.rounds_ago else "latest round"


def _origin(source: Source, now: float) -> list[str]:
    """Nothing for what is on the caller's own branch."""
    if not (source.is_elsewhere or source.is_left_behind):
        return []
    date = datetime.fromtimestamp(min(max(source.record.at, 0), _LAST_DATE), UTC).date()
    origin = [f"{_time_ago(now - source.record.at)} ({date})"]
    if source.is_elsewhere:
        origin.append(jsontext.well_formed(f"in conversation {jsontext.compact(source.conversation.name[:80])}"))
    return [*origin, "left behind on another branch"] if source.is_left_behind else origin


def _time_ago(seconds: float) -> str:
    return next((_ago(int(seconds // size), unit) for unit, size in _UNITS if seconds >= size), "just now")


def _ago(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count != 1)} ago"
