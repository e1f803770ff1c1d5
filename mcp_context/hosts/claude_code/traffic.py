"""Telling Claude Code's requests apart."""

from mcp_context.hosts.claude_code.events import conversation_of
from mcp_context.hosts.traffic import Purpose, Seen, Sender

_LARGE_WINDOW = 1_000_000


def sender_of(request: Seen) -> Sender | None:
    headers = request.headers
    if not (session := headers.get("x-claude-code-session-id")):
        return None
    agent, betas = headers.get("x-claude-code-agent-id"), headers.get("anthropic-beta", "")
    kind = headers.get("x-claude-code-request-class") or headers.get("x-claude-1p-request-class")
    is_side = kind == "auxiliary" or not request.has_tools
    purpose: Purpose = "compaction" if kind == "compaction" else "side" if is_side else "turn"
    return Sender(
        conversation_of({"session_id": session, "agent_id": agent}),
        parent=session if agent else None,
        purpose=purpose,
        subscription="oauth-" in betas,
        window=_LARGE_WINDOW if "context-1m" in betas else None,
    )
