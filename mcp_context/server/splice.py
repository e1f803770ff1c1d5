"""Takes a reply's structured content around the SDK's HTTP writer, which would copy a whole array three times."""

from pydantic_core import to_json
from starlette.requests import Request
from starlette.types import Message

from mcp_context.server.tool import Result

_SLOT = "mcp_context.structured_content"
_KEY = b'"structuredContent":'


def offer(request: Request) -> None:
    request.scope[_SLOT] = None


def set_aside(request: Request | None, result: Result) -> Result:
    """The result with empty structured content, if the request's endpoint has offered to put it back."""
    if request is None or _SLOT not in request.scope or "structuredContent" not in result:
        return result
    request.scope[_SLOT] = to_json(result["structuredContent"])
    return result | {"structuredContent": {}}


def put_back(request: Request, response: list[Message]) -> None:
    if (content := request.scope.pop(_SLOT)) is not None:
        start, end = response
        # Inside a string these quotes would be escaped, so only the real key matches.
        end["body"] = end["body"].replace(_KEY + b"{}", _KEY + content, 1)
        start["headers"] = [*(dict(start["headers"]) | {b"content-length": b"%d" % len(end["body"])}).items()]
