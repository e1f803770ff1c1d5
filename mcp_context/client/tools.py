"""The two retrieval tools in a host's own loop: their declarations, a call, and its arguments."""

import json
from typing import Any, NamedTuple

from mcp_context.client.plain import with_bytes
from mcp_context.errors import InputError
from mcp_context.formats import FORMATS
from mcp_context.formats.base import Format
from mcp_context.formats.exchange import Json, Retrieved, ToolCall
from mcp_context.prompts import HOST_ARGUMENTS, model_tools

_BOUND = model_tools(bound=True)


class FoundCall(NamedTuple):
    format: Format
    call: ToolCall


def declarations(format: str | None, *, strict: bool = False) -> list[Json]:
    if not isinstance(format, str) or format not in FORMATS:
        raise InputError(f"Name the format of the tools: {', '.join(FORMATS)}.")
    tools = model_tools(bound=True)
    if not strict:
        return FORMATS[format].declare(tools)
    if format not in ("openai", "responses"):
        raise InputError("`strict` is for the formats openai and responses.")
    declared = FORMATS[format].declare(tool._replace(schema=_strict(tool.schema)) for tool in tools)
    for each in declared:
        each.get("function", each)["strict"] = True
    return declared


def _strict(schema: Json) -> Json:
    """Every argument is required, so the optional ones may be null."""
    properties = {}
    for name, own in schema["properties"].items():
        bare = {key: value for key, value in own.items() if key != "default"}
        properties[name] = bare if name in schema["required"] else {"anyOf": [bare, {"type": "null"}]}
    return schema | {"properties": properties, "required": list(properties)}


def read_call(given: Any) -> FoundCall | None:
    """None for a block or an item that is no function call."""
    return next((FoundCall(each, call) for each in FORMATS.values() if (call := each.read_call(given))), None)


def result_of(found: FoundCall, retrieved: Retrieved) -> Json:
    result = found.format.result(found.call, retrieved)
    with_bytes({"role": "user", "content": [result]})
    return result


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
