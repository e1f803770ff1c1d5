"""A request to a model: which API it is for, where its array is, and the same request with another array."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from mcp_context import jsontext
from mcp_context.formats import FORMATS
from mcp_context.formats.base import Format, Message
from mcp_context.hosts.traffic import Purpose, Seen, Sender, sender_of
from mcp_context.proxy import codings, offers


class Api(NamedTuple):
    format: Format
    purpose: Purpose | None = None
    """Where the path alone tells."""


_APIS = {
    "/messages": Api(FORMATS["anthropic"]),
    "/messages/count_tokens": Api(FORMATS["anthropic"], "side"),
    "/chat/completions": Api(FORMATS["openai"]),
    "/responses": Api(FORMATS["responses"]),
    "/responses/compact": Api(FORMATS["responses"], "compaction"),
    "/responses/input_tokens": Api(FORMATS["responses"], "side"),
    ":generateContent": Api(FORMATS["gemini"]),
    ":streamGenerateContent": Api(FORMATS["gemini"]),
    ":countTokens": Api(FORMATS["gemini"], "side"),
}
"""By how their paths end."""
_ENVELOPES = ("request", "generateContentRequest")
_HISTORY_AT_THE_PROVIDER = ("previous_response_id", "conversation", "cachedContent", "cached_content")
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):")


def api_at(path: str) -> Api | None:
    return next((api for ending, api in _APIS.items() if path.rstrip("/").endswith(ending)), None)


@dataclass
class Call:
    format: Format
    model: str | None
    sender: Sender
    has_tools: bool
    can_read_back: bool
    size: int
    """In bytes, once decoded."""
    fields: dict[str, Any]
    """The object that holds the array."""
    _body: dict[str, Any]
    _raw: bytes
    _coding: codings.Coding

    @property
    def messages(self) -> list[Message]:
        messages: list[Message] = self.fields[self.format.array_key]
        return messages

    @property
    def system(self) -> Any:
        return _system_in(self.fields, self.format)

    @property
    def provider_compacts(self) -> bool:
        """Whether the provider is asked to keep the conversation inside its window."""
        management = self.fields.get("context_management")
        asks = any(text.startswith("compact") for text in jsontext.strings_in(management))
        return asks or self.fields.get("truncation") == "auto"

    def body_with(self, messages: list[Message]) -> bytes:
        """The host's very bytes, unless the array differs."""
        if messages == self.messages:
            return self._raw
        fields = self.fields | {self.format.array_key: messages}
        envelope = _envelope_of(self._body)
        body = self._body | {envelope: fields} if envelope else fields
        return self._coding.encode(_written(body))


def read_call(api: Api, path: str, headers: Mapping[str, str], raw: bytes) -> Call | None:
    """None for a request that holds no whole history. Whether it is valid is for the provider to say."""
    if not (coding := codings.named(headers.get("content-encoding"))):
        return None
    try:
        decoded = coding.new_decoder()(raw)
        body = _parsed(decoded)
    except (ValueError, RecursionError, *codings.ERRORS):
        return None
    if not isinstance(body, dict):
        return None
    fields = body[envelope] if (envelope := _envelope_of(body)) else body
    messages = fields.get(api.format.array_key)
    if not (messages and isinstance(messages, list) and all(isinstance(each, dict) for each in messages)):
        return None
    if any(map(fields.get, _HISTORY_AT_THE_PROVIDER)):
        return None

    tools = offers.declared(fields.get(api.format.tools_key), messages)
    sender = sender_of(Seen(headers, fields, has_tools=bool(tools)))
    model = found[1] if (found := _MODEL_IN_PATH.search(path)) else body.get("model")
    return Call(
        api.format,
        model if isinstance(model, str) else None,
        sender._replace(purpose=api.purpose or sender.purpose),
        bool(tools),
        offers.offers_reading(tools, _system_in(fields, api.format), messages),
        len(decoded),
        fields,
        body,
        raw,
        coding,
    )


def _parsed(data: bytes) -> Any:
    """Pydantic's JSON is two to four times as fast, but refuses the lone surrogates that JavaScript hosts produce."""
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        return json.loads(data)


def _written(body: dict[str, Any]) -> bytes:
    try:
        return to_json(body)
    except ValueError:
        return jsontext.compact(body).encode(errors="backslashreplace")


def _envelope_of(body: dict[str, Any]) -> str | None:
    return next((key for key in _ENVELOPES if isinstance(body.get(key), dict) and "contents" in body[key]), None)


def _system_in(fields: dict[str, Any], format: Format) -> Any:
    return next(filter(None, map(fields.get, format.system_keys)), None)
