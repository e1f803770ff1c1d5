"""The two HTTP transports. Each token has its own endpoint, so no session can be reached with another token."""

import asyncio
import secrets
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_context import limits
from mcp_context.server import wire
from mcp_context.server.connection import Connection

_PING_SECONDS = 15


class Streamable:
    """Streamable HTTP with no sessions, so that any replica can take any request.

    Replies are plain JSON, since clients limit the size of a streamed event.
    """

    path = "/mcp"

    def __init__(self, server: Server[Any]) -> None:
        self._manager = StreamableHTTPSessionManager(
            server,
            json_response=True,
            stateless=True,
            max_request_body_size=3 * limits.REQUEST_BYTES,  # ours comes first, and mending can triple a byte
        )
        elsewhere = PlainTextResponse(f"This server speaks streamable HTTP at {self.path}.", 404)
        self.app = Router([Route(self.path, self._answer, methods=["GET", "POST", "DELETE"])], default=elsewhere)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    def finish(self) -> None:
        """Nothing stays open between requests."""

    async def _answer(self, request: Request) -> Response:
        try:
            if int(request.headers.get("content-length", 0)) > limits.REQUEST_BYTES:
                raise wire.too_large()
            body = (await _gather(request)).take()
            response = await self._exchange(request, body)
            # Only a body that the SDK turned down is looked at here, which spares all others a second parse.
            if response.status_code == 400:
                wire.load(body)
                if (mended := wire.mend(body)) != body:
                    response = await self._exchange(request, mended)
        except wire.Refusal as refusal:
            return Response(wire.dump(refusal.reply), refusal.status, media_type="application/json")
        return response

    async def _exchange(self, request: Request, body: bytes) -> Response:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        response: list[Message] = []

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        async def send(message: Message) -> None:
            response.append(message)

        await self._manager.handle_request(request.scope, receive, send)
        start, *rest = response
        content = b"".join(message.get("body", b"") for message in rest)
        return Response(content, start["status"], Headers(raw=start["headers"]))


class Sse:
    """HTTP with server-sent events: replies come on one long GET, which names the URL to POST requests to."""

    path = "/sse"
    _post_path = "/messages"

    def __init__(self, server: Server[Any]) -> None:
        self._server = server
        self._sessions: dict[str, Connection] = {}
        stream = Route(self.path, self._open)
        stream.methods = {"GET"}  # without the HEAD that Starlette adds, which would open a session too
        elsewhere = PlainTextResponse(f"This server speaks SSE: GET {self.path}.", 404)
        self.app = Router([stream, Route(self._post_path, self._post, methods=["POST"])], default=elsewhere)

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def finish(self) -> None:
        for connection in self._sessions.values():
            connection.finish()

    async def _open(self, _: Request) -> ASGIApp:
        return self._stream

    async def _post(self, request: Request) -> Response:
        connection = self._sessions.get(request.query_params.get("session_id", ""))
        if connection is None:
            return PlainTextResponse(f"No such session. Open one with GET {self.path}.", 404)
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            return PlainTextResponse("The Content-Type must be application/json.", 415)
        refusal = connection.receive(await _gather(request))
        # Clients show a failed POST by its status alone, so the reason goes by the stream whenever it has an id.
        if refusal and refusal.reply.id is None:
            return PlainTextResponse(refusal.reply.error.message, refusal.status)
        return Response(status_code=202)

    async def _stream(self, _: Scope, receive: Receive, send: Send) -> None:
        async def emit(event: bytes) -> None:
            await send({"type": "http.response.body", "body": event, "more_body": True})

        async def ping() -> None:
            while True:
                await asyncio.sleep(_PING_SECONDS)
                await emit(b": ping\n\n")

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        session = secrets.token_hex(16)
        connection = self._sessions[session] = Connection(self._server)
        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
        try:
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await emit(f"event: endpoint\ndata: {self._post_path}?session_id={session}\n\n".encode())
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(ping)
                tasks.start_soon(watch)
                await connection.serve(lambda reply: emit(b"event: message\ndata: %b\n\n" % reply))
                tasks.cancel_scope.cancel()
            await send({"type": "http.response.body"})
        finally:
            del self._sessions[session]


async def _gather(request: Request) -> wire.Gatherer:
    body = wire.Gatherer()
    async for chunk in request.stream():
        body.add(chunk)
    return body
