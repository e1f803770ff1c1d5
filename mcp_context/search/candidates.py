"""The records that may match a pattern, newest first, by the index and by a scan of what it lacks."""

import os
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import suppress

from mcp_context.errors import StoreError
from mcp_context.search import index
from mcp_context.search.index import Member, Place, Segment
from mcp_context.search.pattern import Pattern
from mcp_context.store.database import Conflict
from mcp_context.store.store import Conversation, Store

# Less than this is quicker to decode again than to index.
_UNINDEXED_BYTES = 32 * 1024
_UNINDEXED_CONVERSATIONS = 8
_BATCH, _MOST_THREADS = 16, 4


def candidates(
    store: Store, namespace: str, name: str | None, pattern: Pattern, *, masked: bool
) -> Iterator[tuple[float, int, int]]:
    """The time, conversation and seq of each record that may match. Their order does not depend on the index."""
    behind = _behind(store, namespace, name)
    stored = index.places(store, namespace, behind[0] if name else None, pattern.required_words)
    tails = {each.id: each for each in behind if each.indexed_size < each.size}
    # Another process may since have indexed a part of a tail.
    places = [p for p in stored if p.conversation not in tails or p.first_seq < tails[p.conversation].indexed_length]
    places += [Place(each.used, each.id, each.indexed_length) for each in tails.values()]
    places.sort(reverse=True)
    scans = _in_threads(
        lambda place: [*_matching_at(store, place, tails.get(place.conversation), pattern, masked)], places
    )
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


def _matching_at(
    store: Store, place: Place, tail: Conversation | None, pattern: Pattern, masked: bool
) -> Iterator[Member]:
    if tail and place.first_seq == tail.indexed_length:
        with suppress(Conflict):  # deleted meanwhile
            for built in index.build(store.records(tail, place.first_seq), masked_too=masked):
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
