"""Reads conversations from files: the hosts' own logs, and message arrays. Another host's log is one more module."""

from mcp_context.errors import InputError
from mcp_context.transcripts import arrays, claude_code, cline, codex, cursor, gemini, opencode
from mcp_context.transcripts.rows import STANDARD_INPUT, BadLine, Rows, open_rows, read_text
from mcp_context.transcripts.transcript import Stretch, Transcript

__all__ = ["STANDARD_INPUT", "BadLine", "Rows", "Stretch", "Transcript", "open_rows", "read_text", "transcripts"]


def transcripts(rows: Rows, *, required: bool = False, as_given: bool = False) -> list[Transcript]:
    """The conversations in a file, without empty ones. What cannot be used is noted in `rows.bad`.

    With `as_given`, results that the file has as user text are counted, but stay user text.

    Raises:
        InputError: The file is of no known kind, or messages are `required` and it has none.
    """
    sample = [item for _, value in rows.head for item in (value[:20] if isinstance(value, list) else [value])]
    records = [item for item in sample if isinstance(item, dict) and not {"role", "content"} <= item.keys()]
    hosts = (host for host in (codex, gemini, opencode, claude_code, cursor) if any(map(host.recognises, records)))
    found: list[Transcript] = next(hosts, arrays).read(rows)
    for transcript in found:
        transcript.stretches = [stretch for stretch in transcript.stretches if stretch.messages]
        for stretch in transcript.stretches if transcript.source == "messages" else ():
            transcript.results_as_text += cline.make_results_native(
                stretch.messages.copy() if as_given else stretch.messages
            )
    found = [transcript for transcript in found if transcript.stretches]
    if required and not found:
        raise InputError(f"{min(rows.bad)}." if rows.bad else "it holds no messages.")
    return found
