"""Cache markers. Hosts move them on every request, and that is no edit."""

from collections.abc import Iterator
from typing import Any

_MARKERS = frozenset({"cache_control", "cacheControl", "cachePoint", "prompt_cache_breakpoint"})
# Markers sit on messages and their blocks; the same word inside a call's arguments is the user's data.
_NESTED = ("content", "output", "value", "tool_calls")


def unmarked(value: Any) -> Any:
    """`value` without markers, and with a string for a lone text block, which hosts make only to carry a marker."""
    if isinstance(value, list):
        blocks = [unmarked(block) for block in value]
        only = blocks[0] if len(blocks) == 1 else None
        return only["text"] if isinstance(only, dict) and only.keys() == {"type", "text"} else blocks
    if not isinstance(value, dict):
        return value
    bare = {key: unmarked(item) if key in _NESTED else item for key, item in value.items() if key not in _MARKERS}
    options = bare.pop("providerOptions", None)
    if isinstance(options, dict) and (rest := {name: kept for name, own in options.items() if (kept := unmarked(own))}):
        bare["providerOptions"] = rest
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
