"""The one tool that the hooks and plugins of coding agents call. Its answer is JSON in the host's own terms."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from typing import Any

from mcp import types

from mcp_context.api.schemas import object_schema
from mcp_context.config import environment
from mcp_context.config.policy import Policy
from mcp_context.engine import Engine
from mcp_context.errors import InputError
from mcp_context.hosts import claude_code, claude_code_mod, codex, opencode
from mcp_context.hosts.arrival import Archive
from mcp_context.server.tool import Call, Result, Tool, text_result

Event = dict[str, Any]

_ON_ARRIVAL: dict[str, Callable[[Archive, Event], Event]] = {
    "claude-code/after-tool": claude_code.after_tool,
    "codex/after-tool": codex.after_tool,
    "codex/session-start": codex.session_start,
    "opencode/after-tool": opencode.after_tool,
}
_ON_HISTORY: dict[str, Callable[[Engine, Policy, Event], Event]] = {
    "claude-code/compact": claude_code_mod.compact,
    "opencode/before-request": opencode.before_request,
}
_NAMES = [*_ON_ARRIVAL, *_ON_HISTORY]


def hook_tools() -> list[Tool]:
    rules = Policy.of(environment.chosen())
    # Set up both for the user and for a project, Codex reports each call twice.
    recent: deque[tuple[Any, ...]] = deque(maxlen=16)

    async def run(call: Call) -> Result:
        name, event = call.arguments["hook"], call.arguments["event"]
        if name not in _NAMES or not isinstance(event, dict):
            raise InputError(f"Pass an object as `event`, and as `hook` one of {', '.join(_NAMES)}.")
        if name == "codex/after-tool":
            if (report := tuple(event.values())) in recent:
                return text_result("{}")
            recent.append(report)
        try:
            answer = await asyncio.to_thread(_answer, call.engine, rules, name, event)
        except KeyError as missing:
            raise InputError(f"The event for {name} lacks {missing}. Run `mcp-context doctor`.") from None
        return text_result(json.dumps(answer))

    declaration = types.Tool(
        name="hook",
        description="For the host's hooks, not for the model.",
        input_schema=object_schema({"hook": {"enum": _NAMES}, "event": {"type": "object"}}, ["hook", "event"]),
        # Claude Code and Codex keep such a tool from the model. The second key lifts Claude Code's cap on a reply.
        _meta={"ui": {"visibility": ["app"]}, "anthropic/maxResultSizeChars": 500_000},
    )
    return [Tool(declaration, run)]


def _answer(engine: Engine, rules: Policy, name: str, event: Event) -> Event:
    if name in _ON_HISTORY:
        return _ON_HISTORY[name](engine, rules, event)
    return _ON_ARRIVAL[name](Archive(engine.store, engine.namespace, rules), event)
