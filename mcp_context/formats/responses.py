"""OpenAI Responses. Items of unknown types pass through."""

from collections.abc import Iterable
from typing import Any

from mcp_context import jsontext
from mcp_context.formats import base, models
from mcp_context.formats.base import Call, Content, Format, Message, Reading, Slot
from mcp_context.formats.exchange import Json, Reply, Retrieved, ToolCall, Usage, count
from mcp_context.formats.parts import Part, json_part, media_part, parts_of, text_of

# The calls that the host answers; the provider runs all others itself.
_CALLS = {"function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"}
_OUTPUTS = {f"{call}_output" for call in _CALLS}


class Responses(Format):
    name = "responses"
    block_types = frozenset({"input_text", "output_text", "input_image"})
    array_key = "input"
    takes_bare_prompt = True
    system_keys = ("instructions",)
    marker_keys = ("prompt_cache_breakpoint",)
    argument_keys = ("arguments", "input", "action", "actions", "operation")

    def owns(self, message: Message) -> bool:
        if "role" in message:
            return False
        kind = message.get("type")
        # LangChain's own dicts have a `type` too.
        return (isinstance(kind, str) and kind not in ("human", "ai", "tool", "system")) or message.keys() == {"id"}

    def read(self, message: Message) -> Reading:
        kind = base.label(message.get("type")) or ("message" if "role" in message else "item_reference")
        if kind == "message":
            reading = Reading(base.role_of(message))
            for block in base.blocks_of(message):
                base.read_block(reading, block)
        elif kind in _CALLS:
            reading = Reading("model")
            rest = (message.get(key) for key in self.argument_keys[1:])
            arguments = base.decoded(message.get("arguments")) or next(filter(None, rest), None)
            reading.calls.append(Call.of(message.get("call_id"), message.get("name") or kind[:-5], arguments))
        elif kind in _OUTPUTS:
            reading = Reading("tool")
            call_id = base.label(message.get("call_id", message.get("id") if kind.startswith("local") else None))
            reading.slots.append(Slot((), base.picked(message, "output"), call_id))
        elif kind == "reasoning":
            reading = Reading("model")
            reading.reasoning.append(text_of(parts_of(message.get("summary")) + parts_of(message.get("content"))))
        else:
            reading = Reading("model" if kind.endswith("_call") else "other")
            # Encrypted state and generated images are not text.
            plain = {key: value for key, value in message.items() if key not in ("encrypted_content", "result")}
            reading.said.append(Part("opaque", jsontext.readable(plain), message))
        return reading

    def needs_its_reasoning(self, message: Message) -> bool:
        return "id" in message  # by which the server knows what it was emitted with

    def drops_reasoning_after_edit(self, model: str | None) -> bool:
        return models.drops_stale_reasoning(model)

    def parts(self, content: Content) -> list[Part]:
        output = content.get("output")
        if isinstance(output, dict):
            # A computer call must be answered with a screenshot, so no text can stand in for it.
            return [(media_part(output) if "image_url" in output else json_part(output))._replace(kind="opaque")]
        if _is_shell(output):
            streams = (base.label(run.get(stream)) for run in output or [] for stream in ("stdout", "stderr"))
            return [Part("json", "\n".join(filter(None, streams)), output)]
        return parts_of(output)

    def saying(self, content: Content, text: str, keep_media: bool) -> Content:
        output = content["output"]
        if _is_shell(output):
            return {"output": [run | {"stdout": "" if i else text, "stderr": ""} for i, run in enumerate(output)]}
        return {"output": base.same_shape(output, text, keep_media, "input_text")}

    def open_reply(self, raw: Json) -> Reply | None:
        if "output" not in raw:
            return None
        finish_reason = (raw.get("incomplete_details") or {}).get("reason") or raw.get("status")
        return Reply(raw["output"], finish_reason, raw.get("usage"))

    def read_usage(self, usage: Json) -> Usage:
        details = usage.get("input_tokens_details")
        # Anthropic has `input_tokens` too, and leaves the cached tokens out of it.
        is_whole = not count(usage, "cache_read_input_tokens", "cache_creation_input_tokens")
        whole = count(usage, "input_tokens") if is_whole else 0
        return Usage(
            whole, count(usage, "output_tokens"), count(details, "cached_tokens"), count(details, "cache_write_tokens")
        )

    def declare(self, tools: Iterable[tuple[str, str, Json]]) -> list[Json]:
        # A tool is strict by default, which would make every argument required.
        return [
            {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}
            for name, description, schema in tools
        ]

    def read_call(self, call: Any) -> ToolCall | None:
        match call:
            case {"type": "function_call"}:
                return ToolCall(call.get("call_id"), call.get("name"), call.get("arguments"))
        return None

    def result(self, call: ToolCall, retrieved: Retrieved) -> Json:
        images = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in retrieved.images]
        output = [{"type": "input_text", "text": retrieved.text}, *images] if images else retrieved.text
        return {"type": "function_call_output", "call_id": call.id, "output": output}


def _is_shell(output: Any) -> bool:
    return isinstance(output, list) and bool(output) and all(isinstance(r, dict) and "stdout" in r for r in output)
