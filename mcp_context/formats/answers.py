"""Reading a provider's raw reply and its usage, whichever provider it is."""

from typing import Any, NamedTuple

from mcp_context import formats, jsontext
from mcp_context.errors import InputError
from mcp_context.formats.exchange import Usage

__all__ = ["Answer", "Usage", "read_answer", "read_usage"]


class Answer(NamedTuple):
    text: str
    finish_reason: str | None
    usage: dict[str, Any] | None
    calls_tools: bool


def read_usage(usage: dict[str, Any]) -> Usage | None:
    """None when it holds no count of input tokens."""
    usage = _last_sampling(usage) or usage
    # A usage need not be in the array's format, and a gateway may mix spellings, so each count is looked for in all.
    spellings = zip(*(each.read_usage(usage) for each in formats.FORMATS.values()), strict=True)
    found = Usage(*(next(filter(None, counts), 0) for counts in spellings))
    return found if found.input else None


def _last_sampling(usage: dict[str, Any]) -> dict[str, Any] | None:
    """Where Claude sampled several times for one reply, its totals are sums, which no one request was as large as."""
    match usage:
        case {"iterations": list(iterations)} | {"raw": {"iterations": list(iterations)}}:  # the AI SDK's `raw`
            for each in reversed(iterations):
                if isinstance(each, dict) and each.get("type") in ("message", "fallback_message"):
                    return each
    return None


def read_answer(raw: dict[str, Any]) -> Answer:
    """Raises InputError for a reply in no known shape."""
    try:
        format, reply = next((each, reply) for each in formats.LAST_FIRST if (reply := each.open_reply(raw)))
        readings = [format.read(jsontext.copied(message)) for message in reply.messages]
    except (StopIteration, InputError, AttributeError, LookupError, TypeError):
        raise InputError(
            "`response` is no reply of a known provider. Pass the reply's whole JSON body, or its text as `summary`."
        ) from None
    text = "\n".join(part.text for reading in readings for part in reading.said if part.kind == "text")
    return Answer(
        _without_inline_reasoning(text),
        reply.finish_reason if isinstance(reply.finish_reason, str) else None,
        reply.usage if reply.usage and isinstance(reply.usage, dict) else None,
        reply.calls_tools or any(reading.calls for reading in readings),
    )


def _without_inline_reasoning(text: str) -> str:
    """A server with no reasoning parser leaves a model's reasoning at the start of the text."""
    return text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text
