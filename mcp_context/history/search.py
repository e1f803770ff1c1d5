"""Finding matches in stored text, newest record first."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mcp_context.errors import StoreError
from mcp_context.history import segments
from mcp_context.history.pattern import Pattern
from mcp_context.history.records import Record
from mcp_context.history.segments import Sealed, Segment
from mcp_context.history.store import Conversation, Store
from mcp_context.tool_names import RETRIEVAL, is_retrieval

LONG_LINE_BYTES = 400
_CLIP_BYTES = 120
# Less than this is quicker to decode again than to index.
_UNINDEXED_BYTES = 32 * 1024
_UNINDEXED_CONVERSATIONS = 8


class Hit(NamedTuple):
    conversation: Conversation
    record: Record
    line: int
    text: str
    offset: int | None
    """For a line so long that `text` is only the part around one match: the character at which that part starts."""
    before: list[str]
    after: list[str]


def search(
    store: Store,
    namespace: str,
    pattern: Pattern,
    *,
    conversation: str | None = None,
    ref: str | None = None,
    tool: str | None = None,
    context: int = 0,
) -> Iterator[Hit]:
    """Every hit, lazily. Without `conversation` or `ref`, in the whole namespace."""
    if ref is not None:
        owner, seq = store.locate(namespace, ref, conversation)
        record = next(store.records(owner, seq, seq + 1))
        yield from _hits(owner, record, record.text().encode(), pattern, context)
        return
    for segment in _segments(store, namespace, conversation, pattern.needles):
        matching = _matching(segment, pattern)
        if not matching or not (found := store.conversation_by_id(segment.conversation)):
            continue
        for index in reversed(matching):
            seq = segment.seqs[index]
            record = next(store.records(found, seq, seq + 1))
            own_tool = record.meta.get("tool", "")
            # Answers of the retrieval tools are copies of other history.
            if _is_tool(own_tool, tool) if tool else not is_retrieval(own_tool):
                end = segment.starts[index + 1] if index + 1 < len(segment.starts) else len(segment.text)
                text = segment.text[segment.starts[index] : end - 1]
                yield from _hits(found, record, _without_retrieval_calls(record, text), pattern, context)


def _segments(store: Store, namespace: str, name: str | None, needles: list[str]) -> Iterator[Segment]:
    def behind() -> list[Conversation]:
        return [store.existing(namespace, name)] if name else store.conversations(namespace, unindexed=True)

    pending = behind()
    crowded = len(pending) > _UNINDEXED_CONVERSATIONS
    if due := [each for each in pending if crowded or each.size - each.indexed_size > _UNINDEXED_BYTES]:
        with suppress(StoreError):  # a store that cannot be written can still be searched
            for each in due:
                segments.seal(store, each)
        pending = behind()
    places: list[Segment | Sealed] = [*segments.sealed(store, namespace, pending[0] if name else None, needles)]
    for each in pending:
        if each.indexed_size < each.size:
            places += segments.build(each.id, store.records(each, each.indexed_length))
    places.sort(key=lambda place: (place.at, place.seqs[0] if isinstance(place, Segment) else place.first_seq))
    unindexed_from = {each.id: each.indexed_length for each in pending if each.indexed_size < each.size}
    for place in reversed(places):
        if isinstance(place, Segment):
            yield place
        elif segment := segments.load(store, place):
            # Another process may since have indexed records that were just decoded here.
            count = bisect_right(segment.seqs, unindexed_from.get(place.conversation, segment.seqs[-1] + 1) - 1)
            if count < len(segment.seqs):
                text = segment.text[: segment.starts[count]]
                segment = segment._replace(seqs=segment.seqs[:count], starts=segment.starts[:count], text=text)
            yield segment


def _matching(segment: Segment, pattern: Pattern) -> list[int]:
    """Which of a segment's records hold the start of a match."""
    found: list[int] = []
    following = 0
    while following < len(segment.starts) and (match := pattern.regex.search(segment.text, segment.starts[following])):
        following = bisect_right(segment.starts, match.start())
        found.append(following - 1)
    return found


def _hits(conversation: Conversation, record: Record, text: bytes, pattern: Pattern, context: int) -> Iterator[Hit]:
    position, line, start, end = 0, 0, 0, -1
    counted, characters = 0, 0
    while position < len(text) and (match := pattern.regex.search(text, position)):
        at = match.start()
        if at == len(text) and text.endswith(b"\n"):
            return
        if at > end:
            line += text.count(b"\n", end + 1, at) + 1
            start, end = text.rfind(b"\n", 0, at) + 1, _line_end(text, at)
        if end - start <= LONG_LINE_BYTES:
            shown, offset, position = text[start:end].decode(), None, end + 1
        else:
            left = _boundary(text, max(start, at - _CLIP_BYTES))
            right = _boundary(text, min(end, min(match.end(), at + LONG_LINE_BYTES) + _CLIP_BYTES))
            characters += len(text[counted:left].decode())
            counted, offset = left, characters
            shown = "…" * (left > start) + text[left:right].decode() + "…" * (right < end)
            position = match.end() if match.end() > at else end + 1
        yield Hit(conversation, record, line, shown, offset, *_around(text, start, end, context))


def _around(text: bytes, start: int, end: int, count: int) -> tuple[list[str], list[str]]:
    before: list[str] = []
    after: list[str] = []
    while len(before) < count and start:
        stop, start = start - 1, text.rfind(b"\n", 0, start - 1) + 1
        before.insert(0, _clipped(text, start, stop))
    while len(after) < count and end + 1 < len(text):
        begin, end = end + 1, _line_end(text, end + 1)
        after.append(_clipped(text, begin, end))
    return before, after


def _clipped(text: bytes, start: int, end: int) -> str:
    stop = _boundary(text, min(end, start + LONG_LINE_BYTES))
    return text[start:stop].decode() + "…" * (stop < end)


def _line_end(text: bytes, position: int) -> int:
    end = text.find(b"\n", position)
    return len(text) if end < 0 else end


def _boundary(text: bytes, position: int) -> int:
    while position < len(text) and text[position] & 0xC0 == 0x80:
        position -= 1
    return position


def _is_tool(name: str, asked: str) -> bool:
    """Hosts prefix the names of MCP tools."""
    name, asked = name.lower(), asked.lower()
    return name == asked or name.endswith(f"__{asked}")


def _without_retrieval_calls(record: Record, text: bytes) -> bytes:
    """A search must not find the call that asked for it."""
    if record.kind != "message" or not any(name.encode() in text for name in RETRIEVAL):
        return text
    return record.text_without_retrieval().encode()
