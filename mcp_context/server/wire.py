"""Bytes to JSON-RPC messages and back, under the same limits on every transport."""

import json
import re

from mcp import types
from pydantic import ValidationError
from pydantic_core import from_json

from mcp_context import limits

_EDGE_BYTES = 1024
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[ !#-\[\]-~]*")'
_SMALL_MEMBER = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_ID_BEFORE_PARAMS = re.compile(rb"\s*\{(?:%b,)*\s*%b\s*[,}]" % (_SMALL_MEMBER, _ID))
_ID_AFTER_PARAMS = re.compile(rb",\s*%b\s*(?:,%b)*\}\s*\Z" % (_ID, _SMALL_MEMBER))

_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
)


class Refusal(Exception):
    """A request that cannot be read. Its id, if there is one at either end, lets the client match the reply."""

    def __init__(self, code: int, reason: str, request: bytes, status: int = 400) -> None:
        found = _ID_BEFORE_PARAMS.match(request[:_EDGE_BYTES]) or _ID_AFTER_PARAMS.search(request[-_EDGE_BYTES:])
        request_id = None if found is None else found[1][1:-1].decode() if found[1][:1] == b'"' else int(found[1])
        self.reply = types.JSONRPCError(jsonrpc="2.0", id=request_id, error=types.ErrorData(code=code, message=reason))
        self.status = status


def too_large(ends: bytes = b"") -> Refusal:
    reason = (
        f"The request is over the limit of {limits.REQUEST_BYTES // 2**20} MiB. "
        "Truncate large results as they arrive, or send only the new messages with a `cursor`."
    )
    return Refusal(types.INVALID_REQUEST, reason, ends, status=413)


class Gatherer:
    """Collects one request. Past the limit it keeps only the two ends, to find the id."""

    def __init__(self) -> None:
        self.size = 0
        self._chunks: list[bytes] = []

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._chunks.append(chunk)
        if self.size > limits.REQUEST_BYTES:
            head = b"".join(piece[:_EDGE_BYTES] for piece in self._chunks[:_EDGE_BYTES])
            tail = b"".join(piece[-_EDGE_BYTES:] for piece in self._chunks[-_EDGE_BYTES:])
            self._chunks = [head[:_EDGE_BYTES], tail[-_EDGE_BYTES:]]

    def take(self) -> bytes:
        """Raises `Refusal` if the request is too large."""
        request, self._chunks = b"".join(self._chunks), []
        if self.size > limits.REQUEST_BYTES:
            raise too_large(request)
        return request


def mend(raw: bytes) -> bytes:
    """Put U+FFFD for what is not Unicode, such as the half emoji that JavaScript leaves when it cuts a string."""
    valid = raw.decode("utf-8-sig", errors="replace").encode()
    # An escaped backslash starts no escape. It is hidden meanwhile as a byte that UTF-8 never has.
    return _LONE_SURROGATE.sub(rb"\\ufffd", valid.replace(b"\\\\", b"\xff")).replace(b"\xff", b"\\\\")


def load(raw: bytes) -> object:
    """Raises `Refusal` if this is not JSON within the limits, even when mended."""
    try:
        return from_json(raw)
    except ValueError:
        raw = mend(raw)
    try:
        return from_json(raw)
    except ValueError as error:
        if "recursion limit" in str(error):
            reason = f"The request is nested deeper than the limit of {limits.NESTING} levels."
            raise Refusal(types.INVALID_REQUEST, reason, raw) from None
        raise Refusal(types.PARSE_ERROR, f"The request is not JSON: {error}.", raw) from None


def parse(raw: bytes) -> types.JSONRPCMessage:
    """Raises `Refusal` if this is not one JSON-RPC message."""
    value = load(raw)
    try:
        match value:
            case {"id": _, "method": str(method)} if not method.startswith("notifications/"):
                # The union would take a request with a bad id for a notification, which gets no answer.
                return types.JSONRPCRequest.model_validate(value, by_name=False)
        return types.jsonrpc_message_adapter.validate_python(value, by_name=False)
    except ValidationError:
        raise Refusal(types.INVALID_REQUEST, "The request is not a single JSON-RPC 2.0 message.", raw) from None


def dump(message: types.JSONRPCMessage) -> bytes:
    try:
        return message.model_dump_json(by_alias=True, exclude_unset=True).encode()
    except ValueError:  # the Python API can store a lone surrogate
        return mend(json.dumps(message.model_dump(by_alias=True, exclude_unset=True)).encode())
