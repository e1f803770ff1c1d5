"""The sync and the async client. They differ only in how they run the steps of `Operations`."""

import uuid
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self, TypeVar, Unpack, cast

import anyio.to_thread

from mcp_context.client.connection import Server, connect
from mcp_context.client.discovery import Windows
from mcp_context.client.memory import Memories
from mcp_context.client.operations import ConversationOptions, Operations
from mcp_context.client.request import request_to
from mcp_context.client.steps import awaitable, blocking, run, run_async

Response = TypeVar("Response")
AnyConversation = TypeVar("AnyConversation", bound=Operations)


class Conversation(Operations):
    """One conversation of a `Client`. It holds no messages of its own: the host keeps its history."""

    def call(
        self, function: Callable[..., Response], array: Iterable[Any] | None = None, /, **request: Any
    ) -> Response:
        """Call `function` with an array that fits the window, and return what it returns.

        The array comes after the function, or as `messages=`, `input=` or `contents=`, and reaches the function in
        the same way, with the rest of `request`. The function is called again to recover or to write a summary.

        Raises:
            CompactionFailed: Compaction is on, and was not enough.
            Exception: The function's own: no overflow, or one that pruning did not mend with compaction off.
        """
        return cast(Response, run(self.turn(request_to(function, array, request))))

    answer = blocking(Operations._answer)
    retrieve = blocking(Operations.retrieval)
    delete = blocking(Operations._delete)
    fit_context = blocking(Operations._fit_context)
    compact_history = blocking(Operations._compact_history)
    fold_history = blocking(Operations._fold_history)
    prune_results = blocking(Operations._prune_results)
    truncate_output = blocking(Operations._truncate_output)


class AsyncConversation(Operations):
    """A `Conversation` whose calls are awaited."""

    async def call(
        self, function: Callable[..., Awaitable[Response]], array: Iterable[Any] | None = None, /, **request: Any
    ) -> Response:
        """See `Conversation.call`."""
        return cast(Response, await run_async(self.turn(request_to(function, array, request))))

    answer = awaitable(Operations._answer)
    retrieve = awaitable(Operations.retrieval)
    delete = awaitable(Operations._delete)
    fit_context = awaitable(Operations._fit_context)
    compact_history = awaitable(Operations._compact_history)
    fold_history = awaitable(Operations._fold_history)
    prune_results = awaitable(Operations._prune_results)
    truncate_output = awaitable(Operations._truncate_output)


class BaseClient:
    def __init__(
        self,
        server: Server = None,
        *,
        token: str | None = None,
        timeout: float = 120,
        discovery_timeout: float = 5,
        **settings: Any,
    ) -> None:
        """One client serves any number of conversations, from any thread.

        Args:
            server: By default an engine in this process. Otherwise `"stdio"` for a subprocess, the command that starts
                one, the URL of a server, or an `Engine` that the caller closes.
            token: The bearer token for a URL.
            timeout: Seconds to wait for a server's answer.
            discovery_timeout: Seconds to wait for a provider's `/models`.
            settings: `store`, `namespace`, `keep_rounds`, `summary_attempts`, `hint`, `mirror`, `keep_tools`,
                `private_tools`, `private_paths`, `max_bytes` and `memory_mb`, for an engine or a subprocess that the
                client starts. They default to the `MCP_CONTEXT_*` variables, and the three lists add to theirs.
        """
        self._connection = connect(server, token, timeout, settings)
        self._windows = Windows(discovery_timeout)
        self._memories = Memories()

    def handle(self, kind: type[AnyConversation], id: str | None, options: ConversationOptions) -> AnyConversation:
        """A conversation of either kind, for adapters, which run in the mode of their framework."""
        id = uuid.uuid4().hex if id is None else id
        return kind(id, self._connection, self._memories.of(str(id)), self._windows, options)


class Client(BaseClient):
    def conversation(self, id: str | None = None, **options: Unpack[ConversationOptions]) -> Conversation:
        """The conversation with this id, or a new one."""
        return self.handle(Conversation, id, options)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        self._connection.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient):
    def conversation(self, id: str | None = None, **options: Unpack[ConversationOptions]) -> AsyncConversation:
        """The conversation with this id, or a new one."""
        return self.handle(AsyncConversation, id, options)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._connection.close)

    async def __aenter__(self) -> Self:
        await anyio.to_thread.run_sync(self._connection.open)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
