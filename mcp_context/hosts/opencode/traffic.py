"""Telling opencode's requests apart."""

from mcp_context.hosts.traffic import Seen, Sender


def sender_of(request: Seen) -> Sender | None:
    if not (session := request.headers.get("x-opencode-session-id")):
        return None
    parent = request.headers.get("x-opencode-parent-session-id")
    return Sender(session, parent=parent, purpose="turn" if request.has_tools else "side")
