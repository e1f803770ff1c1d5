"""Codex: a hook archives each result, and replaces it where the model called the tool directly."""

import json
import os
from pathlib import Path
from typing import Any

from mcp_context import jsontext
from mcp_context.hosts.arrival import Archive, text_of_blocks

Event = dict[str, Any]

OUTPUT_TOKENS = 64_000
"""How much of a command's output Codex is set to keep for the hook, if the call asks for that much."""

_ADVICE = (
    "Tool output is archived: grep_history and read_history (MCP server mcp-context) search and read it. "
    "What exec_command cuts at max_output_tokens is lost before that. So for a build, a test run or another long "
    f"output that you may need again, pass it max_output_tokens={OUTPUT_TOKENS}; you are still shown only its ends."
)
# Codex cuts the answer of a hook at 10,000 bytes, gap markers and all.
_ANSWER_BYTES = 9_900
_LOG_TAIL_BYTES = 2**20


def session_start(_: Archive, __: Event) -> Event:
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": _ADVICE}}


def after_tool(archive: Archive, event: Event) -> Event:
    response = event["tool_response"]
    text, replaceable, heading = jsontext.readable(response), isinstance(response, str), ""
    if isinstance(response, dict) and isinstance(response.get("content"), list):
        text, replaceable = text_of_blocks(response["content"])
        if response.get("structuredContent") is not None:  # the model gets this in place of the text
            text = jsontext.readable(response["structuredContent"])
        heading = "The tool reported an error.\n" if response.get("isError") else ""
    room = _ANSWER_BYTES if len(text.encode(errors="surrogatepass")) > archive.rules.max_bytes else None
    cut = archive.receive(event["session_id"], event["tool_name"], event["tool_input"], text, room)
    # In code mode the result goes to the model's script, which needs all of it.
    if not (cut and replaceable) or event["tool_use_id"].startswith("exec-"):
        return {}
    if event["tool_name"] == "Bash":
        code = _exit_code(event["transcript_path"], event["tool_use_id"])
        heading = "The exit code is not known.\n" if code is None else f"Process exited with code {code}\n"
    # Despite its name, this ends nothing but the hooks: the reason becomes the result.
    return {"continue": False, "stopReason": heading + cut}


def _exit_code(log: str | None, call_id: str) -> int | None:
    """A replacement covers the line that gives the exit code, and the hook is not told it, but the log is."""
    if not log:
        return None
    with Path(log).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        lines = file.read().split(b"\n")[:-1]
    for line in reversed(lines):
        if line.startswith(b'{"timestamp"') and b'"CommandExecution"' in line and call_id.encode() in line:
            item = json.loads(line)["payload"].get("item", {})
            if item.get("id") == call_id:
                code: int | None = item.get("exit_code")
                return code
    return None
