"""`history.jsonl`: one record a line, for grep and jq, and for moving a history between stores with its refs."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from mcp_context import jsontext
from mcp_context.errors import InputError
from mcp_context.store.records import REF, Kind, Record
from mcp_context.store.store import Conversation, Store

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_OWN_KEYS = ("conversation", "seq", "kind", "ref", "time", "content")
_LATEST_TIME = 1e11
_MOST_ROUNDS = 2**63 - 1


def export_lines(store: Store, conversation: Conversation, start: int = 0, stop: int | None = None) -> Iterator[str]:
    for record in store.records(conversation, start, stop):
        head = {"conversation": conversation.name, "seq": record.seq, "kind": record.kind, "ref": record.ref}
        yield jsontext.line(head | {"time": record.at} | record.meta | {"content": record.body})


def is_export_line(line: Any) -> bool:
    return isinstance(line, dict) and all(key in line for key in _OWN_KEYS)


def import_lines(store: Store, namespace: str, lines: list[dict[str, Any]]) -> int:
    """Add what is new of one conversation's exported lines, all or nothing, and say how many originals that was.

    Raises:
        InputError: Lines are damaged or missing, or the stored conversation went another way.
    """
    name, records = str(lines[0]["conversation"]), [_record(line) for line in lines]
    if [record.seq for record in records] != list(range(len(records))):
        raise InputError(
            f"The export of conversation {name[:80]!r} has lines missing or out of order. Export it again."
        )
    with store.database.writing():
        conversation = store.claim(namespace, name, records[0].at)
        if any(stored != given for stored, given in zip(store.records(conversation), records, strict=False)):
            raise InputError(
                f"A different conversation is already stored as {name[:80]!r}. Import into another namespace."
            )
        new = records[conversation.length :]
        if new:
            rounds = next((record.body["rounds"] for record in reversed(records) if record.kind == "step"), 0)
            store.append(namespace, conversation, new, rounds)
    return sum(record.ref is not None for record in new)


def _record(line: dict[str, Any]) -> Record:
    meta = {key: value for key, value in line.items() if key not in _OWN_KEYS}
    try:
        record = Record(line["kind"], line["ref"], float(line["time"]), meta, line["content"], line["seq"])
        sound = _is_sound(record)
    except (InputError, AttributeError, LookupError, OverflowError, TypeError, ValueError):
        sound = False
    if not sound:
        raise InputError(f"The exported line with seq {str(line['seq'])[:20]} is damaged. Export it again.")
    return record


def _is_sound(record: Record) -> bool:
    """Raises a ValueError where the JSON does not follow its schema."""
    fields = record.body if record.kind == "step" else record.meta
    # As JSON, since that is where strict pydantic takes an array for a tuple.
    _validator(record.kind).validate_json(jsontext.well_formed(jsontext.compact(fields)), strict=True)
    if not 0 <= record.at <= _LATEST_TIME:
        return False
    if record.kind == "step":
        return record.ref is None and 0 <= fields["rounds"] <= _MOST_ROUNDS
    return bool(REF.fullmatch(record.ref or "")) and isinstance(record.text(), str)


@cache
def _validator(kind: Kind) -> "TypeAdapter[Any]":
    # Imported late, because a hook that only writes a mirror should start quickly.
    from pydantic import TypeAdapter

    from mcp_context.store.schema import MessageMeta, OutputMeta, ResultMeta, Step

    return TypeAdapter({"message": MessageMeta, "result": ResultMeta, "output": OutputMeta, "step": Step}[kind])
