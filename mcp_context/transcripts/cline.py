"""Cline's and Roo Code's arrays without native tool calls: a call is XML in the model's text, and its result user text.

They are given the calls and results that they mean, so that a result is found by its tool, and can be private.
"""

import re
from typing import Any

from mcp_context.conversation.text_results import ANSWERED_BY_THE_USER, CLINES_HEADING, xml_arguments
from mcp_context.transcripts.transcript import Messages, blocks_in


def make_results_native(messages: Messages) -> int:
    """Replaces messages in the list, and says how many results it found."""
    found = 0
    for index in range(1, len(messages)):
        answer, reply = messages[index - 1 : index + 1]
        if (answer.get("role"), reply.get("role")) != ("assistant", "user") or not _has_text_result(reply):
            continue
        said, results, rest = list(blocks_in(answer)), list[dict[str, Any]](), list[dict[str, Any]]()
        for block in blocks_in(reply):
            if heading := _heading_of(block):
                call = {"type": "tool_use", "id": f"text_call_{index}_{len(results)}", "name": heading[1]}
                said.append(call | {"input": _take_call(said, heading[1]) or {"target": heading[2] or ""}})
                text = block["text"][heading.end() :]
                content = [{"type": "text", "text": text}] if text else []
                results.append({"type": "tool_result", "tool_use_id": call["id"], "content": content})
            elif results and not rest and (block.get("type") == "image" or _is_awaited(block, results[-1])):
                results[-1]["content"].append(block)
            else:
                rest.append(block)
        said = [block for block in said if block.get("text") != ""]
        messages[index - 1 : index + 1] = answer | {"content": said}, reply | {"content": results + rest}
        found += len(results)
    return found


def _has_text_result(reply: dict[str, Any]) -> bool:
    return any(map(_heading_of, blocks_in(reply)))


def _heading_of(block: dict[str, Any]) -> re.Match[str] | None:
    heading = CLINES_HEADING.match(text) if isinstance(text := block.get("text"), str) else None
    return heading if heading and heading[1] not in ANSWERED_BY_THE_USER else None


def _is_awaited(block: dict[str, Any], result: dict[str, Any]) -> bool:
    """Some versions put the heading in a block of its own, and the output in the next."""
    return not result["content"] and not str(block.get("text")).startswith("<environment_details>")


def _take_call(said: list[dict[str, Any]], tool: str) -> dict[str, str]:
    """Remove the first call of this tool from the model's text, and return its arguments."""
    for index, block in enumerate(said):
        before, _, following = str(block.get("text")).partition(f"<{tool}>")
        inside, closed, after = following.partition(f"</{tool}>")
        if closed:
            said[index] = block | {"text": (before + after).strip()}
            return xml_arguments(inside)
    return {}
