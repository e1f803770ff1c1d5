"""Loading all that the first request would otherwise wait for: the vocabulary, the prices, and lazy imports."""

import asyncio
import gc
import json

import httpx2

from mcp_context.engine import Engine
from mcp_context.formats import FORMATS
from mcp_context.proxy.access import ADDRESS
from mcp_context.proxy.calls import Api
from mcp_context.proxy.report import Report
from mcp_context.proxy.shaping import Rules, Shaper

_ROUNDS = 12
_SECONDS = 60


def warm_up() -> None:
    asyncio.run(_rehearse())
    gc.freeze()  # what is loaded lives for good, and a collection among it would hold up a request


async def _rehearse() -> None:
    with Engine(":memory:") as engine:
        shaper = Shaper(engine, Rules(deadline=_SECONDS), Report())
        await shaper.shape(Api(FORMATS["anthropic"]), "", {}, _request_that_folds())
    await _call_ourselves()


def _request_that_folds() -> bytes:
    messages: list[object] = [{"role": "user", "content": "Run the tests."}]
    for number in range(_ROUNDS):
        call = {"type": "tool_use", "id": str(number), "name": "Bash", "input": {"command": f"pytest test_{number}.py"}}
        result = {"type": "tool_result", "tool_use_id": str(number), "content": f"test_{number} FAILED\n" * 100}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return json.dumps({"model": "claude-opus-4-6", "tools": [{"name": "read_history"}], "messages": messages}).encode()


async def _call_ourselves() -> None:
    """The HTTP client imports most of itself when it first connects."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, ADDRESS) as server, httpx2.AsyncClient(trust_env=False) as client:
        await client.get(f"http://{ADDRESS}:{server.sockets[0].getsockname()[1]}", timeout=_SECONDS)
