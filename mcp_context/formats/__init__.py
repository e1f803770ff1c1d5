"""The five message formats, and how to tell them apart."""

from collections.abc import Iterator, Sequence
from typing import Any

from mcp_context.errors import InputError
from mcp_context.formats.ai_sdk import AiSdk
from mcp_context.formats.anthropic import Anthropic
from mcp_context.formats.base import Format, Message
from mcp_context.formats.gemini import Gemini
from mcp_context.formats.models import is_gemini
from mcp_context.formats.openai import OpenAI
from mcp_context.formats.responses import Responses

FORMATS: dict[str, Format] = {each.name: each for each in (OpenAI(), Responses(), Anthropic(), Gemini(), AiSdk())}
ANY = frozenset(FORMATS)

_ONLY = {name: frozenset({name}) for name in FORMATS}
_CHAT = ANY - {"gemini"}
_BLOCK_TYPES = {
    "tool_use": "anthropic",
    "tool_result": "anthropic",
    "tool-call": "ai-sdk",
    "tool-result": "ai-sdk",
    "tool-approval-response": "ai-sdk",
    "input_text": "responses",
    "output_text": "responses",
    "input_image": "responses",
}
_REMEDY = f"Pass one provider's messages unchanged: {', '.join(FORMATS)}"


def detect(messages: Sequence[Any], named: str | None = None) -> Format:
    """The format of a whole array.

    Raises:
        InputError: It is in no known format, in several, or not in the one named.
    """
    possible = _ONLY[named] if named else ANY
    for index, message in enumerate(messages):
        possible = narrowed(possible, message, index)
    return first_of(possible)


def first_of(possible: frozenset[str]) -> Format:
    """Where several formats are possible, they all read the array alike."""
    return next(each for name, each in FORMATS.items() if name in possible)


def why_no_notes(format: Format, model: str | None) -> str | None:
    """Why a note cannot replace a round. Gemini's rules hold in whatever format it is reached."""
    return (FORMATS["gemini"] if is_gemini(model) else format).no_notes


def narrowed(possible: frozenset[str], message: Any, index: int) -> frozenset[str]:
    """Which of the `possible` formats this message can be in."""
    if not isinstance(message, dict):
        raise InputError(f"Message {index} is not a JSON object, but of type {type(message).__name__}. {_REMEDY}.")
    for own in _signs(message):
        if not own:
            keys = ", ".join(map(str, message))[:100] or "none"
            raise InputError(f"Message {index} is in an unknown format (its keys: {keys}). {_REMEDY}.")
        if not possible & own:
            found, expected = (" or ".join(sorted(names)) for names in (own, possible))
            raise InputError(f"Mixed formats: message {index} is {found}, where {expected} is expected. {_REMEDY}.")
        possible &= own
    return possible


def _signs(message: Message) -> Iterator[frozenset[str]]:
    if "parts" in message and "content" not in message:
        yield _ONLY["gemini"]
    elif "role" not in message:
        kind = message.get("type")
        # LangChain's own dicts have a `type` too.
        known = isinstance(kind, str) and kind not in ("human", "ai", "tool", "system")
        yield _ONLY["responses"] if known or message.keys() == {"id"} else frozenset()
    else:
        content = message.get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        names = {_BLOCK_TYPES.get(str(block.get("type")), "") for block in blocks} - {""}
        if "tool_call_id" in message or (message["role"] in ("tool", "function") and "ai-sdk" not in names):
            names = {"openai"} if content != [] or "tool_call_id" in message else set()
        elif message.get("tool_calls") or message.get("function_call"):
            names.add("openai")
        yield _CHAT
        yield from (_ONLY[name] for name in sorted(names))
