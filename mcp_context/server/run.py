"""The life of a server process: open the store, serve, keep the search index fresh, and close."""

import asyncio
import logging
import threading
from collections.abc import Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from mcp_context.config.settings import Settings
from mcp_context.conversation.residents import Residents
from mcp_context.engine import Engine
from mcp_context.errors import InputError
from mcp_context.search import index
from mcp_context.server.app import build_server
from mcp_context.server.logs import log_to_stderr
from mcp_context.server.stdio import serve_stdio
from mcp_context.server.threads import CALL_THREADS
from mcp_context.store.store import Store, open_store

logger = logging.getLogger(__name__)

INDEX_SECONDS = 30


def run(settings: Settings) -> None:
    """Serve until told to stop.

    Raises:
        ContextError: The settings or the store cannot be used.
    """
    log_to_stderr()
    if settings.transport == "stdio":
        with Engine.from_settings(settings) as engine, indexing(engine.store, [engine.namespace]):
            asyncio.run(_with_threads(serve_stdio(build_server(engine, settings))))
        return
    if settings.hooks or settings.repository:
        raise InputError("--hooks and --repository act on this machine's files, so they are for stdio only.")

    from mcp_context.server import access, web

    with web.listen(settings.host, settings.port) as listener:
        tokens = access.tokens(settings, listener.getsockname()[0])
        namespaces = set(tokens.values())
        with closing(open_store(settings.store)) as store, indexing(store, namespaces):
            engine_for = partial(
                Engine.from_settings, settings, store, shared=True, residents=Residents(settings.memory_mb)
            )
            servers = {name: build_server(engine_for(namespace=name), settings) for name in namespaces}
            by_token = {token: servers[name] for token, name in tokens.items()}
            asyncio.run(_with_threads(web.serve_web(settings, listener, by_token, store)))


async def _with_threads(serving: Coroutine[None, None, None]) -> None:
    # `asyncio.run` waits for these threads, so the store outlives every write.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CALL_THREADS))
    await serving


@contextmanager
def indexing(store: Store, namespaces: Iterable[str]) -> Iterator[None]:
    stopped = threading.Event()

    def keep_up() -> None:
        while not stopped.wait(INDEX_SECONDS):
            for namespace in namespaces:
                try:
                    index.update(store, namespace, stopped.is_set)
                except Exception:
                    logger.exception("The search index was not updated. Searches stay complete, but slower.")

    thread = threading.Thread(target=keep_up, name="index", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
