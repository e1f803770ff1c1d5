"""Telling Codex's requests apart."""

import json
from typing import Any

from mcp_context.hosts.traffic import Purpose, Seen, Sender

LOGIN_HEADER = "chatgpt-account-id"
_USUAL_WINDOW = 272_000
"""The smallest in Codex's catalogue of models, and what it assumes for a model that is not there."""


def sender_of(request: Seen) -> Sender | None:
    headers = request.headers
    if not (thread := headers.get("thread-id")):
        return None
    turn = _object_in(headers.get("x-codex-turn-metadata", "{}"))
    kind = turn.get("request_kind", "turn")
    is_side = kind != "turn" or turn.get("thread_source") == "thread_title" or not request.has_tools
    purpose: Purpose = "compaction" if kind == "compaction" else "side" if is_side else "turn"
    return Sender(
        thread,
        parent=headers.get("x-codex-parent-thread-id"),
        purpose=purpose,
        subscription=LOGIN_HEADER in headers,
        trapped_past=_USUAL_WINDOW if "originator" in headers else None,  # another client may name a thread too
    )


def _object_in(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {}
