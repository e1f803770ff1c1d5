"""Pydantic AI's messages for the engine, and back."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.computer_use import ComputerReturnPart
from pydantic_core import to_jsonable_python

from mcp_context.adapters import translation
from mcp_context.adapters.history import Dialect
from mcp_context.adapters.translation import STATE, TYPED, Added, Block, Kept, Piece

_LOADS = (ai.ToolSearchCallPart, ai.NativeToolSearchCallPart, ai.LoadCapabilityCallPart)
"""Calls whose results give the model tools or instructions for the rest of the conversation."""


@cache
def dialect_for(provider: str) -> Dialect:
    """`provider` is the one that the request goes to."""
    return Dialect(partial(_pieces, provider=provider), _edited, _added)


def _pieces(message: ai.ModelMessage, provider: str) -> Iterator[Piece]:
    if isinstance(message, ai.ModelResponse):
        for at, said in enumerate(message.parts):
            yield from (Piece("assistant", at, block) for block in _said(said, message, provider))
        return
    # Results come first, as providers want them.
    for at, part in sorted(enumerate(message.parts), key=lambda pair: not isinstance(pair[1], ai.ToolReturnPart)):
        if isinstance(part, ai.ToolReturnPart):
            yield Piece("user", at, _result(part))
        elif isinstance(part, ai.UserPromptPart) and not _is_system_prompt(part.content):
            yield from (Piece("user", at, _content(item)) for item in _items(part))
        else:  # system prompts and the framework's own records, which must outlive a summary
            yield Piece("system", at, translation.text(str(getattr(part, "content", None) or part.part_kind)))


def _is_system_prompt(content: Any) -> bool:
    """For a model that takes none in mid-conversation, the framework has already put it in the user's turn."""
    return isinstance(content, str) and content.startswith(("<system>", "<system ")) and content.endswith("</system>")


def _items(part: ai.UserPromptPart) -> list[Any]:
    return [part.content] if isinstance(part.content, str) else list(part.content)


def _result(part: ai.ToolReturnPart[Any, Any]) -> Block:
    text = part.model_response_str(wrap_if_error=False)
    # A part with a kind has content that the framework validates. Only a computer's takes text.
    typed = part.tool_kind is not None and part.outcome == "success" and not isinstance(part, ComputerReturnPart)
    rest = [*map(_content, part.files), *([TYPED] if typed else [])]
    content = [translation.text(text), *rest] if rest else text
    return translation.result(part.tool_call_id, content, is_error=part.outcome != "success")


def _said(part: ai.ModelResponsePart, response: ai.ModelResponse, provider: str) -> list[Block]:
    state = [STATE] if isinstance(part, _LOADS) else []
    details = getattr(part, "provider_details", None) or {}
    if isinstance(part, ai.ToolCallPart):
        caller = details.get("anthropic_caller") or details.get("caller")
        arguments = to_jsonable_python(part.args_as_dict())
        return [translation.call(part.tool_call_id, part.tool_name, arguments, caller), *state]
    if isinstance(part, ai.ThinkingPart):
        return [translation.thinking(part.content, _claudes_signature(response))]
    if isinstance(part, ai.NativeToolCallPart):
        return [translation.text(f"{part.tool_name}({part.args_as_json_str()})"), *state]
    if isinstance(part, ai.NativeToolReturnPart):
        return [translation.text(part.model_response_str())]
    if isinstance(part, ai.CompactionPart):
        # The framework sends nothing before it, but only to the provider that wrote it.
        summary = part.content or (part.encrypted_content and "[compacted]")
        return [{"type": "compaction", "content": summary if part.provider_name == provider else None}]
    return [_content(getattr(part, "content", None) or "")]


def _claudes_signature(response: ai.ModelResponse) -> str | None:
    """One for all of the response's thinking, since a gateway may leave text and signature in separate parts."""
    for part in response.parts:
        if isinstance(part, ai.ThinkingPart) and part.signature:
            model = (part.provider_details or {}).get("format"), response.model_name
            if part.provider_name == "anthropic" or translation.may_be_claude(model):
                return part.signature
    return None


def _content(item: Any) -> Block:
    if isinstance(item, ai.BinaryContent):
        source = {"type": "base64", "media_type": item.media_type, "data": item.base64}
        return {"type": "image" if item.is_image else "document", "source": source}
    if isinstance(item, ai.FileUrl):
        kind = "image" if isinstance(item, ai.ImageUrl) else "document"
        return {"type": kind, "source": {"type": "url", "url": item.url}}
    if isinstance(item, ai.UploadedFile):
        return {"type": "document", "source": {"type": "file", "file_id": item.file_id}}
    return translation.text(item if isinstance(item, str) else str(getattr(item, "content", "")))


def _edited(message: Any, kept: Kept) -> Any:
    if kept.results or kept.said or len(kept.parts) < len(message.parts):
        return replace(message, parts=[_left_of(message.parts[at], at, kept) for at in sorted(kept.parts)])
    return message


def _added(item: Added) -> ai.ModelMessage:
    if item.role == "assistant":
        return ai.ModelResponse([ai.TextPart(item.text)])
    return ai.ModelRequest([ai.UserPromptPart(item.text)])


def instructions_in(messages: list[ai.ModelMessage]) -> str | None:
    return next((each.instructions for each in reversed(messages) if isinstance(each, ai.ModelRequest)), None)


def with_instructions(messages: list[ai.ModelMessage], instructions: str | None) -> list[ai.ModelMessage]:
    """A model may take them from the last request, which after a summary is ours or an earlier one."""
    last = messages[-1] if messages else None
    if isinstance(last, ai.ModelRequest) and instructions not in (None, last.instructions):
        return [*messages[:-1], replace(last, instructions=instructions)]
    return messages


def _left_of(part: Any, at: int, kept: Kept) -> Any:
    if at in kept.results:
        text = translation.text_in(kept.results[at])
        files = [file for file in part.files if _content(file) in kept.results[at]]
        return replace(part, content=[text, *files] if files or isinstance(part, ComputerReturnPart) else text)
    if at in kept.said:
        items = _items(part)
        blocks = list(map(_content, items))
        left = [items[blocks.index(block)] if block in blocks else block["text"] for block in kept.said[at]]
        return replace(part, content="\n".join(left) if isinstance(part.content, str) else left)
    return part
