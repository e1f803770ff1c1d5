"""Anthropic Messages. Server tools and their results are the model's own content, and pass through."""

from mcp_context.formats import base
from mcp_context.formats.base import Call, Message, Reading, Slot


class Anthropic(base.ResultInContent):
    name = "anthropic"
    argument_keys = ("input",)
    allows_prompt_after_system = False

    def read(self, message: Message) -> Reading:
        reading = Reading(base.role_of(message))
        for index, block in enumerate(base.blocks_of(message)):
            if block["type"] == "tool_use":
                reading.calls.append(
                    Call.of(block.get("id"), block.get("name"), block.get("input"), ("content", index))
                )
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
                base.read_block(reading, block)
        return reading
