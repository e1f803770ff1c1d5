"""One client's two-way connection, as stdio and SSE have it.

The SDK's own transports for these cannot answer a request that is past a limit, and drop the calls in progress when
the input ends.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.shared.message import ServerMessageMetadata, SessionMessage

from mcp_context.server import wire

GRACE_SECONDS = 30
"""How long a shutdown waits for the calls in progress."""


class Connection:
    def __init__(self, server: Server[Any]) -> None:
        self._server = server
        self._to_server, self._requests = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
        self._to_client, self._replies = anyio.create_memory_object_stream[SessionMessage](math.inf)
        self._unanswered: set[types.RequestId | None] = set()
        self._finishing = False
        self._serving = anyio.CancelScope()

    def receive(self, request: wire.Gatherer) -> wire.Refusal | None:
        """Pass a request to the server, or answer it with the refusal that is returned."""
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            try:
                message = wire.parse(request.take())
            except wire.Refusal as refusal:
                self._to_client.send_nowait(SessionMessage(refusal.reply))
                return refusal
            metadata = None
            if isinstance(message, types.JSONRPCRequest):
                self._unanswered.add(message.id)
                metadata = ServerMessageMetadata(on_request_unanswered=partial(self._settle, message.id))
            self._to_server.send_nowait(SessionMessage(message, metadata))
        return None

    def finish(self) -> None:
        """Make `serve` return once the requests received so far have their answers."""
        if not self._finishing:
            self._finishing = True
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self._serving.cancel)
        if not self._unanswered:
            self._to_server.close()

    async def serve(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        options = self._server.create_initialization_options()
        with self._serving, self._to_server, self._replies:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._server.run, self._requests, self._to_client, options)
                async for reply in self._replies:
                    try:
                        await write(wire.dump(reply.message))
                    except OSError:  # the client has gone
                        self._serving.cancel()
                    if isinstance(reply.message, types.JSONRPCResponse | types.JSONRPCError):
                        await self._settle(reply.message.id)

    async def _settle(self, request_id: types.RequestId | None) -> None:
        self._unanswered.discard(request_id)
        if self._finishing:
            self.finish()
