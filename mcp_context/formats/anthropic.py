"""Anthropic Messages. Server tools and their results are the model's own content, and pass through."""

from mcp_context.formats import base
from mcp_context.formats.base import Call, Content, Format, Message, Reading, Slot
from mcp_context.formats.parts import Part, parts_of


class Anthropic(Format):
    name = "anthropic"

    def read(self, message: Message) -> Reading:
        reading = Reading(base.role_of(message))
        for index, block in enumerate(base.blocks_of(message)):
            if block["type"] == "tool_use":
                reading.calls.append(Call.of(block.get("id"), block.get("name"), block.get("input")))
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

    def parts(self, content: Content) -> list[Part]:
        return parts_of(content.get("content"))

    def stand_in(self, content: Content, text: str, keep_media: bool) -> Content:
        return {"content": base.same_shape(content.get("content"), text, keep_media)}
