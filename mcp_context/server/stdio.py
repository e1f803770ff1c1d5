"""The stdio transport: one JSON-RPC message on each line."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from typing import Any, BinaryIO

import aiofiles
from mcp.server import Server

from mcp_context.server import wire
from mcp_context.server.connection import Connection

_CHUNK_BYTES = 2**20


async def serve_stdio(server: Server[Any]) -> None:
    """Serve until the input ends or a signal says to stop, and then answer the calls in progress."""
    loop = asyncio.get_running_loop()
    connection = Connection(server)
    with suppress(NotImplementedError):  # Windows
        for stop in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(stop, connection.finish)

    def read() -> None:
        with suppress(RuntimeError), os.fdopen(0, "rb", _CHUNK_BYTES, closefd=False) as stdin:  # the loop may be closed
            try:
                for line in _lines(stdin):
                    loop.call_soon_threadsafe(connection.receive, line)
            finally:
                loop.call_soon_threadsafe(connection.finish)

    # A read cannot be interrupted, and only a daemon thread lets the process end in the middle of one.
    threading.Thread(target=read, name="stdin", daemon=True).start()

    # With a thread of its own, a reply never queues behind slow calls.
    async with aiofiles.open(1, "wb", buffering=0, closefd=False, executor=ThreadPoolExecutor(1)) as stdout:

        async def write(message: bytes) -> None:
            rest = memoryview(message + b"\n")
            while rest:
                rest = rest[await stdout.write(rest) :]

        with redirect_stdout(sys.stderr):
            await connection.serve(write)


def _lines(stream: BinaryIO) -> Iterator[wire.Gatherer]:
    line = wire.Gatherer()
    while chunk := stream.readline(_CHUNK_BYTES):
        if line.size or chunk not in (b"\n", b"\r\n"):
            line.add(chunk.removesuffix(b"\n"))
            if chunk.endswith(b"\n"):
                yield line
                line = wire.Gatherer()
    if line.size:
        yield line
