"""Noticing an agent that calls its tools in text, and gets their output as the user's messages."""

import re

from mcp_context.conversation.branch import Branch, Entry

REMARK = (
    "This array's tool output seems to be in user messages, as with smolagents or Cline's XML tools. Those count as the"
    " user's words: they are stored and searchable, but not folded, `private_tools` and `private_paths` do not apply to"
    " them, and they leave only in a summary or when the request could not be sent. Use the provider's tool calls, or"
    " pass each output through `truncate_output`."
)

# How the output starts, and what the model's message before it holds. People also write "Observation:".
_STYLES = (
    (re.compile(r"\[[a-z_]+( [^\n]*)?\] Result:"), re.compile(r"</[a-z_]+>")),  # Cline, Roo Code
    (re.compile(r"Observation:|Call id: "), re.compile(r"^Calling tools:$|^Action Input:", re.MULTILINE)),  # and ReAct
)
_HEADING_CHARS = 500


def ends_with_one(branch: Branch) -> bool:
    """Only the last two messages are read, and only in an array that has no real tool results."""
    if branch.rounds or len(branch) < 2:
        return False
    asked, answered = branch.entries[-2:]
    if (asked.role, answered.role) != ("model", "user"):
        return False
    return any(
        any(output.match(text, 0, _HEADING_CHARS) for text in _texts(answered)) and any(map(call.search, _texts(asked)))
        for output, call in _STYLES
    )


def _texts(entry: Entry) -> list[str]:
    return [part.text for part in entry.given.reading.said]
