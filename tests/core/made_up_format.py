"""A format that no provider has. Like Bedrock's, its blocks have no `type`, and a cache marker is a block."""

from mcp_context.formats import base
from mcp_context.formats.base import Call, Format, Reading, Slot
from mcp_context.formats.exchange import Reply, ToolCall, Usage, count
from mcp_context.formats.parts import Part


class MadeUp(Format):
    name = "made-up"
    has_plain_messages = False
    array_key = "turns"
    marker_keys = ("keepWarm",)
    argument_keys = ("given",)

    def owns(self, message):
        return set(base.block_types_in(message)) == {"None"}

    def read(self, message):
        reading = Reading(base.role_of(message))
        for index, block in enumerate(message["content"]):
            if call := self.read_call(block):
                reading.calls.append(Call.of(*call, ("content", index, "ask")))
            elif answer := block.get("answer"):
                reading.slots.append(Slot(("content", index, "answer"), base.picked(answer, "said"), answer["id"]))
            elif "text" in block:
                reading.said.append(Part("text", block["text"]))
        return reading

    def parts(self, content):
        return [Part("text", content["said"])] if content["said"] else []

    def saying(self, content, text, keep_media):
        return {"said": text}

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def open_reply(self, raw):
        return Reply([raw["output"]["turn"]], raw["ended"], raw["spent"]) if "ended" in raw else None

    def read_usage(self, usage):
        return Usage(count(usage, "fresh", "warm"), count(usage, "written"), count(usage, "warm"))

    def declare(self, tools):
        return [{"offer": name, "takes": schema} for name, _, schema in tools]

    def read_call(self, call):
        return ToolCall(call["ask"]["id"], call["ask"]["tool"], call["ask"]["given"]) if "ask" in call else None

    def result(self, call, retrieved):
        return {"answer": {"id": call.id, "said": retrieved.text}}
