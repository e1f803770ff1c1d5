"""The arguments of an SDK's call: what they say of the request, and how they differ for a summary."""

from collections.abc import Mapping
from typing import Any

from mcp_context.client.plain import countable
from mcp_context.client.request import asks_for_compaction, fields_of, forces_a_call, leaves_room_to_think
from mcp_context.formats import FORMATS

Arguments = dict[str, Any]

_NESTED = ("config", "generation_config", "inferenceConfig")
"""Where Gemini, its Interactions and Bedrock keep what others take at the top."""
_LIMITS = ("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "max_tokens", "maxTokens")
_SYSTEM_KEYS = tuple(dict.fromkeys(key for each in FORMATS.values() for key in each.system_keys))
_TOOLS_KEYS = tuple(dict.fromkeys(each.tools_key for each in FORMATS.values()))
# A summary is free text, read in one piece. All else stays, because the cache and Claude's thinking depend on it.
_NOT_FOR_A_SUMMARY = (
    *("stream", "stream_options", "background", "n", "candidate_count", "stop", "stop_sequences", "stopSequences"),
    *("response_format", "text_format", "output_format"),
    *("response_mime_type", "response_schema", "response_json_schema"),
)
_ANSWER_FORMATS = {"text": "format", "output_config": "format", "outputConfig": "textFormat"}


def options_in(given: Arguments) -> dict[str, Any]:
    """Those of `fit_context`."""
    flat = {name: value for key in _NESTED for name, value in fields_of(given.get(key)).items()} | given
    model = given.get("model") or given.get("modelId")
    system, tools = (next((flat[key] for key in keys if flat.get(key)), None) for keys in (_SYSTEM_KEYS, _TOOLS_KEYS))
    extra = fields_of(given.get("extra_body")) | fields_of(given.get("additionalModelRequestFields"))
    return {
        "model": model if isinstance(model, str) else None,
        "max_output_tokens": next((flat[name] for name in _LIMITS if isinstance(flat.get(name), int)), None),
        "system": countable(system),
        # An iterator of tools would be used up by counting it.
        "tools": countable(tools if isinstance(tools, list | tuple) else fields_of(tools).get("tools")),
        "provider_compacts": asks_for_compaction((extra | given).get("context_management")),
    }


def for_a_summary(given: Arguments, max_tokens: int, thinking: Any = None) -> Arguments:
    arguments = {name: value for name, value in given.items() if name not in _NOT_FOR_A_SUMMARY}
    thinking = thinking or given.get("thinking") or fields_of(given.get("additionalModelRequestFields")).get("thinking")
    for name, answer_format in _ANSWER_FORMATS.items():
        if isinstance(given.get(name), Mapping):
            arguments[name] = _without(given[name], answer_format)
    for name in _NESTED:
        # A function of the host's own may have a `config` that is not Gemini's.
        if (name != "config" or "contents" in given) and (nested := fields_of(given.get(name))):
            arguments[name] = for_a_summary(nested, max_tokens, thinking)
    if forces_a_call(given.get("tool_choice")):
        del arguments["tool_choice"]
    if fields_of(fields_of(given.get("tool_config")).get("function_calling_config")).get("mode") in ("ANY", "any"):
        del arguments["tool_config"]
    if fields_of(fields_of(given.get("toolConfig")).get("toolChoice")).keys() & {"any", "tool"}:
        arguments["toolConfig"] = _without(given["toolConfig"], "toolChoice")
    if leaves_room_to_think(max_tokens, thinking):
        arguments |= {name: max_tokens for name in _LIMITS if isinstance(given.get(name), int)}
    elif given.get("stream"):  # Anthropic's SDK takes a high limit only for a stream
        arguments["stream"] = True
    return arguments


def _without(options: Mapping[str, Any], name: str) -> Arguments:
    return {key: value for key, value in options.items() if key != name}
