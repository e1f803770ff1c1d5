"""OpenAI Responses. An item of an unknown type stays whole, since later requests may depend on it."""

from collections.abc import Iterable
from typing import Any

from mcp_context import jsontext
from mcp_context.formats import base, blank_image, models
from mcp_context.formats.base import Call, Content, Format, Message, Reading, Slot
from mcp_context.formats.exchange import Json, Reply, Retrieved, ToolCall, Usage, count
from mcp_context.formats.parts import Part, json_part, media_part, parts_of, text_of

# The calls that the host answers; the provider runs all others itself.
_CALLS = {"function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"}
_OUTPUTS = {f"{call}_output" for call in _CALLS}
_STATE = {
    *("additional_tools", "configuration_update", "reasoning_deadline", "compaction"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "tool_search_call", "tool_search_output"),
}
# These tell only of what happened, so a summary can take their place.
_EVENTS = {
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"),
    *("program", "program_output", "clock_call", "clock_call_output", "current_time_reminder"),
    *("video_metadata_call", "video_metadata_call_output", "video_read_call", "video_read_call_output"),
    *("item_reference", "compaction_trigger"),
}
ITEM_TYPES = frozenset({"message", "reasoning", *_CALLS, *_OUTPUTS, *_STATE, *_EVENTS})


class Responses(Format):
    name = "responses"
    block_types = frozenset({"input_text", "output_text", "input_image"})
    array_key = "input"
    takes_bare_prompt = True
    system_keys = ("instructions",)
    marker_keys = ("prompt_cache_breakpoint",)
    argument_keys = ("arguments", "input", "action", "actions", "operation")

    def owns(self, message: Message) -> bool:
        kind = message.get("type")
        if "role" in message:
            return kind == "additional_tools"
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
            tool = message.get("name") or kind[:-5]
            reading.calls.append(Call.of(message.get("call_id"), tool, arguments, caller=message.get("caller")))
        elif kind in _OUTPUTS:
            reading = Reading("tool")
            call_id = base.label(message.get("call_id", message.get("id") if kind.startswith("local") else None))
            # The call may be on the server only, so its own `caller` cannot be relied on.
            typed = base.is_program(message.get("caller"))
            reading.slots.append(Slot((), base.picked(message, "output"), call_id, typed=typed))
        elif kind == "reasoning":
            reading = Reading("model")
            reading.reasoning.append(text_of(parts_of(message.get("summary")) + parts_of(message.get("content"))))
        else:
            reading = Reading("model" if kind.endswith("_call") else "other")
            reading.said += _parts_of_item(message)
            if kind == "mcp_call" and "output" in message:
                call = Call.of(message.get("id"), message.get("name"), base.decoded(message.get("arguments")))
                failed = bool(message.get("error"))
                reading.slots.append(Slot.of_own_call((), base.picked(message, "output"), call, failed))
            # An approval without the call that it allowed would have the call made again.
            reading.holds_state = kind not in _EVENTS or bool(message.get("approval_request_id"))
        return reading

    def needs_its_reasoning(self, message: Message) -> bool:
        return "id" in message  # by which the server knows what it was emitted with

    def drops_reasoning_after_edit(self, model: str | None) -> bool:
        return models.drops_stale_reasoning(model)

    def parts(self, content: Content) -> list[Part]:
        output = content.get("output")
        if isinstance(output, dict):
            if not _is_screenshot(output):
                return [json_part(output)._replace(kind="opaque")]
            text = blank_image.text_in(output.get("image_url"))
            return [media_part(output) if text is None else Part("text", text)]
        if _is_shell(output):
            streams = (base.label(run.get(stream)) for run in output or [] for stream in ("stdout", "stderr"))
            return [Part("json", "\n".join(filter(None, streams)), output)]
        return parts_of(output)

    def saying(self, content: Content, text: str, keep_media: bool) -> Content:
        output = content.get("output")
        if isinstance(output, dict) and _is_screenshot(output):
            # A computer call must be answered with an image.
            blank = {key: value for key, value in output.items() if key != "file_id"}
            return content if keep_media else {"output": blank | {"image_url": blank_image.url_saying(text)}}
        if _is_shell(output):
            runs = enumerate(content["output"])
            return {"output": [run | {"stdout": "" if index else text, "stderr": ""} for index, run in runs]}
        return {"output": base.same_shape(output, text, keep_media, "input_text")}

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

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
            case {"type": "function_call"} if not is_interactions_call(call):
                return ToolCall(call.get("call_id"), call.get("name"), call.get("arguments"))
        return None

    def result(self, call: ToolCall, retrieved: Retrieved) -> Json:
        images = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in retrieved.images]
        output = [{"type": "input_text", "text": retrieved.text}, *images] if images else retrieved.text
        return {"type": "function_call_output", "call_id": call.id, "output": output}


def is_interactions_call(item: Message) -> bool:
    """Gemini's Interactions have a `function_call` too, but with an object for its arguments, and only an `id`."""
    return item.get("type") == "function_call" and isinstance(item.get("arguments"), dict) and "call_id" not in item


def _parts_of_item(item: Message) -> list[Part]:
    """Encrypted state, generated images and a video's frames are not text."""
    media: list[Part] = []
    not_text = ["encrypted_content"]
    match item:
        case {"type": "image_generation_call", "result": str(data)}:
            media = [Part("media", "", item, f"image/{item.get('output_format') or 'png'}", data)]
            not_text.append("result")
        case {"type": "video_read_call_output", "output": dict(video)}:
            pieces = [video.get("audio"), *base.objects(video.get("frames") or [], "output.frames")]
            media = [media_part(piece) for piece in pieces if isinstance(piece, dict)]
            not_text.append("output")
        case {"type": "mcp_call"}:
            not_text.append("output")  # a result
    plain = {key: value for key, value in item.items() if key not in not_text}
    return [Part("opaque", jsontext.readable(plain), plain), *media]


def _is_screenshot(output: Json) -> bool:
    return "image_url" in output or output.get("type") == "computer_screenshot"


def _is_shell(output: Any) -> bool:
    return isinstance(output, list) and bool(output) and all(isinstance(r, dict) and "stdout" in r for r in output)
