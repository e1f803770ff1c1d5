"""What the model is told before it sees any placeholder: its two tools, the notice and the server's instructions."""
# ruff: noqa: E501

import asyncio
import json
import sys

import mcp
import pytest
from inline_snapshot import snapshot

from mcp_context import Client
from mcp_context.prompts import HOST_ARGUMENTS

MODEL_TOOLS = ("grep_history", "read_history")


@pytest.fixture(scope="module")
def served():
    async def ask():
        arguments = ["-m", "mcp_context", "serve", "--store", ":memory:"]
        async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments)) as client:
            return {
                "instructions": client.instructions,
                "notice": (await client.get_prompt("history_notice")).messages,
                "tools": {tool.name: tool for tool in (await client.list_tools()).tools},
            }

    return asyncio.run(ask())


def test_the_servers_instructions(served):
    assert served["instructions"] == snapshot(
        "If a tool result shows a placeholder, a gap or a list of earlier rounds with `ref=`, the full text is stored: read_history opens it by that ref, and grep_history searches all that is stored. Use them when you need earlier output that is no longer in sight. Any other tool of this server is for the host program to call, not for the model."
    )


def test_the_notice(served):
    assert [message.content.text for message in served["notice"]] == snapshot(
        [
            "To save room, older tool results in this conversation are replaced by placeholders, and long ones are cut. Older rounds of your own calls may be left out, and are then listed in the result before them. Nothing is lost: each of these gives a `ref`. Call read_history with that ref to see the original, or grep_history to search everything so far. Do that instead of guessing what a result said, and never copy a placeholder into a file or a command. When a result holds something that you will need later, note it down in your reply."
        ]
    )


@pytest.mark.parametrize("name", MODEL_TOOLS)
def test_a_tool_over_mcp(served, name):
    tool = served["tools"][name]
    assert {"description": tool.description, "schema": tool.input_schema} == snapshot(
        {
            "grep_history": {
                "description": "Search earlier messages, tool calls and results, including those folded or cut. Newest first, with the read_history call that opens each.",
                "schema": {
                    "type": "object",
                    "properties": {
                        "pattern": {"type": "string", "description": "All lower case ignores case."},
                        "mode": {
                            "enum": ["regex", "literal", "words"],
                            "type": "string",
                            "default": "regex",
                            "description": "`words`: in any order or form, best first.",
                        },
                        "context": {
                            "type": "integer",
                            "maximum": 50,
                            "minimum": 0,
                            "default": 0,
                            "description": "Lines around each hit.",
                        },
                        "ref": {"type": "string", "description": "Search this result or round only."},
                        "tool": {"type": "string", "description": "Search this tool's results only."},
                        "conversation": {"type": "string", "minLength": 1, "maxLength": 512},
                        "cursor": {"type": "string", "description": "Set by the host."},
                        "page": {"type": "integer", "minimum": 1, "default": 1},
                    },
                    "required": ["pattern"],
                    "additionalProperties": False,
                },
            },
            "read_history": {
                "description": "Read the original of a folded or cut result, or a round's calls and results. A long one comes in pages; to count or filter JSON, pass `query`.",
                "schema": {
                    "type": "object",
                    "properties": {
                        "ref": {"type": "string", "description": "From a placeholder, gap, list or hit."},
                        "line": {"type": "integer", "minimum": 1, "description": "First line, from 1."},
                        "lines": {"type": "integer", "minimum": 1, "description": "How many lines."},
                        "offset": {"type": "integer", "minimum": 0, "description": "Characters to skip."},
                        "query": {
                            "type": "string",
                            "description": "JMESPath over a JSON result, such as `length(items)` or `items[?state=='open'].id`.",
                        },
                        "conversation": {"type": "string", "minLength": 1, "maxLength": 512},
                        "cursor": {"type": "string", "description": "Set by the host."},
                    },
                    "required": ["ref"],
                    "additionalProperties": False,
                },
            },
        }
    )[name]


def test_the_tools_that_the_client_declares(served, engine, dialect):
    """They are the server's, less those that the client fills in. Only the wrapping differs by format."""
    declared = json.dumps(Client(engine).conversation().tools(dialect.format))
    for name in MODEL_TOOLS:
        tool = served["tools"][name]
        arguments = {key: value for key, value in tool.input_schema["properties"].items() if key not in HOST_ARGUMENTS}
        declared = declared.replace(json.dumps(tool.input_schema | {"properties": arguments}), '"SCHEMA"')
        declared = declared.replace(json.dumps(tool.description), '"DESCRIPTION"')
    assert (
        json.loads(declared)
        == snapshot(
            {
                "openai": [
                    {
                        "type": "function",
                        "function": {"name": "grep_history", "description": "DESCRIPTION", "parameters": "SCHEMA"},
                    },
                    {
                        "type": "function",
                        "function": {"name": "read_history", "description": "DESCRIPTION", "parameters": "SCHEMA"},
                    },
                ],
                "responses": [
                    {
                        "type": "function",
                        "name": "grep_history",
                        "description": "DESCRIPTION",
                        "parameters": "SCHEMA",
                        "strict": False,
                    },
                    {
                        "type": "function",
                        "name": "read_history",
                        "description": "DESCRIPTION",
                        "parameters": "SCHEMA",
                        "strict": False,
                    },
                ],
                "anthropic": [
                    {"name": "grep_history", "description": "DESCRIPTION", "input_schema": "SCHEMA"},
                    {"name": "read_history", "description": "DESCRIPTION", "input_schema": "SCHEMA"},
                ],
                "gemini": [
                    {
                        "functionDeclarations": [
                            {"name": "grep_history", "description": "DESCRIPTION", "parametersJsonSchema": "SCHEMA"},
                            {"name": "read_history", "description": "DESCRIPTION", "parametersJsonSchema": "SCHEMA"},
                        ]
                    }
                ],
                "ai-sdk": [
                    {"type": "function", "name": "grep_history", "description": "DESCRIPTION", "inputSchema": "SCHEMA"},
                    {"type": "function", "name": "read_history", "description": "DESCRIPTION", "inputSchema": "SCHEMA"},
                ],
                "bedrock": [
                    {
                        "toolSpec": {
                            "name": "grep_history",
                            "description": "DESCRIPTION",
                            "inputSchema": {"json": "SCHEMA"},
                        }
                    },
                    {
                        "toolSpec": {
                            "name": "read_history",
                            "description": "DESCRIPTION",
                            "inputSchema": {"json": "SCHEMA"},
                        }
                    },
                ],
                "interactions": [
                    {"type": "function", "name": "grep_history", "description": "DESCRIPTION", "parameters": "SCHEMA"},
                    {"type": "function", "name": "read_history", "description": "DESCRIPTION", "parameters": "SCHEMA"},
                ],
            }
        )[dialect.name]
    )
