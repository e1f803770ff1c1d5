"""The search index: a conversation's decoded text in compressed runs, each with the words that occur in it.

It is derived from the records, and only tells a search which of them to open.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mcp_context import jsontext
from mcp_context.search.meaning import every_form
from mcp_context.store import packing
from mcp_context.store.database import Conflict, RequiredWords
from mcp_context.store.records import Record
from mcp_context.store.rows import encode_name
from mcp_context.store.store import Conversation, Store

SEGMENT_BYTES = 256 * 1024
_MOST_WORD_BYTES = 2**20
_LOWER_WORDS = bytes(b if b > 127 or chr(b).isalnum() or chr(b) == "_" else 32 for b in range(256)).lower()


class Member(NamedTuple):
    """A record in a segment."""

    seq: int
    at: float
    start: int
    """Where its text starts in the segment's."""


class Segment(NamedTuple):
    text: bytes
    """Each member's, with a line break after it."""
    members: Callable[[], list[Member]]
    """Unpacked on demand, since most segments have no match."""


class Place(NamedTuple):
    """Where a segment is. These sort from oldest to newest."""

    at: float
    """Of its newest member."""
    conversation: int
    first_seq: int


def spaced_words(text: bytes) -> bytes:
    """UTF-8 without case, and with a space for all that is not part of a word."""
    return (text if text.isascii() else text.decode().casefold().encode()).translate(_LOWER_WORDS)


def build(records: Iterable[Record], onto: Segment | None = None, *, masked_too: bool = True) -> Iterator[Segment]:
    members, text = (onto.members(), bytearray(onto.text)) if onto else ([], bytearray())
    for record in records:
        if record.ref is None or not (own := every_form(record, masked_too=masked_too)):
            continue
        members.append(Member(record.seq, record.at, len(text)))
        text += own.encode()
        text += b"\n"
        if len(text) >= SEGMENT_BYTES:
            yield Segment(bytes(text), members.copy)
            members, text = [], bytearray()
    if members:
        yield Segment(bytes(text), members.copy)


def update(store: Store, namespace: str, stop: Callable[[], bool] = bool) -> None:
    """Bring a namespace's index up to date, or return soon after `stop()` is true. Searches are right without it."""
    for conversation in store.conversations(namespace, unindexed=True):
        if not stop():
            seal(store, conversation, stop)


def seal(store: Store, conversation: Conversation, stop: Callable[[], bool] = bool) -> None:
    """Index a conversation's new records, unless another process is doing the same."""
    with store.database.reading() as connection:
        last = connection.execute(
            "SELECT first_seq, size FROM segments WHERE conversation = ? ORDER BY first_seq DESC LIMIT 1",
            (conversation.id,),
        ).fetchone()
    onto = load(store, conversation.id, last[0]) if last and last[1] < SEGMENT_BYTES else None
    done = conversation.indexed_length
    if onto and onto.members()[-1].seq >= done:
        return
    with suppress(Conflict):
        for segment in build(store.records(conversation, done), onto):
            if stop():
                return
            done = _save(store, conversation.id, segment, done)
        with store.database.writing() as connection:
            connection.execute(
                "UPDATE conversations SET indexed_length = ?, indexed_size = ? WHERE id = ? AND indexed_length = ?",
                (conversation.length, conversation.size, conversation.id, done),
            )


def places(store: Store, namespace: str, conversation: Conversation | None, required: RequiredWords) -> list[Place]:
    """The stored segments that may hold the required words."""
    database = store.database
    holding, parameters = database.holding_words(required, among_few=bool(conversation)) if required else ("", [])
    if conversation:
        condition = f"(words IS NULL OR {holding}) AND conversation = ?" if required else "conversation = ?"
    else:
        # An index serves each half of the union, and then the work follows the number of candidates.
        ids = f"SELECT id FROM segments WHERE {holding} UNION ALL SELECT id FROM segments WHERE words IS NULL"
        condition = "(SELECT namespace FROM conversations c WHERE c.id = conversation) = ?"
        condition = f"id IN ({ids}) AND {condition}" if required else condition
    sql = f"SELECT at, conversation, first_seq FROM segments WHERE {condition}"
    parameters.append(conversation.id if conversation else encode_name(namespace))
    with database.reading() as connection:
        return [Place(*row) for row in connection.execute(sql, parameters).fetchall()]


def load(store: Store, conversation: int, first_seq: int) -> Segment | None:
    with store.database.reading() as connection:
        query = "SELECT directory, data FROM segments WHERE conversation = ? AND first_seq = ?"
        row = connection.execute(query, (conversation, first_seq)).fetchone()
    if row is None:
        return None
    return Segment(packing.unpack(row[1]), lambda: list(map(Member, *packing.parse(row[0]))))


def _words(text: bytes) -> str | None:
    """None for text that is all distinct words, such as base64, which costs less to scan than to index."""
    budget = min(max(len(text) // 3, 16 * 1024), _MOST_WORD_BYTES)
    spaced, start, size = spaced_words(text), 0, 0
    words: set[bytes] = set()
    # Piece by piece, so that a huge result takes little memory and lets other threads run.
    while start < len(spaced):
        end = spaced.find(b" ", start + SEGMENT_BYTES) + 1 or len(spaced)
        new = set(spaced[start:end].split()) - words
        start, size = end, size + sum(map(len, new)) + len(new)
        if size > budget:
            return None
        words |= new
    return b" ".join(word for word in words if len(word) >= 3).decode()


def _save(store: Store, conversation: int, segment: Segment, indexed_length: int) -> int:
    """Returns how many records are now indexed."""
    members = segment.members()
    place, indexed = (conversation, members[0].seq), max(members[-1].seq + 1, indexed_length)
    directory = packing.pack(jsontext.to_bytes(list(zip(*members, strict=True))))
    newest = max(member.at for member in members)
    row = (*place, newest, len(segment.text), _words(segment.text), directory, packing.pack(segment.text))
    with store.database.writing() as connection:
        claimed = connection.execute(
            "UPDATE conversations SET indexed_length = ? WHERE id = ? AND indexed_length = ?",
            (indexed, conversation, indexed_length),
        )
        if claimed.rowcount != 1:
            raise Conflict("Another process is indexing this conversation.")
        connection.execute("DELETE FROM segments WHERE conversation = ? AND first_seq = ?", place)
        connection.execute(
            "INSERT INTO segments (conversation, first_seq, at, size, words, directory, data)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            row,
        )
    return indexed
