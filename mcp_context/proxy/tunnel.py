"""WebSockets, which pass as bytes and are never read."""

import asyncio
from contextlib import suppress
from typing import Any

import httpx2
from starlette.datastructures import Headers

from mcp_context.proxy.access import Door, Refused
from mcp_context.proxy.upstream import RawHeaders, Upstream, end_to_end

_UPGRADE = [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]
_CLOSE = [(b"connection", b"close")]
_CHUNK_BYTES = 2**16


class Tunnel(asyncio.StreamReaderProtocol):
    """Uvicorn hands over the connection when a request asks for an upgrade, and then that request's head."""

    def __init__(self, door: Door, upstream: Upstream, **_from_uvicorn: Any) -> None:
        self._door, self._upstream = door, upstream
        super().__init__(asyncio.StreamReader(), self._serve)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, httpx2.HTTPError, asyncio.CancelledError):
                await self._connect(await reader.readuntil(b"\r\n\r\n"), reader, writer)
        except Refused as refusal:
            writer.write(_head(refusal.status, _CLOSE) + str(refusal).encode())
        finally:
            writer.close()

    async def _connect(self, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        first, *lines = head.strip().split(b"\r\n")
        raw_path, _, query = first.split()[1].partition(b"?")
        headers = end_to_end((name, value.strip()) for name, _, value in (line.partition(b":") for line in lines))
        path = self._door.admit(raw_path, Headers(raw=headers), writer.get_extra_info("peername")[1])
        if path.rstrip("/").endswith("/responses"):
            # Over a WebSocket, Codex sends only what is new. On this status it at once sends whole arrays over HTTP.
            raise Refused(426, "send requests to the model over HTTP.")
        reply = await self._upstream.send("GET", path, query, headers + _UPGRADE, b"")
        try:
            if reply.status_code == 101:
                writer.write(_head(101, end_to_end(reply.headers.raw) + _UPGRADE))
                await _join(reader, writer, reply.extensions["network_stream"])
            else:
                writer.write(_head(reply.status_code, end_to_end(reply.headers.raw) + _CLOSE))
                async for chunk in reply.aiter_raw():
                    writer.write(chunk)
                    await writer.drain()
        finally:
            await reply.aclose()


async def _join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, upstream: Any) -> None:
    """Copy both ways, until either side ends or fails."""

    async def outward() -> None:
        while chunk := await reader.read(_CHUNK_BYTES):
            await upstream.write(chunk)

    async def inward() -> None:
        while chunk := await upstream.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()

    both = [asyncio.create_task(outward()), asyncio.create_task(inward())]
    try:
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in both:
            task.cancel()
        await asyncio.gather(*both, return_exceptions=True)


def _head(status: int, headers: RawHeaders) -> bytes:
    first = f"HTTP/1.1 {status} {httpx2.codes.get_reason_phrase(status)}".encode()
    return b"\r\n".join([first, *(b": ".join(header) for header in headers), b"", b""])
