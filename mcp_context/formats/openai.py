"""OpenAI Chat Completions, and the servers that imitate it."""

from typing import Any

from mcp_context.formats import base
from mcp_context.formats.base import Call, Message, Path, Reading, Slot


class OpenAI(base.ResultInContent):
    name = "openai"
    argument_keys = ("arguments", "input")

    def read(self, message: Message) -> Reading:
        reading = Reading(base.role_of(message))
        if reading.role == "tool":
            call_id, tool = base.label(message.get("tool_call_id")), base.label(message.get("name"))
            reading.slots.append(Slot((), base.picked(message, "content"), call_id, tool))
            return reading
        if isinstance(reasoning := message.get("reasoning_content") or message.get("reasoning"), str):
            reading.reasoning.append(reasoning)
        for block in base.blocks_of(message):
            base.read_block(reading, block)
        for index, call in enumerate(base.objects(message.get("tool_calls") or [], "tool_calls")):
            key = "function" if call.get("function") else "custom"
            reading.calls.append(_call(call.get("id"), call.get(key), ("tool_calls", index, key)))
        if message.get("function_call"):
            reading.calls.append(_call(None, message["function_call"], ("function_call",)))
        return reading

    def note(self, text: str, replaced: list[Message]) -> Message:
        # DeepSeek wants reasoning on every assistant message, and made-up reasoning harms its answers.
        return super().note(text, replaced) | base.picked(replaced[0], "reasoning_content")


def _call(id: Any, function: Any, path: Path) -> Call:
    function = base.an_object(function, "tool_calls[].function")
    arguments = base.decoded(function["arguments"]) if "arguments" in function else function.get("input")
    return Call.of(id, function.get("name"), arguments, path)
