"""The host's side of the loop: how to call its model, and how to read what comes back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp_context.api.options import ProviderError
from mcp_context.client.memory import Sent
from mcp_context.client.plain import Messages, countable, listed, plain
from mcp_context.errors import InputError
from mcp_context.formats import ARRAY_KEYS, FORMATS, first_of

_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
# A summary is free text, read in one piece. All else stays, because the cache and Claude's thinking depend on it.
_NOT_FOR_A_SUMMARY = (
    *("stream", "stream_options", "n", "candidate_count", "stop", "stop_sequences"),
    *(
        "response_format",
        "text_format",
        "output_format",
        "response_mime_type",
        "response_schema",
        "response_json_schema",
    ),
)
_FORMAT_HOLDERS = ("text", "output_config")
_SYSTEM_KEYS = tuple(dict.fromkeys(key for each in FORMATS.values() for key in each.system_keys))
_TOOLS_KEYS = tuple(dict.fromkeys(each.tools_key for each in FORMATS.values()))


def raw_reply(response: Any) -> dict[str, Any] | None:
    """None for what holds no whole reply, such as a stream."""
    return plain(response) if isinstance(response, Mapping) or hasattr(response, "model_dump") else None


@dataclass
class Request:
    """One request to a model. Both functions may be async."""

    messages: list[Any]
    """JSON, or an SDK's objects. They are never changed, and read again only where they have changed."""
    send: Callable[[Messages], Any]
    summarize: Callable[[Messages, int], Any]
    """Also takes the most tokens to write."""
    raw: Callable[[Any], dict[str, Any] | None] = raw_reply
    """What either function returned, in a provider's shape."""
    options: dict[str, Any] = field(default_factory=dict)
    """What the request itself says of the options of `fit_context`."""
    sent: Sent | None = None
    """Set by the turn."""


def request_to(function: Callable[..., Any], messages: Iterable[Any] | None, given: dict[str, Any]) -> Request:
    """The request `function(messages, **given)`, or `function(**given)` where the array is one of `given`."""
    key = next((name for name in ARRAY_KEYS if name in given), None) if messages is None else None
    if messages is None and key is None:
        raise InputError("Pass the array after the function, or as `messages=`, `input=` or `contents=`.")
    array: Any = given[key] if key else messages
    possible = ARRAY_KEYS[key] if key else frozenset()
    if isinstance(array, str) and possible and first_of(possible).takes_bare_prompt:
        array = [first_of(possible).user(array)]

    def invoke(fitted: Messages, arguments: dict[str, Any]) -> Any:
        return function(**arguments | {key: fitted}) if key else function(fitted, **arguments)

    model, limits = given.get("model"), _fields(given.get("config")) | given
    return Request(
        listed(array),
        send=lambda fitted: invoke(fitted, given),
        summarize=lambda fitted, max_tokens: invoke(fitted, _for_a_summary(given, max_tokens)),
        options={
            "format": first_of(possible).name if len(possible) == 1 else None,
            "model": model if isinstance(model, str) else None,
            "max_output_tokens": next((limits[name] for name in _LIMITS if isinstance(limits.get(name), int)), None),
            **beside_the_array(limits),
        },
    )


def beside_the_array(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `fit_context` for what else a request holds."""
    # An iterator of tools would be used up by counting it.
    system, tools = (next((given[key] for key in keys if given.get(key)), None) for keys in (_SYSTEM_KEYS, _TOOLS_KEYS))
    management = given.get("context_management") or _fields(given.get("extra_body")).get("context_management")
    return {
        "system": countable(system),
        "tools": countable(tools if isinstance(tools, list | tuple) else _fields(tools).get("tools")),
        "provider_compacts": asks_for_compaction(management),
    }


def asks_for_compaction(context_management: Any) -> bool:
    """Anthropic lists its strategies under `edits`, and OpenAI bare. Some of them only clear old results."""
    edits = _fields(context_management).get("edits") or context_management
    return isinstance(edits, list | tuple) and any(str(_fields(e).get("type")).startswith("compact") for e in edits)


def _for_a_summary(given: dict[str, Any], max_tokens: int) -> dict[str, Any]:
    arguments = {name: value for name, value in given.items() if name not in _NOT_FOR_A_SUMMARY}
    for name in _FORMAT_HOLDERS:
        if isinstance(given.get(name), Mapping):
            arguments[name] = {key: value for key, value in given[name].items() if key != "format"}
    if "contents" in given and (config := _fields(given.get("config"))):  # Gemini's SDK has its options there
        arguments["config"] = _for_a_summary(config, max_tokens)
    if forces_a_call(given.get("tool_choice")):
        del arguments["tool_choice"]
    if _fields(_fields(given.get("tool_config")).get("function_calling_config")).get("mode") in ("ANY", "any"):
        del arguments["tool_config"]
    if leaves_room_to_think(max_tokens, given.get("thinking")):
        arguments |= {name: max_tokens for name in _LIMITS if isinstance(given.get(name), int)}
    return arguments


def _fields(options: Any) -> dict[str, Any]:
    """What is set in a dict or a Pydantic model. The values stay as they are, since a tool may be a function."""
    if isinstance(options, Mapping):
        return dict(options)
    return {name: getattr(options, name) for name in getattr(options, "model_fields_set", ())}


def forces_a_call(tool_choice: Any) -> bool:
    kind = tool_choice.get("type") if isinstance(tool_choice, Mapping) else tool_choice
    return bool(kind) and kind not in ("auto", "none")


def leaves_room_to_think(max_tokens: int, thinking: Any) -> bool:
    """Anthropic refuses a `max_tokens` that is not above the thinking budget."""
    return not isinstance(thinking, Mapping) or max_tokens > (thinking.get("budget_tokens") or 0)


def provider_error(error: Exception) -> ProviderError:
    """The status and body in an exception of an SDK, a framework, httpx or requests."""
    response = getattr(error, "response", None)
    statuses = [
        getattr(holder, name, None) for holder in (error, response) for name in ("status_code", "status", "code")
    ]
    try:
        body = getattr(error, "body", None) or getattr(response, "text", "")
    except Exception:  # a streamed body that was never read
        body = ""
    return {"status": next((s for s in statuses if type(s) is int), None), "body": f"{error}\n{body}"[:20_000]}
