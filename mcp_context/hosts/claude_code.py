"""Claude Code: ordinary hooks archive and cut each result, and a mod folds in place of the summary."""

import json
import re
from pathlib import Path
from typing import Any

from mcp_context import jsontext
from mcp_context.engine import Engine
from mcp_context.hosts.arrival import Archive, spilled, text_of_blocks
from mcp_context.hosts.folding import fold
from mcp_context.hosts.rules import Rules
from mcp_context.providers.models import binds_thinking

Event = dict[str, Any]

# What Claude Code shows of an output that it moved to a file.
_PREVIEW_BYTES = 2200
_SAVED_TO = re.compile(r"[Oo]utput (?:has been )?saved to:? (.+?\.(?:txt|json))")
# Their responses hold whole files that the model never sees; what is worth finding again is what it wrote.
_WRITERS = ("Edit", "Write", "NotebookEdit")
# Folding replaces the summary only if it leaves at most this share, or the next compaction would follow at once.
_ENOUGH = 0.5


def after_tool(archive: Archive, event: Event) -> Event:
    """PostToolUse and PostToolUseFailure. Claude Code fills in each field as text, and an object as its JSON."""
    tool, arguments = event["tool_name"], _decoded(event["tool_input"])

    def receive(text: str, room: int | None = None) -> str | None:
        return archive.receive(_conversation(event), tool, arguments, text, room)

    if event["error"]:  # this hook may not replace anything
        receive(event["error"])
        return {}
    response, replacement = _decoded(event["tool_response"]), None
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


def compact(engine: Engine, rules: Rules, event: Event) -> Event:
    """The rows to keep in place of a summary: an index for one that stays as it is, or a row to build."""
    # The mod API tells the main conversation's model only.
    model = None if event.get("agent_id") else event["model"]
    messages = [bare for message in event["api"] if (bare := _without_reminders(message))["content"]]
    folded = fold(
        engine, rules, messages, format="anthropic", conversation=_conversation(event), model=model, timing="now"
    )
    before, after = (count + folded.private_tokens for count in (folded.reply.tokens_before, folded.reply.tokens_after))
    if event.get("instructions") or not folded.placeholders or after > before * _ENOUGH:
        return {}
    placeholders = dict(folded.placeholders.values())
    rows: list[int | Event] = []
    edited = False
    for index, row in enumerate(event["rows"]):
        results = row.get("toolResults", [])
        if any(result["tool_use_id"] in placeholders for result in results):
            results = [result | {"text": placeholders.get(result["tool_use_id"], result["text"])} for result in results]
            rows.append({"role": row["role"], "text": row["text"], "toolUses": [], "toolResults": results})
            edited = True
        elif not (edited and _is_thinking(row) and binds_thinking(model) is not False):
            rows.append(index)
    return {"rows": rows} if edited else {}


def _without_reminders(message: Event) -> Event:
    """Reminders are Claude Code's own text, and where it pastes the files that a prompt mentions, private or not."""
    blocks = [block for block in message["content"] if not block.get("text", "").startswith("<system-reminder>")]
    return message | {"content": blocks}


def _is_thinking(row: Event) -> bool:
    """Each block of an answer is a row of its own, and the row of a thinking block shows nothing."""
    return row["role"] == "assistant" and not row["text"] and not row["toolUses"]


def _conversation(event: Event) -> str:
    return f"{event['session_id']}/agent-{event['agent_id']}" if event.get("agent_id") else str(event["session_id"])


def _spilled(path: str, event: Event) -> str | None:
    """A tool's own text can name any file, so only those in the session's folder of results are read."""
    file = Path(path).resolve()
    if not (file.is_relative_to(Path(event["transcript_path"]).resolve().with_suffix("")) and file.is_file()):
        return None
    text = spilled(str(file))
    blocks = _decoded(text) if text and file.suffix == ".json" else None
    return text_of_blocks(blocks)[0] if _is_blocks(blocks) else text


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _is_blocks(value: Any) -> bool:
    kinds = ("text", "image", "audio", "document", "resource", "resource_link")
    return isinstance(value, list) and all(isinstance(each, dict) and each.get("type") in kinds for each in value)
