"""The life of a proxy: serve in a thread of its own, and stop."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import uvicorn

from mcp_context.engine import Engine
from mcp_context.hosts.launching import Route
from mcp_context.proxy.access import Door
from mcp_context.proxy.app import Proxy
from mcp_context.proxy.report import Report
from mcp_context.proxy.shaping import Rules, Shaper
from mcp_context.proxy.tunnel import Tunnel
from mcp_context.proxy.upstream import Upstream

_KEEP_ALIVE_SECONDS = 900
"""Longer than hosts keep an idle connection, so that none is closed just as it is used again."""
_GRACE_SECONDS = 3


@contextmanager
def serving(door: Door, route: Route, engine: Engine, rules: Rules, report: Report) -> Iterator[None]:
    """The main thread stays free for signals, and for the host's process."""
    upstream, shaper = Upstream(route), Shaper(engine, rules, report)
    server = uvicorn.Server(
        uvicorn.Config(
            Proxy(door, upstream, shaper),
            lifespan="off",
            ws=cast(Any, partial(Tunnel, door, upstream)),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
    )

    async def serve() -> None:
        await server.serve([door.listener])
        await upstream.close()
        await shaper.finish(_GRACE_SECONDS)

    server.config.load()
    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="proxy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
