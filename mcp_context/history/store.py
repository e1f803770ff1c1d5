"""Conversations and their records, on any of the databases. Records are never changed, and only the user deletes."""

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from mcp_context import jsontext, limits
from mcp_context.errors import InputError, NotFound, StoreError
from mcp_context.history import packing
from mcp_context.history.database import Conflict, Connection, Database
from mcp_context.history.records import REF, Kind, Record, ref_of
from mcp_context.history.sqlite import Sqlite

_KINDS: tuple[Kind, ...] = get_args(Kind)
# Below this size, a body costs less to repeat than to look up.
_SHARED_FROM_BYTES = 1024
_BATCH = 256
_CONVERSATIONS = "SELECT id, name, created, used, length, rounds, size, indexed_length, indexed_size FROM conversations"
_RECORDS = (
    "SELECT r.kind, r.ref, r.at, r.meta, coalesce(r.body, b.data), r.seq"
    " FROM records r LEFT JOIN blobs b ON b.digest = r.digest"
)


class Conversation(NamedTuple):
    id: int
    name: str
    created: float
    used: float
    length: int
    """How many records it has."""
    rounds: int
    size: int
    """Bytes of originals, before compression."""
    indexed_length: int
    indexed_size: int


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def close(self) -> None:
        self.database.close()

    def ping(self) -> None:
        """Raises StoreError unless the store answers."""
        self._rows("SELECT id FROM conversations LIMIT 1")

    def namespaces(self) -> list[str]:
        return sorted(_text(row[0]) for row in self._rows("SELECT DISTINCT namespace FROM conversations"))

    def conversations(self, namespace: str, *, unindexed: bool = False) -> list[Conversation]:
        """Last used first."""
        only = " AND indexed_size < size" if unindexed else ""
        rows = self._rows(f"{_CONVERSATIONS} WHERE namespace = ?{only} ORDER BY used DESC, id DESC", key(namespace))
        return [_conversation(row) for row in rows]

    def conversation(self, namespace: str, name: str) -> Conversation | None:
        rows = self._rows(f"{_CONVERSATIONS} WHERE namespace = ? AND name = ?", key(namespace), key(name))
        return _conversation(rows[0]) if rows else None

    def conversation_by_id(self, id: int) -> Conversation | None:
        rows = self._rows(f"{_CONVERSATIONS} WHERE id = ?", id)
        return _conversation(rows[0]) if rows else None

    def existing(self, namespace: str, name: str) -> Conversation:
        found = self.conversation(namespace, name)
        if found is None:
            raise NotFound(
                f"Unknown conversation {name[:80]!r}: nothing is stored under that id. Use the id from a reply of "
                "fold_history, prune_results, fit_context or truncate_output, the calls that fill the store."
            )
        return found

    def claim(self, namespace: str, name: str, at: float) -> Conversation:
        """Inside `database.writing()`: the conversation, made if need be, and closed to other writers."""
        with self.database.writing() as connection:
            connection.execute(
                "INSERT INTO conversations (namespace, name, created, used) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (namespace, name) DO UPDATE SET used = conversations.used",
                (key(namespace), key(name), at, at),
            )
            return self.existing(namespace, name)

    def append(
        self, namespace: str, conversation: Conversation, records: Sequence[Record], rounds: int | None = None
    ) -> Conversation:
        """Add records, durably, and return the conversation as it then stands.

        Raises:
            Conflict: The conversation is no longer as given, or a ref is taken.
        """
        rows, blobs, size = _encoded(key(namespace), conversation, records)
        after = conversation._replace(
            used=max([conversation.used, *(record.at for record in records)]),
            length=conversation.length + len(rows),
            rounds=conversation.rounds if rounds is None else rounds,
            size=conversation.size + size,
        )
        with self.database.writing() as connection:
            moved = connection.execute(
                "UPDATE conversations SET used = ?, length = ?, rounds = ?, size = ? WHERE id = ? AND length = ?",
                (after.used, after.length, after.rounds, after.size, conversation.id, conversation.length),
            )
            if moved.rowcount != 1:
                raise Conflict("The conversation changed during the call. Try again.")
            if blobs:
                connection.executemany("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", sorted(blobs.items()))
            connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return after

    def records(self, conversation: Conversation, start: int = 0, stop: int | None = None) -> Iterator[Record]:
        stop = conversation.length if stop is None else min(stop, conversation.length)
        for first in range(start, stop, _BATCH):
            last = min(first + _BATCH, stop)
            where = "WHERE r.conversation = ? AND r.seq >= ? AND r.seq < ? ORDER BY r.seq"
            rows = self._rows(f"{_RECORDS} {where}", conversation.id, first, last)
            if len(rows) != last - first:
                if self.conversation_by_id(conversation.id):
                    raise StoreError("The store is corrupt: records are missing. Restore it from a backup.")
                raise Conflict("The conversation was deleted during the call.")
            yield from map(_record, rows)

    def locate(self, namespace: str, ref: str, name: str | None = None) -> tuple[Conversation, int]:
        """A ref's conversation and place. With `name`, the refs of other conversations are unknown."""
        if isinstance(ref, str) and REF.fullmatch(ref):
            rows = self._rows(
                "SELECT c.id, r.seq FROM records r JOIN conversations c ON c.id = r.conversation"
                " WHERE r.ref = ? AND c.namespace = ?",
                int(ref[1:]),
                key(namespace),
            )
            if rows and (found := self.conversation_by_id(rows[0][0])) and name in (None, found.name):
                return found, rows[0][1]
            if (former := self.deleted_from(namespace, ref)) is not None and name in (None, former):
                raise NotFound(f"The original of ref={ref} was deleted by the user. Do not retry: it is gone for good.")
        raise NotFound(f"Unknown ref {str(ref)[:40]!r}. Copy it exactly from a placeholder or a grep_history hit.")

    def record(self, namespace: str, ref: str, name: str | None = None) -> Record:
        conversation, seq = self.locate(namespace, ref, name)
        return next(self.records(conversation, seq, seq + 1))

    def deleted_from(self, namespace: str, ref: str) -> str | None:
        """The name of the deleted conversation that held this ref."""
        rows = self._rows("SELECT name FROM deleted_refs WHERE ref = ? AND namespace = ?", int(ref[1:]), key(namespace))
        return _text(rows[0][0]) if rows else None

    def move(self, namespace: str, source: str, target: str, at: float) -> None:
        """Hand a conversation that holds only outputs to another, refs unchanged."""
        with self.database.writing() as connection:
            if moved := self.conversation(namespace, source):
                records = list(self.records(moved))
                self._remove(connection, moved)
                self.append(namespace, self.claim(namespace, target, at), records)

    def delete(self, conversations: Sequence[Conversation]) -> None:
        """Remove conversations from the files and the index. Only their refs and names are remembered."""
        for conversation in conversations:
            with self.database.writing() as connection:
                connection.execute("UPDATE conversations SET used = used WHERE id = ?", (conversation.id,))
                connection.execute(
                    "INSERT INTO deleted_refs SELECT r.ref, c.namespace, c.name"
                    " FROM records r JOIN conversations c ON c.id = r.conversation"
                    " WHERE c.id = ? AND r.ref IS NOT NULL ON CONFLICT DO NOTHING",
                    (conversation.id,),
                )
                self._remove(connection, conversation)
        self.database.reclaim()

    def index(self, namespace: str) -> None:
        """Bring the search index up to date. Searches are right without it, only slower."""
        from mcp_context.history.segments import seal  # which imports this module

        for conversation in self.conversations(namespace, unindexed=True):
            seal(self, conversation)

    def _remove(self, connection: Connection, conversation: Conversation) -> None:
        query = "SELECT DISTINCT digest FROM records WHERE conversation = ? AND digest IS NOT NULL"
        digests = [row[0] for row in connection.execute(query, (conversation.id,)).fetchall()]
        for table, column in (("segments", "conversation"), ("records", "conversation"), ("conversations", "id")):
            connection.execute(f"DELETE FROM {table} WHERE {column} = ?", (conversation.id,))
        connection.executemany(
            "DELETE FROM blobs WHERE digest = ? AND NOT EXISTS (SELECT 1 FROM records WHERE digest = ?)",
            [(digest, digest) for digest in digests],
        )

    def _rows(self, sql: str, *parameters: Any) -> list[Any]:
        with self.database.reading() as connection:
            return connection.execute(sql, parameters).fetchall()


