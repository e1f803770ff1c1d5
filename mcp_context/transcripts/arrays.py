"""Message arrays as programs save them: bare, inside a request body, or one message a line."""

from typing import Any

from mcp_context.errors import InputError
from mcp_context.formats import ARRAY_KEYS, FORMATS
from mcp_context.jsontext import common_prefix
from mcp_context.transcripts.rows import Rows
from mcp_context.transcripts.transcript import Messages, Stretch, Transcript, keys_of, misplaced_text, text_in

_PREAMBLE_KEYS = sorted({"tools", *(key for each in FORMATS.values() for key in each.system_keys)})
_KEYS = [f"`{key}`" for key in ARRAY_KEYS]
_EXPECTED = (
    f"Expected an array of messages, a request body with {', '.join(_KEYS[:-1])} or {_KEYS[-1]}, "
    "JSON Lines of messages, or a log of Claude Code, Codex, Gemini CLI, opencode or Cursor."
)


def read(rows: Rows) -> list[Transcript]:
    """A file with several arrays is taken as the successive requests of one conversation."""
    transcript = Transcript("messages")
    if any(isinstance(value, dict) and {"seq", "ref"} <= value.keys() for _, value in rows.head):
        raise InputError("it is an export. Import it, and `show CONVERSATION --json` gives its messages.")
    if not any(_is_message(value) or array_in(value) is not None for _, value in rows.head):
        raise InputError(f"it holds {_describe(rows.head[0].value)}. {_EXPECTED}")
    for line, value in rows:
        array = array_in(value)
        if array is None:
            if fault := misplaced_text(value) if _is_message(value) else f"{_describe(value)}, not a message":
                rows.reject(line, fault)
            else:
                transcript.stretches[-1].messages.append(value)
        elif odd := [index for index, item in enumerate(array) if not _is_message(item)]:
            rows.reject(line, f"item {odd[0]} of the array is {_describe(array[odd[0]])}, not a message")
        elif odd := [index for index, item in enumerate(array) if misplaced_text(item)]:
            rows.reject(line, f"item {odd[0]} of the array is {misplaced_text(array[odd[0]])}")
        else:
            shared = common_prefix(transcript.stretches[-1].messages, array)
            if shared == len(transcript.stretches[-1].messages):
                shared = transcript.stretches.pop().carried
            transcript.stretches.append(Stretch(array, carried=shared))
            transcript.model = text_in(value, "model") if isinstance(value, dict) else None
            transcript.preamble = [value[key] for key in _PREAMBLE_KEYS if isinstance(value, dict) and value.get(key)]
    messages = [message for stretch in transcript.stretches for message in stretch.messages]
    if messages and not any(map(_is_certain, messages)):
        raise InputError(f"it holds {_describe(messages[0])}. {_EXPECTED}")
    return [transcript]


def body_key(value: Any) -> str | None:
    """Where a request body keeps its array. A custom tool call has an `input` too, but never a list."""
    if not isinstance(value, dict) or "role" in value:
        return None
    return next((key for key in ARRAY_KEYS if isinstance(value.get(key), list)), None)


def array_in(value: Any) -> Messages | None:
    if isinstance(value, list):
        return value
    key = body_key(value)
    return value[key] if key else None


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(("role", "type", "parts"))


def _is_certain(message: dict[str, Any]) -> bool:
    """A `type` alone may be a Responses item, but much other JSON has one too."""
    return any(key in message for key in ("role", "parts", "call_id"))


def _describe(value: Any) -> str:
    if not isinstance(value, dict):
        return {str: "a string", list: "an array", bool: "a boolean", type(None): "null"}.get(type(value), "a number")
    return f"an object with the keys {keys_of(value)}" if value else "an empty object"
