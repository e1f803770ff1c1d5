"""Storing a result that comes on its own. Hooks start a process for this, so it imports little."""

from mcp_context.store.database import Conflict
from mcp_context.store.links import NO_LINKS, Links
from mcp_context.store.records import Record, call_label, new_ref
from mcp_context.store.store import Store

_ATTEMPTS = 3


def archive_output(
    store: Store,
    namespace: str,
    conversation: str,
    text: str,
    *,
    tool: str = "",
    call: str = "",
    at: float,
    links: Links = NO_LINKS,
) -> str:
    """Store `text` durably, and return its ref."""
    meta = {"tool": tool, "call": call_label(call)}
    for attempts_left in reversed(range(_ATTEMPTS)):
        ref = new_ref()
        try:
            store.add(namespace, conversation, [Record("output", ref, at, meta, text)], links=links)
            break
        except Conflict:
            if not attempts_left:
                raise
    return ref