def open_store(location: "str | os.PathLike[str] | None" = None) -> Store:
    """A SQLite path, `:memory:` or a `postgresql://` URL; by default, a file in the user's data folder."""
    location = os.fspath(location or default_location())
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from mcp_context.history.postgres import Postgres
        except ImportError as error:
            raise StoreError("A PostgreSQL store needs the `postgres` extra of mcp-context. Install it.") from error
        return Store(Postgres(location))
    if "://" in location:
        raise InputError("A store is a file's path, `:memory:` or a `postgresql://` URL.")
    return Store(Sqlite(os.path.expanduser(location)))  # noqa: PTH111


def default_location() -> str:
    from platformdirs import user_data_path

    return str(user_data_path("mcp-context", appauthor=False) / "history.db")


def key(name: str) -> bytes:
    """A namespace's or conversation's name as it is stored."""
    if len(name) > limits.NAME_CHARS:
        raise InputError(f"A name is limited to {limits.NAME_CHARS} characters, and this one has {len(name)}.")
    return name.encode(errors="surrogatepass")


def _text(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


def _conversation(row: Any) -> Conversation:
    return Conversation(row[0], _text(row[1]), *row[2:])


def _record(row: Any) -> Record:
    kind, ref, at, meta, body, seq = row
    ref = None if ref is None else ref_of(ref)
    return Record(_KINDS[kind], ref, at, packing.parse(meta), packing.parse(packing.unpack(body)), seq)


def _encoded(
    namespace: bytes, conversation: Conversation, records: Sequence[Record]
) -> tuple[list[tuple[Any, ...]], dict[bytes, bytes], int]:
    """Rows, the bodies that they share by digest, and the size of the originals."""
    space = zlib.crc32(namespace) >> 1
    rows, blobs, size = [], {}, 0
    for seq, record in enumerate(records, conversation.length):
        data = jsontext.to_bytes(record.body)
        body, digest = packing.pack(data), None
        if record.ref and len(data) >= _SHARED_FROM_BYTES:
            # Namespaces share nothing, not even storage.
            digest = hashlib.sha256(b"%d:%s" % (len(namespace), namespace) + data).digest()[:20]
            blobs[digest] = body
        size += len(data) if record.ref else 0
        ref, meta = record.ref and int(record.ref[1:]), jsontext.to_bytes(record.meta)
        kind = _KINDS.index(record.kind)
        rows.append((conversation.id, seq, kind, ref, space, record.at, meta, None if digest else body, digest))
    return rows, blobs, size
