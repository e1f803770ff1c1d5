"""The Vercel AI SDK's `ModelMessage`, and version 4's `CoreMessage`."""

from mcp_context.formats import base
from mcp_context.formats.base import Call, Content, Format, Message, Reading, Slot
from mcp_context.formats.parts import Part, json_part, parts_of


class AiSdk(Format):
    name = "ai-sdk"
    argument_keys = ("input", "args")

    def read(self, message: Message) -> Reading:
        reading = Reading(base.role_of(message))
        for index, block in enumerate(base.blocks_of(message)):
            call_id, tool = base.label(block.get("toolCallId")), base.label(block.get("toolName"))
            # What the provider ran itself is the model's own content, and passes through.
            if block["type"] == "tool-call" and not block.get("providerExecuted"):
                reading.calls.append(Call.of(call_id, tool, block.get("input", block.get("args")), ("content", index)))
            elif block["type"] == "tool-result" and reading.role != "model":
                if "output" in block:
                    content = base.picked(block, "output")
                    # A stored message has null in place of each result.
                    failed = str(base.an_object(block["output"] or {}, "output").get("type")).startswith("error")
                else:
                    content, failed = base.picked(block, "result", "experimental_content"), bool(block.get("isError"))
                reading.slots.append(Slot(("content", index), content, call_id, tool, failed))
            else:
                base.read_block(reading, block)
        return reading

    def parts(self, content: Content) -> list[Part]:
        if "output" not in content:
            result = content.get("result")
            own = parts_of(result) if result is None or isinstance(result, str) else [json_part(result)]
            # Version 4 tools often give the same text both ways.
            return own + [part for part in parts_of(content.get("experimental_content")) if part not in own]
        output = content["output"] or {}
        if output.get("type") in ("text", "error-text", "content"):
            return parts_of(output.get("value"))
        if output.get("type") in ("json", "error-json"):
            return [json_part(output.get("value"))]
        return [json_part(output)._replace(kind="opaque")]

    def stand_in(self, content: Content, text: str, keep_media: bool) -> Content:
        if "output" in content:
            output = content["output"]
            value = base.same_shape(output.get("value"), text, keep_media) if output["type"] == "content" else text
            return {"output": output | {"value": value}}
        if content.get("experimental_content") is None:
            return content | {"result": text}
        blocks = base.same_shape(content["experimental_content"], text, keep_media)
        return {"result": text, "experimental_content": blocks}
