"""LangChain's messages for the engine, and back. A block is in LangChain's own spelling or in any provider's."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from mcp_context import jsontext
from mcp_context.adapters import translation
from mcp_context.adapters.history import Dialect
from mcp_context.adapters.translation import STATE, Added, Block, Kept, Piece, Role
from mcp_context.client.plain import plain
from mcp_context.formats import FORMATS, blank_image
from mcp_context.formats.responses import ITEM_TYPES
from mcp_context.formats.thinking import signed_blocks, without_thinking

# The parts of a message that are not in its content.
_CALLS, _GATEWAY_THINKING = -1, -2

_LISTED_CALLS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")
"""`tool_calls` has these too."""
_UNLISTED_CALLS = ("computer_call", "apply_patch_call", "shell_call", "local_shell_call")
_REASONING = ("reasoning", "reasoning_content", "thinking", "redacted_thinking")
_SCREENSHOT, _CUSTOM = "computer_call_output", "custom_tool_call_output"
_OUTPUTS = ("apply_patch_call_output", "mcp_call", "server_tool_result")
"""Results among a message's own blocks, with their text under `output`."""


def _pieces(message: BaseMessage) -> Iterator[Piece]:
    if isinstance(message, ToolMessage):
        failed = message.status == "error"
        yield Piece("user", 0, translation.result(message.tool_call_id, _result_content(message), is_error=failed))
        return
    role = _role(message)
    blocks = [_block(item) for item in _items(message)]
    for signed in signed_blocks(_beside_content(message)):
        words = signed.get("text") or signed.get("thinking")
        yield Piece(role, _GATEWAY_THINKING, translation.thinking(words, jsontext.compact(plain(signed))[-64:]))
    signature = _claudes_signature(message, blocks)
    for at, block in enumerate(blocks):
        if block["type"] in _REASONING:
            yield Piece(role, at, _reasoning(block, signature))
        else:
            yield from (Piece(role, at, each) for each in _translated(block))
    if isinstance(message, AIMessage):
        callers = {_call_id(block): _extra(block, "caller") for block in blocks if block["type"] in _LISTED_CALLS}
        for call in (*message.tool_calls, *message.invalid_tool_calls):
            block = translation.call(call["id"], call["name"], plain(call["args"]), callers.get(call["id"]))
            yield Piece(role, _CALLS, block)


def _role(message: BaseMessage) -> Role:
    named = getattr(message, "role", None)
    if isinstance(message, SystemMessage) or named in ("system", "developer"):
        return "system"
    return "assistant" if isinstance(message, AIMessage) or named == "assistant" else "user"


def _items(message: BaseMessage) -> Sequence[Any]:
    return [message.content] if isinstance(message.content, str) else message.content or [""]


