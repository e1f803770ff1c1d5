"""OpenAI Chat Completions, and the servers that imitate it."""

from mcp_context.formats import base
from mcp_context.formats.base import Call, Message, Reading, Slot


class OpenAI(base.ResultInContent):
    name = "openai"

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
        calls = base.objects(message.get("tool_calls") or [], "tool_calls")
        if message.get("function_call"):
            calls = [*calls, {"function": message["function_call"]}]
        for call in calls:
            spec = base.an_object(call.get("function") or call.get("custom"), "tool_calls[].function")
            arguments = base.decoded(spec["arguments"]) if "arguments" in spec else spec.get("input")
            reading.calls.append(Call.of(call.get("id"), spec.get("name"), arguments))
        return reading

    def note(self, text: str, replaced: list[Message]) -> Message:
        # DeepSeek wants reasoning on every assistant message, and made-up reasoning harms its answers.
        return super().note(text, replaced) | base.picked(replaced[0], "reasoning_content")
