"""What hosts keep in their histories, as the JSON that their SDKs would send."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from pydantic_core import to_jsonable_python

from mcp_context import limits
from mcp_context.errors import InputError
from mcp_context.formats import FORMATS

Messages = list[dict[str, Any]]

_NEVER_SENT: dict[str, Any] = {
    "text": {"parsed_output"},
    "output_text": {"parsed"},
    "function_call": {"parsed_arguments"},
    "message": {"content": {"__all__": {"parsed"}}},
}
"""By an object's `type`, the fields that the SDKs' `parse` methods add for the host, and that providers refuse."""


def plain(value: Any, depth: int = limits.NESTING) -> Any:
    """A deep copy that shares only its strings, so later changes to `value` do not reach it."""
    if value is None or isinstance(value, str | int | float):
        return value
    if not depth:
        raise InputError(f"A message is nested deeper than the limit of {limits.NESTING} levels. Flatten it.")
    if isinstance(value, dict | Mapping):
        return {key: item if type(item) is str else plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    if hasattr(value, "model_dump"):
        if getattr(value, "model_config", {}).get("ser_json_bytes") == "base64":  # Google's, in the URL-safe alphabet
            # The role of a `ModelContent` is an unset default.
            return _with_base64(value.model_dump(by_alias=True, exclude_none=True, warnings=False))
        local = _NEVER_SENT.get(str(getattr(value, "type", "")))
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=local, warnings=False)
    if isinstance(value, bytes):  # Gemini's and Bedrock's media
        return b64encode(value).decode()
    raise InputError(f"A message holds a {type(value).__name__}. Pass dicts, lists, or the SDK's own objects.")


def _with_base64(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_base64(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_base64(item) for item in value]
    return b64encode(value).decode() if isinstance(value, bytes) else to_jsonable_python(value, serialize_unknown=True)


def with_bytes(message: dict[str, Any]) -> dict[str, Any]:
    """Changed in place, to hold bytes where boto3 takes them."""
    bedrock = FORMATS["bedrock"]
    for *path, key in list(bedrock.bytes_in(message)) if bedrock.owns(message) else ():
        holder: Any = reduce(getitem, path, message)  # type: ignore[arg-type]
        holder[key] = b64decode(holder[key])
    return message


def listed(messages: Iterable[Any]) -> list[Any]:
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        raise InputError(f"The messages must be a list, not a {type(messages).__name__}.")
    return list(messages)


def countable(value: Any) -> Any:
    """A system prompt or tools as JSON, only to be counted. What has no such form counts as its name and docstring."""
    if isinstance(value, list | tuple):
        return [countable(item) for item in value]
    try:
        return plain(value)
    except (InputError, ValueError):
        if hasattr(value, "to_dict"):
            return countable(value.to_dict())
        return {"name": getattr(value, "__name__", ""), "description": getattr(value, "__doc__", None) or ""}
