"""Anthropic Messages. The results of server tools, but for MCP's, are typed or encrypted, and pass through."""

from collections.abc import Iterable
from typing import Any

from mcp_context.formats import base
from mcp_context.formats.base import Call, Message, Reading, Slot
from mcp_context.formats.exchange import Json, Reply, Retrieved, ToolCall, Usage, count


class Anthropic(base.ResultInContent):
    name = "anthropic"
    block_types = frozenset({"tool_use", "tool_result"})
    system_keys = ("system",)
    marker_keys = ("cache_control",)
    argument_keys = ("input",)
    allows_prompt_after_system = False

    def read(self, message: Message) -> Reading:
        reading = Reading(base.role_of(message))
        for index, block in enumerate(blocks := base.blocks_of(message)):
            if block["type"] == "tool_use":
                path, caller = ("content", index), block.get("caller")
                reading.calls.append(Call.of(block.get("id"), block.get("name"), block.get("input"), path, caller))
            elif block["type"] == "tool_result":
                slot = Slot(
                    ("content", index),
                    base.picked(block, "content"),
                    base.label(block.get("tool_use_id")),
                    is_error=bool(block.get("is_error")),
                    running=block.get("status") == "running",
                )
                reading.slots.append(slot)
            else:
                self.read_other(reading, blocks, index)
        reading.holds_state |= bool(message.get("output_config"))
        return reading

    def is_signed_thinking(self, block: Json) -> bool:
        kind = block.get("type")
        if kind == "reasoning_content":  # from Bedrock, as LangChain spells it
            own = block.get("reasoning_content")
            return isinstance(own, dict) and any(map(own.get, ("signature", "redacted_content", "redactedContent")))
        return kind == "redacted_thinking" or (kind == "thinking" and bool(block.get("signature")))

    def open_reply(self, raw: Json) -> Reply | None:
        # A gateway may add a `content` to a reply in OpenAI's shape.
        if "content" not in raw or "choices" in raw or "output" in raw:
            return None
        return Reply([{"role": "assistant", "content": raw["content"]}], raw.get("stop_reason"), raw.get("usage"))

    def read_usage(self, usage: Json) -> Usage:
        read, written = "cache_read_input_tokens", "cache_creation_input_tokens"
        whole = count(usage, "input_tokens", read, written)
        long = count(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
        return Usage(whole, count(usage, "output_tokens"), count(usage, read), count(usage, written), long)

    def declare(self, tools: Iterable[tuple[str, str, Json]]) -> list[Json]:
        return [
            {"name": name, "description": description, "input_schema": schema} for name, description, schema in tools
        ]

    def read_call(self, call: Any) -> ToolCall | None:
        match call:
            case {"type": "tool_use"}:
                return ToolCall(call.get("id"), call.get("name"), call.get("input"))
        return None

    def result(self, call: ToolCall, retrieved: Retrieved) -> Json:
        text, images, is_error = retrieved
        sources = [{"type": "base64", "media_type": mime, "data": data} for mime, data in images]
        blocks = [{"type": "text", "text": text}, *({"type": "image", "source": source} for source in sources)]
        content = blocks if images else text
        return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error}
