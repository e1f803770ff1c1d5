"""The one tool that the hooks and plugins of coding agents call. Its answer is JSON in the host's own terms."""

import asyncio
import json
from collections.abc import Callable

from mcp import types

from mcp_context.api.schemas import object_schema
from mcp_context.engine import Engine
from mcp_context.errors import InputError
from mcp_context.hosts import HOSTS, module_of
from mcp_context.hosts.events import Event
from mcp_context.server.tool import Call, Result, Tool, text_result


def hook_tools() -> list[Tool]:
    hooks: dict[str, Callable[[Engine, Event], Event]] = {
        f"{host}/{name}": answer for host in HOSTS for name, answer in module_of(host, "hooks").HOOKS.items()
    }

    async def run(call: Call) -> Result:
        name, event = call.arguments["hook"], call.arguments["event"]
        if not (isinstance(name, str) and name in hooks and isinstance(event, dict)):
            raise InputError(f"Pass an object as `event`, and as `hook` one of {', '.join(hooks)}.")
        try:
            answer = await asyncio.to_thread(hooks[name], call.engine, event)
        except KeyError as missing:
            raise InputError(f"The event for {name} lacks {missing}. Run `mcp-context doctor`.") from None
        return text_result(json.dumps(answer))

    declaration = types.Tool(
        name="hook",
        description="For the host's hooks, not for the model.",
        input_schema=object_schema({"hook": {"enum": [*hooks]}, "event": {"type": "object"}}, ["hook", "event"]),
        # Claude Code and Codex keep such a tool from the model. The second key lifts Claude Code's cap on a reply.
        _meta={"ui": {"visibility": ["app"]}, "anthropic/maxResultSizeChars": 500_000},
    )
    return [Tool(declaration, run)]
