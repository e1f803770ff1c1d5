"""Claude's signed thinking, in each format that can carry it. No other reasoning is ever touched."""

from typing import Any

from mcp_context.formats import FORMATS

_HOMES = tuple(dict.fromkeys(key for each in FORMATS.values() for key in each.thinking_keys))


def signed_blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    if message.get("role") != "assistant":
        return []
    return [block for key in _HOMES if isinstance(message.get(key), list) for block in message[key] if _signed(block)]


def without_thinking(message: dict[str, Any]) -> dict[str, Any]:
    bare = dict(message)
    for key in _HOMES:
        if isinstance(bare.get(key), list):
            bare[key] = [block for block in bare[key] if not _signed(block)]
            if key != "content" and not bare[key]:
                del bare[key]
    return bare


def _signed(block: Any) -> bool:
    """Gateways carry one format's blocks in another's messages, so every format is asked."""
    if isinstance(block, dict):
        for each in FORMATS.values():
            if each.is_signed_thinking(block):
                return True
    return False
