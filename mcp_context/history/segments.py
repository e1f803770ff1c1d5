"""The search index: a conversation's decoded text in compressed runs, each with the words that occur in it.

It is derived from the records, and built off the request path.
"""

import string
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcp_context import jsontext
from mcp_context.history import packing
from mcp_context.history.database import Conflict
from mcp_context.history.records import Record
from mcp_context.history.store import Conversation, Store, key

_SEGMENT_BYTES = 256 * 1024
_WORD = (string.ascii_letters + string.digits + "_").encode()
_LOWER_WORDS = bytes(byte if byte in _WORD else 32 for byte in range(256)).lower()


class Segment(NamedTuple):
    conversation: int
    at: float
    seqs: list[int]
    starts: list[int]
    """Where each record's text starts in `text`."""
    text: bytes


class Sealed(NamedTuple):
    """A stored segment, not yet loaded."""

    conversation: int
    at: float
    first_seq: int


def words_in(text: bytes) -> list[bytes]:
    return text.translate(_LOWER_WORDS).split()


def build(conversation: int, records: Iterable[Record], onto: Segment | None = None) -> Iterator[Segment]:
    seqs, starts, text = (onto.seqs, onto.starts, bytearray(onto.text)) if onto else ([], [], bytearray())
    at = onto.at if onto else 0.0
    for record in records:
        if record.ref is None or not (own := record.text()):
            continue
        seqs.append(record.seq)
        starts.append(len(text))
        text += own.encode()
        text += b"\n"
        at = max(at, record.at)
        if len(text) >= _SEGMENT_BYTES:
            yield Segment(conversation, at, seqs, starts, bytes(text))
            seqs, starts, text = [], [], bytearray()
    if seqs:
        yield Segment(conversation, at, seqs, starts, bytes(text))


def seal(store: Store, conversation: Conversation) -> None:
    """Index a conversation's new records, unless another process is doing the same."""
    try:
        with store.database.reading() as connection:
            last = connection.execute(
                "SELECT first_seq, size FROM segments WHERE conversation = ? ORDER BY first_seq DESC LIMIT 1",
                (conversation.id,),
            ).fetchone()
        onto = load(store, Sealed(conversation.id, 0, last[0])) if last and last[1] < _SEGMENT_BYTES else None
        if onto and onto.seqs[-1] >= conversation.indexed_length:
            return
        done = conversation.indexed_length
        for segment in build(conversation.id, store.records(conversation, done), onto):
            _save(store, segment, done)
            done = segment.seqs[-1] + 1
        with store.database.writing() as connection:
            connection.execute(
                "UPDATE conversations SET indexed_length = ?, indexed_size = ? WHERE id = ? AND indexed_length = ?",
                (conversation.length, conversation.size, conversation.id, done),
            )
    except Conflict:
        return


def sealed(store: Store, namespace: str, conversation: Conversation | None, needles: list[str]) -> list[Sealed]:
    """The stored segments that may hold every needle."""
    sql = "SELECT s.conversation, s.at, s.first_seq FROM segments s JOIN conversations c ON c.id = s.conversation"
    parameters: list[object] = [conversation.id if conversation else key(namespace)]
    sql += " WHERE c.id = ?" if conversation else " WHERE c.namespace = ?"
    if needles and not conversation:
        holding, more = store.database.holding_words(needles)
        sql += f" AND s.id IN ({holding} UNION ALL SELECT id FROM segments WHERE words IS NULL)"
        parameters += more
    with store.database.reading() as connection:
        return [Sealed(*row) for row in connection.execute(sql, parameters).fetchall()]


def load(store: Store, place: Sealed) -> Segment | None:
    with store.database.reading() as connection:
        row = connection.execute(
            "SELECT at, directory, data FROM segments WHERE conversation = ? AND first_seq = ?",
            (place.conversation, place.first_seq),
        ).fetchone()
    if row is None:
        return None
    seqs, starts = packing.parse(packing.unpack(row[1]))
    return Segment(place.conversation, row[0], seqs, starts, packing.unpack(row[2]))


def _save(store: Store, segment: Segment, indexed_length: int) -> None:
    words = b" ".join(set(words_in(segment.text)))
    # Text that is all distinct words, such as base64, costs less to scan than to index.
    worth_indexing = len(words) <= max(len(segment.text) // 3, 16 * 1024)
    place = (segment.conversation, segment.seqs[0])
    directory = packing.pack(jsontext.to_bytes([segment.seqs, segment.starts]))
    row = (segment.at, len(segment.text), words.decode() if worth_indexing else None, directory)
    data = packing.pack(segment.text)
    with store.database.writing() as connection:
        claimed = connection.execute(
            "UPDATE conversations SET indexed_length = ? WHERE id = ? AND indexed_length = ?",
            (segment.seqs[-1] + 1, segment.conversation, indexed_length),
        )
        if claimed.rowcount != 1:
            raise Conflict("Another process is indexing this conversation.")
        connection.execute("DELETE FROM segments WHERE conversation = ? AND first_seq = ?", place)
        connection.execute(
            "INSERT INTO segments (conversation, first_seq, at, size, words, directory, data)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*place, *row, data),
        )
