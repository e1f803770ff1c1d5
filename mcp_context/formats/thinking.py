"""Claude's signed thinking, in each format that can carry it. No other reasoning is ever touched."""

from typing import Any

# The Messages API and the AI SDK use `content`; LiteLLM and OpenRouter add a key to Chat Completions.
_HOMES = ("content", "thinking_blocks", "reasoning_details")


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
    if not isinstance(block, dict):
        return False
    kind = block.get("type")
    if kind in ("redacted_thinking", "redacted-reasoning") or str(block.get("format")).startswith("anthropic-claude"):
        return True
    if kind not in ("thinking", "reasoning"):
        return False
    options = block.get("providerOptions")
    holders = [block, *options.values()] if isinstance(options, dict) else [block]
    return any(isinstance(own, dict) and (own.get("signature") or own.get("redactedData")) for own in holders)
