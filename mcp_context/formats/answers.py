"""Reading a provider's raw reply and its usage, whichever provider it is."""

from typing import Any, NamedTuple

from mcp_context import formats, jsontext
from mcp_context.errors import InputError

# Each group is one provider's input count; Anthropic and Bedrock leave cached tokens out of the first field.
_INPUT = (
    ("prompt_tokens",),
    ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
    ("inputTokens", "cacheWriteInputTokens", "cacheReadInputTokens"),
    ("promptTokenCount",),
    ("prompt_token_count",),
    ("promptTokens",),
    ("prompt_eval_count",),
)
_OUTPUT = (
    ("completion_tokens",),
    ("output_tokens",),
    ("outputTokens",),
    ("candidatesTokenCount", "thoughtsTokenCount"),
    ("candidates_token_count", "thoughts_token_count"),
    ("completionTokens",),
    ("eval_count",),
)


class Usage(NamedTuple):
    input: int
    output: int


class Answer(NamedTuple):
    text: str
    finish_reason: str | None
    usage: dict[str, Any] | None
    calls_tools: bool


def read_usage(usage: dict[str, Any]) -> Usage | None:
    """None when it holds no count of input tokens."""

    def total(groups: tuple[tuple[str, ...], ...]) -> int:
        sums = (sum(count for name in group if isinstance(count := usage.get(name), int)) for group in groups)
        return next((count for count in sums if 0 < count < 10**12), 0)

    # Version 5 of the AI SDK counts Claude's cached tokens apart, and other providers' within the input.
    given, cached = total(_INPUT), total((("cachedInputTokens",),))
    return Usage(given + cached * (cached > given), total(_OUTPUT)) if given else None


def read_answer(raw: dict[str, Any]) -> Answer:
    """Raises InputError for a reply in no known shape."""
    try:
        name, messages, finish = _opened(raw)
        readings = [formats.FORMATS[name].read(jsontext.copied(message)) for message in messages]
    except (InputError, AttributeError, LookupError, TypeError):
        raise InputError(
            "`response` is no reply of a known provider. Pass the reply's whole JSON body, or its text as `summary`."
        ) from None
    text = "\n".join(part.text for reading in readings for part in reading.said if part.kind == "text")
    usage = raw.get("usage") or raw.get("usageMetadata") or raw.get("usage_metadata")
    return Answer(
        _without_inline_reasoning(text),
        finish if isinstance(finish, str) else None,
        usage if isinstance(usage, dict) else None,
        any(reading.calls for reading in readings) or bool(raw.get("toolCalls")),
    )


def _opened(raw: dict[str, Any]) -> tuple[str, list[dict[str, Any]], Any]:
    model = {"role": "assistant"}
    if "choices" in raw:
        choice = (raw["choices"] or [{}])[0]
        return "openai", [model | (choice.get("message") or {})], choice.get("finish_reason")
    if "candidates" in raw or "promptFeedback" in raw:
        candidate = (raw.get("candidates") or [{}])[0]
        parts = (candidate.get("content") or {}).get("parts") or []
        return "gemini", [model | {"parts": parts}], candidate.get("finishReason") or candidate.get("finish_reason")
    if "finishReason" in raw:
        return "ai-sdk", [model | {"content": raw.get("content") or raw.get("text")}], raw["finishReason"]
    if "output" in raw:
        return "responses", raw["output"], (raw.get("incomplete_details") or {}).get("reason") or raw.get("status")
    return "anthropic", [model | {"content": raw["content"]}], raw.get("stop_reason")


def _without_inline_reasoning(text: str) -> str:
    """A server with no reasoning parser leaves a model's reasoning at the start of the text."""
    return text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text
