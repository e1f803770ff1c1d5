"""The two retrieval tools in a host's own loop: their declarations, a call, and its arguments."""

import json
from typing import Any, NamedTuple

from mcp_context.errors import InputError
from mcp_context.formats import FORMATS
from mcp_context.formats.base import Format
from mcp_context.formats.exchange import Json, ToolCall
from mcp_context.prompts import HOST_ARGUMENTS, model_tools

_BOUND = model_tools(bound=True)


class FoundCall(NamedTuple):
    format: Format
    call: ToolCall


def declarations(format: str | None) -> list[Json]:
    if not isinstance(format, str) or format not in FORMATS:
        raise InputError(f"Name the format of the tools: {', '.join(FORMATS)}.")
    return FORMATS[format].declare(model_tools(bound=True))


def read_call(given: Any) -> FoundCall | None:
    """None for a block or an item that is no function call."""
    return next((FoundCall(each, call) for each in FORMATS.values() if (call := each.read_call(given))), None)


def read_arguments(tool: str, given: Any) -> Json:
    """The model's arguments, less any that say who asks."""
    schema = next(declared.schema for declared in _BOUND if declared.name == tool)
    try:
        given = json.loads(given) if given and isinstance(given, str) else given or {}
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise InputError("The arguments must be a JSON object.")
    arguments = {name: value for name, value in given.items() if value is not None and name not in HOST_ARGUMENTS}
    (required,) = schema["required"]
    if not isinstance(arguments.get(required), str):
        raise InputError(f"`{required}` is required, as a string.")
    if unknown := [name for name in arguments if name not in schema["properties"]]:
        raise InputError(f"Unknown argument {unknown[0][:80]!r}. The arguments are: {', '.join(schema['properties'])}.")
    return arguments