def _is_wrapped(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "non_standard" and isinstance(item.get("value"), dict)


def _block(item: Any) -> Block:
    if isinstance(item, str):
        return translation.text(item)
    block: Block = plain(item["value"] if _is_wrapped(item) else item)
    match block:
        case {"image": {"source": {"bytes": str(data)}} as image}:  # Bedrock's own
            return {"type": "image", "data": data, "mime_type": f"image/{image.get('format')}"}
        case {"type": "text-plain", "text": str(text)}:
            return translation.text(text)
        case {"type": "json", "json": value}:
            return translation.text(jsontext.compact(value))
        case {"type": str(), "base64": _}:  # LangChain's own spelling of media
            block["data"] = block.pop("base64")
    return block if isinstance(block.get("type"), str) else translation.text(jsontext.compact(block))


def _translated(block: Block) -> list[Block]:
    kind, id = block["type"], _call_id(block)
    if kind in _LISTED_CALLS:
        return [translation.text("")]
    if kind in _UNLISTED_CALLS:
        arguments = block.get("action") or block.get("actions") or block.get("operation")
        return [translation.call(id, kind.removesuffix("_call"), arguments, block.get("caller"))]
    if kind == "tool_result":
        return [
            translation.result(block["tool_use_id"], block.get("content", ""), is_error=bool(block.get("is_error")))
        ]
    if kind == "apply_patch_call_output":
        return [translation.result(id, block.get("output") or "", is_error=block.get("status") == "failed")]
    holds_state = kind in ITEM_TYPES and FORMATS["responses"].read(block).holds_state
    if kind in _OUTPUTS and isinstance(block.get("output"), str) and not holds_state:
        call = {"type": "mcp_tool_use", "id": id, "name": block.get("name", ""), "input": block.get("arguments", "")}
        return [call, {"type": "mcp_tool_result", "tool_use_id": id, "content": block["output"]}]
    return [block, STATE] if holds_state else [block]


def _call_id(block: Block) -> Any:
    return block.get("call_id") or block.get("tool_call_id") or block.get("id")


def _extra(block: Block, key: str) -> Any:
    """Providers put it on the block, LangChain's own blocks under `extras`, and Bedrock under `reasoning_content`."""
    holders = (block, block.get("extras"), block.get("reasoning_content"))
    return next((holder[key] for holder in holders if isinstance(holder, dict) and holder.get(key)), None)


def _beside_content(message: BaseMessage) -> dict[str, Any]:
    """Where `ChatOpenRouter` and `ChatLiteLLM` keep Claude's thinking."""
    return {**message.additional_kwargs, "role": _role(message), "content": None}


def _claudes_signature(message: BaseMessage, blocks: list[Block]) -> Any:
    """One for all of the message's reasoning, since a stream may leave text and signature in separate blocks."""
    about = message.response_metadata
    provider, model = about.get("model_provider"), about.get("model_name") or about.get("model_id")
    if str(provider).startswith("google_") and not translation.may_be_claude(model):
        return None
    keys = ["signature", "data"]  # of the rest, only Claude signs
    if translation.may_be_claude(model) or (provider == "bedrock_converse" and not model):
        keys += ["redacted_content", "encrypted_content"]
    signed = (_extra(block, key) for block in blocks if block["type"] in _REASONING for key in keys)
    return next(filter(None, signed), None)


def _reasoning(block: Block, signature: Any) -> Block:
    words = next((text for key in ("thinking", "reasoning", "text") if isinstance(text := _extra(block, key), str)), "")
    return translation.thinking(words, signature)


def _result_content(message: ToolMessage) -> str | list[Block]:
    if message.additional_kwargs.get("type") == _SCREENSHOT and isinstance(message.content, str):
        return [{"type": "input_image", "image_url": message.content}]
    if isinstance(message.content, str):
        return message.content
    blocks = list(map(_block, message.content))
    for block in blocks:
        if block["type"] == _CUSTOM and isinstance(block.get("output"), str):
            return str(block["output"])
        if block["type"] == _SCREENSHOT and isinstance(block.get("output"), dict):
            return [{"type": "computer_screenshot", **block["output"]}]
    return blocks


def _added(item: Added) -> AnyMessage:
    return AIMessage(item.text) if item.role == "assistant" else HumanMessage(item.text)


def _edited(message: AnyMessage, kept: Kept) -> AnyMessage:
    items = _items(message)
    changes: dict[str, Any] = {}
    if isinstance(message, ToolMessage):
        if kept.results:
            changes["content"] = _shrunk_result(message, kept.results[0])
    elif kept.results or kept.said or not kept.parts.issuperset(range(len(items))):
        left = [each for at, item in enumerate(items) if at in kept.parts for each in _left_of(item, at, kept)]
        changes["content"] = "\n".join(left) if isinstance(message.content, str) else left
    if message.additional_kwargs and _GATEWAY_THINKING not in kept.parts and signed_blocks(_beside_content(message)):
        bare = without_thinking(message.additional_kwargs)
        changes["additional_kwargs"] = {key: value for key, value in bare.items() if key != "reasoning_content"}
    return message.model_copy(update=changes) if changes else message


def _left_of(item: Any, at: int, kept: Kept) -> list[Any]:
    if at in kept.said:
        own = _block(item)
        return [item if block == own else _text_like(item, block["text"]) for block in kept.said[at]]
    if at not in kept.results:
        return [item]
    if _block(item)["type"] in _OUTPUTS:
        return [_with(item, output=translation.text_in(kept.results[at]))]
    return [_with(item, content=kept.results[at])]


def _text_like(item: Any, text: str) -> Any:
    if isinstance(item, str):
        return text
    return item | {"text": text} if item.get("type") == "text" else translation.text(text)


def _with(item: Block, **fields: Any) -> Block:
    return item | {"value": item["value"] | fields} if _is_wrapped(item) else item | fields


def _shrunk_result(message: ToolMessage, content: list[Block]) -> Any:
    """In the shape by which the model's class knows the kind of result. Media that stays is the framework's own."""
    items, text = _items(message), translation.text_in(content)
    blocks = list(map(_block, items))
    # A computer call must be answered with an image.
    blank = blank_image.url_saying(text)
    for item, block in zip(items, blocks, strict=True):
        if block["type"] == _CUSTOM:
            return [_with(item, output=text)]
        if block["type"] == _SCREENSHOT:
            return [_with(item, output={"type": "computer_screenshot", "image_url": blank})]
    has_media = any(block["type"] != "text" for block in content)
    if message.additional_kwargs.get("type") == _SCREENSHOT:
        if has_media:
            return message.content
        return blank if isinstance(message.content, str) else [{"type": "input_image", "image_url": blank}]
    if len(content) == 1 and content[0].keys() == {"type", "text"}:
        return text
    return [items[blocks.index(block)] if block in blocks else block for block in content]


DIALECT = Dialect(_pieces, _edited, _added)
