"""The HTTP server: it checks who calls, answers for the store's health, and hands the rest to an endpoint."""

import asyncio
import signal
import socket
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from hashlib import sha256
from typing import Any

import uvicorn
from mcp.server import Server
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from mcp_context.config.settings import Settings
from mcp_context.errors import InputError, StoreError
from mcp_context.server import access
from mcp_context.server.connection import GRACE_SECONDS
from mcp_context.server.endpoints import Sse, Streamable
from mcp_context.store.store import Store

_UNAUTHORIZED = PlainTextResponse("Send `Authorization: Bearer <token>`.", 401, {"WWW-Authenticate": "Bearer"})
_HEALTH_SECONDS = 3
_KEEP_ALIVE_SECONDS = 120
"""Longer than clients and proxies keep an idle connection, so that none is closed just as it is used again."""


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
    return listener


async def serve_web(
    settings: Settings, listener: socket.socket, servers: Mapping[str | None, Server[Any]], store: Store
) -> None:
    """Serve each token's server until a signal says to stop, and then answer the calls in progress."""
    kind = Sse if settings.transport == "sse" else Streamable
    endpoints = {token: kind(server) for token, server in servers.items()}
    config = uvicorn.Config(
        _Gate(access.Sites(settings), endpoints, store),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )

    class Web(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            for endpoint in endpoints.values():
                endpoint.finish()
            await super().shutdown(sockets)

    web = Web(config)
    # Uvicorn ends by raising the signal again, which by default would kill the process before the store is closed.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(web, "should_exit", True))

    async with AsyncExitStack() as stack:
        for endpoint in endpoints.values():
            await stack.enter_async_context(endpoint.running())
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        print(f"Serving on http://{host}:{listener.getsockname()[1]}{kind.path}", file=sys.stderr)
        await web.serve([listener])


class _Gate:
    def __init__(self, sites: access.Sites, endpoints: Mapping[str | None, Sse | Streamable], store: Store) -> None:
        self._sites = sites
        self._open = endpoints.get(None)
        # By digest, so that the time of a look-up says nothing about a token.
        self._endpoints = {sha256(token.encode()).digest(): endpoints[token] for token in endpoints if token}
        self._store = store
        self._ping: asyncio.Future[bool] | None = None
        self._pinger = ThreadPoolExecutor(1, "health")
        self._routes = Router([Route("/health", self._health)], default=self._for_token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["path"].rstrip("/") or "/"  # Starlette would redirect, which not all clients follow
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            await (self._sites.refusal(request) or self._routes)(scope, receive, send)

    async def _for_token(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._open or self._endpoints.get(sha256(access.bearer(Request(scope)).encode()).digest())
        await (endpoint.app if endpoint else _UNAUTHORIZED)(scope, receive, send)

    async def _health(self, request: Request) -> Response:
        # Anyone may ask, so all who ask at once share one ping, on a thread that no call can take.
        if self._ping is None or self._ping.done():
            self._ping = asyncio.get_running_loop().run_in_executor(self._pinger, self._store_is_up)
        done, _ = await asyncio.wait([self._ping], timeout=_HEALTH_SECONDS)
        if done and done.pop().result():
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "store unavailable"}, 503)

    def _store_is_up(self) -> bool:
        try:
            self._store.ping()
        except StoreError:
            return False
        return True
