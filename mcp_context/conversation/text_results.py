"""Agents that call their tools in text and get the output as the user's messages, and files pasted into a prompt."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcp_context.conversation.branch import Branch, Entry
from mcp_context.formats.base import decoded

REMARK = (
    "This array's tool output seems to be in user messages, as with smolagents or Cline's XML tools. Those count as the"
    " user's words: they are stored and searchable, but not folded, and they leave only in a summary or when the"
    " request could not be sent. Use the provider's tool calls, or pass each output through `truncate_output`."
)

CLINES_HEADING = re.compile(
    r"^\[(?P<tool>[a-z_]+)(?P<target> [^\n]*(?:\n(?!\[)[^\n]*){0,200}?)?\] Result:\n?", re.MULTILINE
)
ANSWERED_BY_THE_USER = ("attempt_completion", "ask_followup_question", "plan_mode_respond")
_OBSERVATION = re.compile(r"\A(?:Observation:|Call id: |<returncode>)")
# The words by which a text that has a heading is known at once, and the heading.
_HEADINGS = (
    ("] Result:", CLINES_HEADING),
    # For a file that a prompt mentions with @: Claude Code and opencode, Gemini CLI, and Cline.
    (
        "following input: ",
        re.compile(r"Called the (?P<tool>\w+) tool with the following input: (?P<target>\{[^\n]*\})"),
    ),
    ("Content from @", re.compile(r"^Content from @(?P<target>[^\n]+):$", re.MULTILINE)),
    ("<file_content path=", re.compile(r'<file_content path="(?P<target>[^"\n]+)">')),
)
_ELEMENT = re.compile(r"<(\w{1,40})>\n?(.*?)\n?</\1>", re.DOTALL)
# Every such tool has a name of several words. XML that the model only shows seldom has, and ends a code block.
_XML_CALL = re.compile(
    r"(?s)<(?P<tool>[a-z]{1,20}_[a-z_]{1,30})>(?P<arguments>\s*(?:<.*?|\[private\]))</(?P=tool)>(?!\s*```)"
)
_OTHER_CALLS = (
    ("Action Input:", re.compile(r"(?ms)^Action: *(?P<tool>[^\n]*)\n+Action Input: *(?P<arguments>.*)")),  # ReAct
    (
        "Calling tools:",
        re.compile(r"(?s)Calling tools:\n[^\n]*?'name': '(?P<tool>\w+)', 'arguments': (?P<arguments>.*)"),
    ),
    ("bash", re.compile(r"(?s)```\w*?(?P<tool>bash)\w*\n(?P<arguments>.*?)\n```")),  # mini-swe-agent
)

# How the output starts, and what the model's message before it holds. People also write "Observation:".
_STYLES = (
    (re.compile(r"\[[a-z_]+( [^\n]*)?\] Result:"), re.compile(r"</[a-z_]+>")),  # Cline, Roo Code
    (re.compile(r"Observation:|Call id: "), re.compile(r"^Calling tools:$|^Action Input:", re.MULTILINE)),  # and ReAct
)
_HEADING_CHARS = 500


class TextCall(NamedTuple):
    tool: str
    arguments: Any
    start: int
    end: int
    """Of its arguments in the text."""
    is_certain: bool
    """A model may also write a shell command just to show it."""


class Heading(NamedTuple):
    """What a host puts before a tool's output. That follows in the same block, or else in the next."""

    tool: str | None
    """None where it answers whatever the model has just called."""
    arguments: Any
    end: int


def calls_in(text: str) -> Iterator[TextCall]:
    for found in _XML_CALL.finditer(text) if "</" in text else ():
        if found["tool"] not in ANSWERED_BY_THE_USER:
            arguments = xml_arguments(found["arguments"]) or found["arguments"]
            yield TextCall(found["tool"], arguments, *found.span("arguments"), is_certain=True)
    for sign, pattern in _OTHER_CALLS:
        for found in pattern.finditer(text) if sign in text else ():
            yield TextCall(found["tool"].strip(), decoded(found["arguments"]), *found.span("arguments"), sign != "bash")


def xml_arguments(inside: str) -> dict[str, str]:
    return dict(_ELEMENT.findall(inside))


def headings_in(text: str) -> Iterator[Heading]:
    if found := _OBSERVATION.match(text):
        yield Heading(None, None, found.end())
    for sign, pattern in _HEADINGS:
        for found in pattern.finditer(text) if sign in text else ():
            if (tool := found.groupdict().get("tool", "read_file")) not in ANSWERED_BY_THE_USER:
                yield Heading(tool, {"target": decoded(found["target"] or "")}, found.end())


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
