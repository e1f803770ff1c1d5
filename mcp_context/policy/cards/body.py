"""What a result says, without the frame that its tool or host put around it."""

import json
import re
from typing import Any, NamedTuple

from mcp_context import jsontext
from mcp_context.conversation.branch import Result
from mcp_context.conversation.names import COLOUR

_FRAME_CHARS = 400
_MOST_BLOCKS = 8
_END_CHARS = 128 * 1024
_TEXT_KEYS = ("text", "output", "stdout", "stderr", "content", "result")
_EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code")
_EXIT_LINE = re.compile(
    r"(?im)^(?:<returncode>"
    r"|\[?(?:the )?(?:process|command) (?:exited|finished|completed) with (?:exit |return )?code:? "
    r"|(?:error: )?exit code:? |return code: )(-?\d{1,10})(?:\.?\]|</returncode>)?\r?$"
)
_OPENING = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process |Original token count|Exit code|Total output lines|<returncode>).*\n)*"
    r"(?:Output:\s|<output>\n|=== STDOUT ===\n|<tool_use_error>|<untrusted_context>\n)*"
    r"(?:\s*IMPORTANT: The file content has been truncated.*\n(?:.*\n){1,4}?--- FILE CONTENT.*\n)?"
)
_CLOSING = re.compile(
    r"\n?(?:</output>|</tool_use_error>|\n\[The command completed|\nProcess Group PGID|=== EXECUTION INFO ==="
    r"|\nError: \(none\)\nExit Code: |(?<![^\n])Command (?:exited|completed) with (?:return )?code:? -?\d+\s*\Z)"
)
_AFTER_ECHO = re.compile(r"\nDirectory: .*\nOutput: (?:\(empty\))?")
"""Gemini CLI repeats the command, however long, before its output."""


class Body(NamedTuple):
    text: str
    """Of a very long one, only the two ends."""
    value: Any
    """The object or array, if it is JSON."""
    exit_code: int | None
    failed: bool


def body_of(result: Result) -> Body:
    text, value, exit_code, failed = result.facts.text, structured_value(result), None, result.is_error
    # An envelope may hold JSON as text, and that may be another envelope.
    for _ in range(3):
        if value is None:
            found = _EXIT_LINE.search(text, 0, _FRAME_CHARS) or _EXIT_LINE.search(text[-_FRAME_CHARS:])
            exit_code = int(found[1]) if found and exit_code is None else exit_code
            value = _parsed(text := _unframed(text))
        envelopes = value if isinstance(value, list) and len(value) <= _MOST_BLOCKS else [value]
        if not (envelopes and all(isinstance(each, dict) for each in envelopes)):
            break
        exit_code = _exit_code_in(envelopes[0], exit_code)
        failed = failed or all(each.get("error") or each.get("isError") for each in envelopes)
        texts = [inner for each in envelopes if (inner := _text_in(each, exit_code is not None)) is not None]
        if len(texts) < len(envelopes):
            break
        text, value = jsontext.well_formed("\n".join(texts)), None
    if len(text) > 2 * _END_CHARS:
        text = text[:_END_CHARS] + "\n[truncated]\n" + text[-_END_CHARS:].partition("\n")[2]
    return Body(COLOUR.sub("", text), value, exit_code, failed or bool(exit_code))


def structured_value(result: Result) -> Any:
    """The JSON value of a result that came as one, and whose text is only its readable form."""
    if not result.facts.text.startswith(("{\n", "[\n")):
        return None
    parts = result.entry.facts.original.format.parts(result.facts.content)
    value = parts[0].value if len(parts) == 1 and parts[0].kind == "json" else None
    return None if isinstance(value, dict) and parts[0].text in value.values() else value


def _unframed(text: str) -> str:
    if text.startswith("Command: ") and (echo := _AFTER_ECHO.search(text)):
        text = text[echo.end() :]
    opening = _OPENING.match(text, 0, 2 * _FRAME_CHARS)
    if text[-40:].rstrip().endswith("</system-reminder>"):
        text = text.rpartition("<system-reminder>")[0] or text
    closing = _CLOSING.search(text, max(len(text) - _FRAME_CHARS, 0))
    return text[opening.end() if opening else 0 : closing.start() if closing else None]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if text[:100].lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _exit_code_in(envelope: dict[str, Any], default: int | None) -> int | None:
    holders = (each for each in (envelope, envelope.get("metadata")) if isinstance(each, dict))
    return next((each[key] for each in holders for key in _EXIT_KEYS if type(each.get(key)) is int), default)


def _text_in(envelope: dict[str, Any], is_command: bool) -> str | None:
    """None for a record that has a text among other things."""
    texts = [envelope[key] for key in _TEXT_KEYS if isinstance(envelope.get(key), str)]
    others = sum(bool(value) for key, value in envelope.items() if key not in (*_TEXT_KEYS, "type", "error"))
    return "\n".join(filter(None, texts)) if texts and (is_command or not others) else None
