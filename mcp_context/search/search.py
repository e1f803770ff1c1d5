"""Finding matches in stored text, newest record first."""

import os
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mcp_context.config.policy import RETRIEVAL, is_named, is_retrieval
from mcp_context.errors import StoreError
from mcp_context.search import index
from mcp_context.search.index import Member, Place, Segment
from mcp_context.search.pattern import Pattern
from mcp_context.store.database import Conflict
from mcp_context.store.records import Record
from mcp_context.store.store import Conversation, Store

LONG_LINE_BYTES = 400
_CLIP_BYTES = 120
# Less than this is quicker to decode again than to index.
_UNINDEXED_BYTES = 32 * 1024
_UNINDEXED_CONVERSATIONS = 8
_BATCH, _MOST_THREADS = 16, 4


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
        owner, record = store.owned_record(namespace, ref, conversation)
        yield from _hits(owner, record, record.text().encode(), pattern, context)
        return
    found: Conversation | None = None
    results: set[tuple[int, int]] = set()
    for _, id, seq in _candidates(store, namespace, conversation, pattern):
        found = found if found and found.id == id else store.conversation_by_id(id)
        if not found or not (candidate := store.record_at(id, seq)):
            continue
        own_tool = candidate.meta.get("tool", "")
        # Answers of the retrieval tools are copies of other history.
        if is_named(own_tool, (tool,)) if tool else not is_retrieval(own_tool):
            text = _without_retrieval_calls(candidate, candidate.text().encode())
            # What a hook stored on arrival comes again as a result when the array is folded.
            if candidate.kind == "result":
                results.add((id, hash(text)))
            if candidate.kind != "output" or (id, hash(text)) not in results:
                yield from _hits(found, candidate, text, pattern, context)


def _candidates(store: Store, namespace: str, name: str | None, pattern: Pattern) -> Iterator[tuple[float, int, int]]:
    """The time, conversation and seq of each record that may match. Their order does not depend on the index."""
    behind = _behind(store, namespace, name)
    stored = index.places(store, namespace, behind[0] if name else None, pattern.required_words)
    tails = {each.id: each for each in behind if each.indexed_size < each.size}
    # Another process may since have indexed a part of a tail.
    places = [p for p in stored if p.conversation not in tails or p.first_seq < tails[p.conversation].indexed_length]
    places += [Place(each.used, each.id, each.indexed_length) for each in tails.values()]
    places.sort(reverse=True)
    scans = _in_threads(lambda place: [*_matching_at(store, place, tails.get(place.conversation), pattern)], places)
    waiting: list[tuple[float, int, int]] = []
    for place in places:
        while waiting and waiting[-1] > place:
            yield waiting.pop()
        for member in next(scans):
            insort(waiting, (member.at, place.conversation, member.seq))
    yield from reversed(waiting)


def _in_threads(scan: Callable[[Place], list[Member]], places: list[Place]) -> Iterator[list[Member]]:
    """Like `map`, a little ahead of its reader. The database, Zstandard and RE2 all release the interpreter's lock."""
    # Most searches end before threads would pay.
    yield from map(scan, places[: 2 * _BATCH])
    if len(places) <= 2 * _BATCH:
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    count = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(count) as threads:
        ahead: list[Future[list[list[Member]]]] = []
        for start in range(2 * _BATCH, len(places), _BATCH):
            ahead.append(threads.submit(lambda batch: [*map(scan, batch)], places[start : start + _BATCH]))
            if len(ahead) > count:
                yield from ahead.pop(0).result()
        for batch in ahead:
            yield from batch.result()


def _behind(store: Store, namespace: str, name: str | None) -> list[Conversation]:
    """The named conversation, or those with unindexed records, once all that is worth it has been indexed."""

    def look() -> list[Conversation]:
        return [store.existing(namespace, name)] if name else store.conversations(namespace, unindexed=True)

    behind = look()
    crowded = len(behind) > _UNINDEXED_CONVERSATIONS
    due = [each for each in behind if crowded or each.size - each.indexed_size > _UNINDEXED_BYTES]
    # A store that is being written, or cannot be, is searched without the index.
    with suppress(StoreError), store.database.without_waiting():
        for each in due:
            index.seal(store, each)
    return look() if due else behind


def _matching_at(store: Store, place: Place, tail: Conversation | None, pattern: Pattern) -> Iterator[Member]:
    if tail and place.first_seq == tail.indexed_length:
        with suppress(Conflict):  # deleted meanwhile
            for built in index.build(store.records(tail, place.first_seq)):
                yield from _matching(built, pattern)
    elif segment := index.load(store, place.conversation, place.first_seq):
        yield from (each for each in _matching(segment, pattern) if not tail or each.seq < tail.indexed_length)


def _matching(segment: Segment, pattern: Pattern) -> Iterator[Member]:
    """The members that hold the start of a match."""
    if pattern.is_anchored_to_text:
        yield from segment.members()
    elif match := pattern.regex.search(segment.text):
        members = segment.members()
        while match:
            following = bisect_right(members, match.start(), key=lambda member: member.start)
            yield members[following - 1]
            match = following < len(members) and pattern.regex.search(segment.text, members[following].start)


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


def _without_retrieval_calls(record: Record, text: bytes) -> bytes:
    """A search must not find the call that asked for it."""
    if record.kind != "message" or not any(name.encode() in text for name in RETRIEVAL):
        return text
    return record.text_without_retrieval().encode()
