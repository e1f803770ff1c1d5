"""Cache markers. Hosts move them on every request, and that is no edit."""

from collections.abc import Iterator
from typing import Any

from mcp_context.formats import FORMATS

_MARKERS = frozenset(key for each in FORMATS.values() for key in each.marker_keys)
# Markers sit on messages and their blocks; the same word inside a call's arguments is the user's data.
_NESTED = ("content", "output", "value", "tool_calls")


def without_markers(value: Any, plain_text: bool = False) -> Any:
    """With `plain_text`, a lone text block also becomes a string: hosts switch to the block to carry a marker."""
    if isinstance(value, list):
        blocks = [without_markers(block, plain_text) for block in value]
        if {} in blocks:  # a marker may be a block of its own
            blocks = [bare for bare, block in zip(blocks, value, strict=True) if bare != {} or not block]
        only = blocks[0] if plain_text and len(blocks) == 1 else None
        return only["text"] if isinstance(only, dict) and only.keys() == {"type", "text"} else blocks
    if not isinstance(value, dict) or value.get("type") in ("json", "error-json"):
        return value
    bare = {}
    for key, item in value.items():
        if key == "providerOptions" and isinstance(item, dict):
            if rest := {name: kept for name, own in item.items() if (kept := without_markers(own))}:
                bare[key] = rest
        elif key not in _MARKERS:
            bare[key] = without_markers(item, plain_text) if key in _NESTED else item
    return bare


def markers_in(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        for block in value:
            yield from markers_in(block)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _MARKERS and item:
                yield key, item
            elif key in _NESTED and not isinstance(item, str):
                yield from markers_in(item)
            elif key == "providerOptions" and isinstance(item, dict):
                yield from markers_in(list(item.values()))


def lifetime(name: str, marker: Any) -> int | None:
    """Seconds for which a marker keeps its prefix, where the marker alone says so."""
    if name == "prompt_cache_breakpoint" or not isinstance(marker, dict):
        return None
    return {"None": 300, "5m": 300, "1h": 3600}.get(str(marker.get("ttl")))
