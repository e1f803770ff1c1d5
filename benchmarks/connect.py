"""Our server and the plain one, each in a process of its own, reached through the SDK's client."""

import asyncio
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.stress.servers import free_port

PLAIN = [str(Path(__file__).with_name("plain_server.py"))]


def serve(store):
    return ["-m", "mcp_context", "serve", "--store", str(store)]


@asynccontextmanager
async def connected(transport, arguments):
    if transport == "stdio":
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            yield client
        return
    port = free_port()
    more = [str(port)] if arguments is PLAIN else ["--transport", "http", "--no-auth", "--port", str(port)]
    with subprocess.Popen([sys.executable, *arguments, *more], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _listens(port):
                await asyncio.sleep(0.05)
            async with Client(f"http://127.0.0.1:{port}/mcp") as client:
                yield client
        finally:
            process.terminate()


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.content[0].text)
    return result.structured_content or "".join(part.text for part in result.content)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
