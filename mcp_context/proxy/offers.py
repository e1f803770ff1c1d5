"""Whether a request lets the model call `read_history`. Where it does not, what we took out would be lost to it."""

import re
from collections.abc import Iterator
from typing import Any

from mcp_context import jsontext
from mcp_context.config.policy import is_retrieval
from mcp_context.formats.base import ROLES, Message

_READ = "read_history"
_MENTIONED = re.compile(rf"(?<![A-Za-z0-9]){_READ}\b")
_LISTED = re.compile(rf"(?m)(?:^\W*|[_.-]){_READ}\b")
"""As an entry in a list of tools, and not in a sentence of our server's instructions."""
_REACHES_OTHERS = re.compile(r"(?i)tool_?search|use_mcp_tool")
_NESTED = ("tools", "functionDeclarations", "function_declarations", "function", "custom", "tool", "definition")


def declared(tools: Any, messages: list[Message]) -> list[dict[str, Any]]:
    """Every tool and group of tools: those of the request, and those that its messages add."""
    holders = [tools, *(message["tools"] for message in messages if "tools" in message)]
    changes = (message.get("content") for message in messages if message.get("role") == "system")
    holders += (block for content in changes if isinstance(content, list) for block in content if _adds_tool(block))
    return list(_tools_in(holders))


def offers_reading(tools: list[dict[str, Any]], system: Any, messages: list[Message]) -> bool:
    names = [str(tool.get("name") or tool.get("type")) for tool in tools]
    named = list(zip(names, tools, strict=True))
    if any(name.lower().endswith(_READ) and is_retrieval(name) and _takes_a_ref(tool) for name, tool in named):
        return True
    # In code mode, and behind a search for tools, it is in the description of the tool that leads to it.
    others = (tool for name, tool in named if not is_retrieval(name))
    if any(_MENTIONED.search(str(tool.get("description"))) for tool in others):
        return True
    if not any(map(_REACHES_OTHERS.search, names)):
        return False
    instructions = [system, *(message for message in messages if ROLES.get(str(message.get("role"))) == "system")]
    return any(_READ in text and _LISTED.search(text) for text in jsontext.strings_in(instructions))


def _takes_a_ref(tool: dict[str, Any]) -> bool:
    """Another server may have a tool of the same name, such as for a chat's channel."""
    schemas = (each.get("properties") for each in tool.values() if isinstance(each, dict))
    return all("ref" in parameters for parameters in schemas if isinstance(parameters, dict) and parameters)


def _adds_tool(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_addition"


def _tools_in(holder: Any) -> Iterator[dict[str, Any]]:
    if isinstance(holder, list):
        for item in holder:
            yield from _tools_in(item)
    elif isinstance(holder, dict):
        yield holder
        for key in _NESTED:
            if key in holder:
                yield from _tools_in(holder[key])
