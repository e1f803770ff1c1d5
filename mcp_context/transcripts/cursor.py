"""Cursor's `agent-transcripts/*.jsonl`, whose rows are `{role, message: {content}}`. They hold no tool results."""

from typing import Any

from mcp_context.transcripts.rows import Rows
from mcp_context.transcripts.transcript import Transcript, fault_in


def recognises(record: dict[str, Any]) -> bool:
    return "role" in record and "content" not in record and isinstance(record.get("message"), dict)


def read(rows: Rows) -> list[Transcript]:
    transcript = Transcript("Cursor")
    for line, record in rows.objects():
        if "role" not in record:  # such as the end of a turn
            continue
        message = {"role": record["role"], **record["message"]} if recognises(record) else record
        if fault := fault_in(message):
            rows.reject(line, fault)
        else:
            transcript.stretches[-1].add(message, record.get("timestamp"))
    return [transcript]
