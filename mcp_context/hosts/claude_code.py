"""Claude Code's ordinary hooks, which archive each result and cut the long ones."""

import json
import re
from pathlib import Path
from typing import Any, TypeGuard

from mcp_context import jsontext
from mcp_context.hosts.arrival import Archive, spilled, text_of_blocks

Event = dict[str, Any]

# What Claude Code shows of an output that it moved to a file.
_PREVIEW_BYTES = 2200
_SAVED_TO = re.compile(r"[Oo]utput (?:has been )?saved to:? (.+?\.(?:txt|json))")
# Their responses hold whole files that the model never sees; what is worth finding again is what it wrote.
_WRITERS = ("Edit", "Write", "NotebookEdit")


def after_tool(archive: Archive, event: Event) -> Event:
    """PostToolUse and PostToolUseFailure. Claude Code fills in each field as text, and an object as its JSON."""
    tool, arguments = event["tool_name"], _decoded(event["tool_input"])

    def receive(text: str, room: int | None = None) -> str | None:
        return archive.receive(conversation_of(event), tool, arguments, text, room)

    if event["error"]:  # this hook may not replace anything
        receive(event["error"])
        return {}
    response = _decoded(event["tool_response"])
    replacement: str | Event | None = None
    if tool in _WRITERS:
        receive(jsontext.readable(arguments))
    elif tool.startswith("mcp__") or not isinstance(response, dict):
        text, only_text = text_of_blocks(response) if _is_blocks(response) else (event["tool_response"], True)
        notice = _SAVED_TO.search(text[:1000])
        whole = notice and _spilled(notice[1], event)
        cut = receive(whole, _PREVIEW_BYTES) if whole else receive(text)
        replacement = cut if only_text else None
    elif "stdout" in response:
        whole = _spilled(response.get("persistedOutputPath", ""), event)
        previewed = "persistedOutputPath" in response
        text = "\n".join(filter(None, [whole or response["stdout"], response.get("stderr")]))
        cut = None if response.get("isImage") else receive(text, _PREVIEW_BYTES if previewed else None)
        if cut and (whole or not previewed):
            kept = {key: value for key, value in response.items() if not key.startswith("persistedOutput")}
            replacement = kept | {"stdout": cut, "stderr": ""}
    elif tool == "Read":
        receive(response.get("file", {}).get("content", ""))
    elif key := next((key for key in ("content", "result") if isinstance(response.get(key), str)), None):
        replacement = (cut := receive(response[key])) and response | {key: cut}
    elif _is_blocks(response.get("content")):
        text, only_text = text_of_blocks(response["content"])
        if (cut := receive(text)) and only_text:
            replacement = response | {"content": [{"type": "text", "text": cut}]}
    else:
        receive(jsontext.readable(response))
    return (
        {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": replacement}}
        if replacement
        else {}
    )


def conversation_of(event: Event) -> str:
    return f"{event['session_id']}/agent-{event['agent_id']}" if event.get("agent_id") else str(event["session_id"])


def _spilled(path: str, event: Event) -> str | None:
    """A tool's own text can name any file, so only those in the session's folder of results are read."""
    file = Path(path).resolve()
    if not (file.is_relative_to(Path(event["transcript_path"]).resolve().with_suffix("")) and file.is_file()):
        return None
    return saved_output(file)


def saved_output(file: Path) -> str | None:
    """The text in a file to which Claude Code moved a result. That of an MCP tool is saved as its blocks."""
    text = spilled(str(file))
    blocks = _decoded(text) if text and file.suffix == ".json" else None
    return text_of_blocks(blocks)[0] if _is_blocks(blocks) else text


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _is_blocks(value: Any) -> TypeGuard[list[Any]]:
    kinds = ("text", "image", "audio", "document", "resource", "resource_link")
    return isinstance(value, list) and all(isinstance(each, dict) and each.get("type") in kinds for each in value)
