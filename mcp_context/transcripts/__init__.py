"""Reads conversations from files: the hosts' own logs, and message arrays. Another host's log is one more module."""

from mcp_context.errors import InputError
from mcp_context.transcripts import arrays, claude_code, codex
from mcp_context.transcripts.rows import STANDARD_INPUT, BadLine, Rows, open_rows
from mcp_context.transcripts.transcript import Stretch, Transcript

__all__ = ["STANDARD_INPUT", "BadLine", "Rows", "Stretch", "Transcript", "open_rows", "transcripts"]


def transcripts(rows: Rows, *, required: bool = False) -> list[Transcript]:
    """The conversations in a file, without empty ones. What cannot be used is noted in `rows.bad`.

    Raises:
        InputError: The file is of no known kind, or messages are `required` and it has none.
    """
    sample = [item for _, value in rows.head for item in (value[:20] if isinstance(value, list) else [value])]
    records = [item for item in sample if isinstance(item, dict) and "role" not in item]
    hosts = (host for host in (codex, claude_code) if any(map(host.recognises, records)))
    found: list[Transcript] = next(hosts, arrays).read(rows)
    for transcript in found:
        transcript.stretches = [stretch for stretch in transcript.stretches if stretch.messages]
    found = [transcript for transcript in found if transcript.stretches]
    if required and not found:
        raise InputError(f"{min(rows.bad)}." if rows.bad else "it holds no messages.")
    return found
