"""The two retrieval tools as each provider spells them: their declarations, a call, and its result."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, assert_never, get_args

from mcp_context.api.options import FormatName
from mcp_context.errors import InputError
from mcp_context.prompts import model_tools

Json = dict[str, Any]


class Image(NamedTuple):
    mime: str
    data: str
    """Base64."""

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"


class Retrieved(NamedTuple):
    """What a retrieval tool gives the model."""

    text: str
    images: Sequence[Image] = ()
    is_error: bool = False


class ToolCall(NamedTuple):
    format: FormatName
    id: str | None
    name: str | None
    arguments: Any


def declarations(format: FormatName | None) -> list[Json]:
    if format is None or format not in get_args(FormatName):
        raise InputError(f"Name the format of the tools: {', '.join(get_args(FormatName))}.")
    declared = []
    for name, description, schema in model_tools(bound=True):
        tool: Json = {"name": name, "description": description}
        match format:
            case "openai":
                tool = {"type": "function", "function": tool | {"parameters": schema}}
            case "responses":  # strict by default, which would make every argument required
                tool = {"type": "function", **tool, "parameters": schema, "strict": False}
            case "anthropic":
                tool["input_schema"] = schema
            case "gemini":
                tool["parametersJsonSchema"] = schema
            case "ai-sdk":
                tool = {"type": "function", **tool, "inputSchema": schema}
        declared.append(tool)
    return [{"functionDeclarations": declared}] if format == "gemini" else declared


def read_call(call: Any) -> ToolCall | None:
    """None for a block or an item that is no function call."""
    match call:
        case {"function": dict(function)}:
            return ToolCall("openai", call.get("id"), function.get("name"), function.get("arguments"))
        case {"type": "function_call"}:
            return ToolCall("responses", call.get("call_id"), call.get("name"), call.get("arguments"))
        case {"type": "tool_use"}:
            return ToolCall("anthropic", call.get("id"), call.get("name"), call.get("input"))
        case {"type": "tool-call"}:
            return ToolCall("ai-sdk", call.get("toolCallId"), call.get("toolName"), call.get("input"))
        case {"functionCall": dict(bare)} | {"function_call": dict(bare)} | ({"name": _, "args": _} as bare):
            return ToolCall("gemini", bare.get("id"), bare.get("name"), bare.get("args"))
    return None


def read_arguments(tool: str, given: Any) -> Json:
    """The model's arguments, less any `conversation` of its own choosing."""
    schema = next(declared.schema for declared in _BOUND if declared.name == tool)
    try:
        given = json.loads(given) if given and isinstance(given, str) else given or {}
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise InputError("The arguments must be a JSON object.")
    arguments = {name: value for name, value in given.items() if value is not None and name != "conversation"}
    (required,) = schema["required"]
    if not isinstance(arguments.get(required), str):
        raise InputError(f"`{required}` is required, as a string.")
    if unknown := [name for name in arguments if name not in schema["properties"]]:
        raise InputError(f"Unknown argument {unknown[0][:80]!r}. The arguments are: {', '.join(schema['properties'])}.")
    return arguments


_BOUND = model_tools(bound=True)


def result(call: ToolCall, retrieved: Retrieved) -> Json:
    text, images, is_error = retrieved
    match call.format:
        case "openai":
            left_out = "\n[This API takes no images in a tool result, so they are left out.]" if images else ""
            return {"role": "tool", "tool_call_id": call.id, "content": text + left_out}
        case "responses":
            parts = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
            output = [{"type": "input_text", "text": text}, *parts] if images else text
            return {"type": "function_call_output", "call_id": call.id, "output": output}
        case "anthropic":
            content = [{"type": "text", "text": text}, *map(anthropic_image, images)] if images else text
            return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error}
        case "gemini":
            response: Json = {"name": call.name, "response": {"error" if is_error else "output": text}}
            if call.id:
                response["id"] = call.id
            if images:
                response["parts"] = [{"inlineData": {"mimeType": mime, "data": data}} for mime, data in images]
            return {"functionResponse": response}
        case "ai-sdk":
            files = [
                {"type": "file", "mediaType": mime, "data": {"type": "data", "data": data}} for mime, data in images
            ]
            value: Json = {"type": "error-text" if is_error else "text", "value": text}
            if images:
                value = {"type": "content", "value": [{"type": "text", "text": text}, *files]}
            return {"type": "tool-result", "toolCallId": call.id, "toolName": call.name, "output": value}
        case _:
            assert_never(call.format)


def anthropic_image(image: Image) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.mime, "data": image.data}}
