"""Which conversation a sub-agent works for: the one whose tool started it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mcp_context.client.operations import ConversationOptions

_callers = ContextVar[tuple[str, ...]]("mcp_context_callers", default=())


@contextmanager
def running_a_tool_of(conversation: str) -> Iterator[None]:
    token = _callers.set((*_callers.get(), conversation))
    try:
        yield
    finally:
        _callers.reset(token)


def parent_of(conversation: str | None) -> ConversationOptions:
    """As an option. An agent that goes on with a caller's own conversation is no sub-agent of it."""
    callers = _callers.get()
    return {"parent": callers[-1]} if callers and conversation not in callers else {}
