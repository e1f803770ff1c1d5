"""A conversation's messages as they were given, in the order of their arrival, every branch included."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from mcp_context import jsontext
from mcp_context.errors import InputError
from mcp_context.formats.base import Content, Message, put
from mcp_context.store.records import Record
from mcp_context.store.store import Conversation, Store

_PAGE_CHARS = 256 * 1024


class Page(NamedTuple):
    text: str
    """JSON Lines."""
    next_page: int | None


def whole(record: Record, contents: Mapping[str, Content]) -> Message:
    """A message record with its results put back."""
    message: Message = record.body
    for ref, path in zip(record.meta.get("results", ()), record.meta.get("paths", ()), strict=True):
        message = put(message, path, {}, contents[ref])
    return message


def messages(records: Iterable[Record]) -> Iterator[Message]:
    """An output that came outside any array appears as `{"ref", "tool", "output"}`."""
    contents: dict[str, Content] = {}
    for record in records:
        if record.kind == "result" and record.ref:
            contents[record.ref] = record.body
        elif record.kind == "message":
            yield whole(record, contents)
        elif record.kind == "output":
            yield {"ref": record.ref, "tool": record.meta["tool"], "output": record.body}


def page(store: Store, conversation: Conversation, number: int) -> Page:
    lines: list[str] = []
    current, size = 1, 0
    for message in messages(store.records(conversation)):
        if size >= _PAGE_CHARS:
            if current == number:
                return Page("".join(lines), number + 1)
            lines, current, size = [], current + 1, 0
        lines.append(jsontext.line(message))
        size += len(lines[-1])
    if current != number:
        raise InputError(f"`page` {number} is out of range: this conversation has pages 1 to {current}.")
    return Page("".join(lines), None)
