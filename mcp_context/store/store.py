"""Conversations and their records, on any of the databases. Records are never changed, and only the user deletes."""

import hashlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from mcp_context import jsontext
from mcp_context.api import limits
from mcp_context.errors import InputError, NotFound, StoreError
from mcp_context.store import packing
from mcp_context.store.database import Conflict, Connection, Database
from mcp_context.store.records import REF, Kind, Record, ref_of
from mcp_context.store.sqlite import Sqlite

MIRROR_FILE = "history.jsonl"
_KINDS: tuple[Kind, ...] = get_args(Kind)
# Below this size, a body costs less to repeat than to look up.
_SHARED_FROM_BYTES = 1024
_BATCH = 256
_CONVERSATIONS = "SELECT id, name, created, used, length, rounds, size, indexed_length, indexed_size FROM conversations"
_RECORDS = (
    "SELECT r.kind, r.ref, r.at, r.meta, r.checksum, coalesce(r.body, b.data), r.seq"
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
        return self._append(conversation, _packed(key(namespace), records), rounds)

    def add(
        self, namespace: str, name: str, records: Sequence[Record], rounds: int | None = None, *, first: bool = False
    ) -> Conversation:
        """Append to a conversation as it stands, which is made if need be.

        Raises:
            Conflict: The records were to be the `first` and are not, or a ref is taken.
        """
        packed = _packed(key(namespace), records)  # before other writers have to wait
        with self.database.writing():
            conversation = self.claim(namespace, name, records[-1].at)
            if first and conversation.length:
                raise Conflict("The conversation was started elsewhere during the call. Try again.")
            return self._append(conversation, packed, rounds)

    def records(self, conversation: Conversation, start: int = 0, stop: int | None = None) -> Iterator[Record]:
        stop = conversation.length if stop is None else min(stop, conversation.length)
        for first in range(start, stop, _BATCH):
            last = min(first + _BATCH, stop)
            where = "WHERE r.conversation = ? AND r.seq >= ? AND r.seq < ? ORDER BY r.seq"
            rows = self._rows(f"{_RECORDS} {where}", conversation.id, first, last)
            if len(rows) != last - first:
                if self.conversation_by_id(conversation.id):
                    raise StoreError(packing.DAMAGED)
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
        return self.owned_record(namespace, ref, name)[1]

    def owned_record(self, namespace: str, ref: str, name: str | None = None) -> tuple[Conversation, Record]:
        # A second look says so if it was deleted meanwhile, and finds it if it was moved.
        for _ in range(2):
            conversation, seq = self.locate(namespace, ref, name)
            if (record := self.record_at(conversation.id, seq)) and record.ref == ref:
                return conversation, record
        raise StoreError(packing.DAMAGED)

    def record_at(self, conversation: int, seq: int) -> Record | None:
        rows = self._rows(f"{_RECORDS} WHERE r.conversation = ? AND r.seq = ?", conversation, seq)
        return _record(rows[0]) if rows else None

    def deleted_from(self, namespace: str, ref: str) -> str | None:
        """The name of the deleted conversation that held this ref."""
        rows = self._rows("SELECT name FROM deleted_refs WHERE ref = ? AND namespace = ?", int(ref[1:]), key(namespace))
        return _text(rows[0][0]) if rows else None

    def move(self, namespace: str, source: str, target: str, at: float) -> None:
        """Hand a conversation that holds only outputs to another, refs unchanged."""
        with self.database.writing(alone=True) as connection:
            if moved := self.conversation(namespace, source):
                records = list(self.records(moved))
                self._remove(connection, moved)
                heir = self.append(namespace, self.claim(namespace, target, at), records)
                connection.execute("UPDATE mirrors SET conversation = ? WHERE conversation = ?", (heir.id, moved.id))

    def note_mirror(self, conversation: Conversation, path: "os.PathLike[str]") -> None:
        """Remember a file that must go when the conversation does."""
        row = (conversation.id, os.fsencode(path))
        with self.database.writing() as connection:
            connection.execute("INSERT INTO mirrors VALUES (?, ?) ON CONFLICT DO NOTHING", row)

    def delete(self, conversations: Sequence[Conversation]) -> None:
        """Remove conversations from the files, the index and their mirrors. Only refs and names are remembered."""
        for conversation in conversations:
            # Alone, or a body that another writer is sharing or deleting just now could be lost, or left behind.
            with self.database.writing(alone=True) as connection:
                connection.execute(
                    "INSERT INTO deleted_refs SELECT r.ref, c.namespace, c.name"
                    " FROM records r JOIN conversations c ON c.id = r.conversation"
                    " WHERE c.id = ? AND r.ref IS NOT NULL ON CONFLICT DO NOTHING",
                    (conversation.id,),
                )
                self._remove(connection, conversation)
                for (path,) in self._rows("SELECT path FROM mirrors WHERE conversation = ?", conversation.id):
                    _remove_mirror(os.path.dirname(os.fsdecode(path)))  # noqa: PTH120
                connection.execute("DELETE FROM mirrors WHERE conversation = ?", (conversation.id,))
        self.database.reclaim()

    def index(self, namespace: str, stop: Callable[[], bool] = bool) -> None:
        """Bring the search index up to date, or return soon after `stop()` is true. Searches are right without it."""
        from mcp_context.search.index import seal  # which imports this module

        for conversation in self.conversations(namespace, unindexed=True):
            if not stop():
                seal(self, conversation, stop)

    def _append(self, conversation: Conversation, packed: "_Packed", rounds: int | None) -> Conversation:
        after = conversation._replace(
            used=max(conversation.used, packed.newest),
            length=conversation.length + len(packed.rows),
            rounds=conversation.rounds if rounds is None else rounds,
            size=conversation.size + packed.size,
        )
        rows = [(conversation.id, seq, *row) for seq, row in enumerate(packed.rows, conversation.length)]
        with self.database.writing() as connection:
            moved = connection.execute(
                "UPDATE conversations SET used = ?, length = ?, rounds = ?, size = ? WHERE id = ? AND length = ?",
                (after.used, after.length, after.rounds, after.size, conversation.id, conversation.length),
            )
            if moved.rowcount != 1:
                raise Conflict("The conversation changed during the call. Try again.")
            if packed.blobs:
                connection.executemany("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", packed.blobs)
            connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return after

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
            from mcp_context.store.postgres import Postgres
        except ImportError as error:
            raise StoreError("A PostgreSQL store needs the `postgres` extra of mcp-context. Install it.") from error
        return Store(Postgres(location).open())
    if "://" in location:
        raise InputError("A store is a file's path, `:memory:` or a `postgresql://` URL.")
    return Store(Sqlite(os.path.expanduser(location)).open())  # noqa: PTH111


def default_location() -> str:
    from platformdirs import user_data_path

    return str(user_data_path("mcp-context", appauthor=False) / "history.db")


def _remove_mirror(folder: "str | os.PathLike[str]") -> None:
    """A conversation's own folder in a mirror. Whatever else someone has put there stays."""
    try:
        os.unlink(os.path.join(folder, MIRROR_FILE))  # noqa: PTH108, PTH118
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise StoreError(f"The mirror in {folder} cannot be removed: {error.strerror}.") from error
    with suppress(OSError):
        os.rmdir(folder)  # noqa: PTH106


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
    kind, ref, at, meta, checksum, body, seq = row
    try:
        sound = checksum == _checksum(kind, ref, at, meta)
    except (struct.error, TypeError):
        sound = False
    if not sound:
        raise StoreError(packing.DAMAGED)
    ref = None if ref is None else ref_of(ref)
    return Record(_KINDS[kind], ref, at, packing.parse(meta), packing.parse(body), seq)


def _checksum(kind: int, ref: int | None, at: float, meta: bytes) -> int:
    """Of all but the body, which has its own. Adding zero turns -0.0 into the 0.0 that SQLite gives back."""
    return zlib.crc32(meta, zlib.crc32(struct.pack("<qqd", kind, ref or 0, at + 0.0))) >> 1


class _Packed(NamedTuple):
    rows: list[tuple[Any, ...]]
    """Without their conversation and seq."""
    blobs: list[tuple[bytes, bytes]]
    """Shared bodies in the order of their digests, so that two writers cannot deadlock."""
    size: int
    newest: float


def _packed(namespace: bytes, records: Sequence[Record]) -> _Packed:
    space = zlib.crc32(namespace) >> 1
    rows, blobs, size = [], {}, 0
    for record in records:
        data = jsontext.to_bytes(record.body)
        body, digest = packing.pack(data), None
        if record.ref and len(data) >= _SHARED_FROM_BYTES:
            # Namespaces share nothing, not even storage.
            hashed = hashlib.sha256(b"%d:%s" % (len(namespace), namespace))
            hashed.update(data)
            digest = hashed.digest()[:20]
            blobs[digest] = body
        size += len(data) if record.ref else 0
        kind, ref = _KINDS.index(record.kind), int(record.ref[1:]) if record.ref else None
        meta = packing.pack(jsontext.to_bytes(record.meta))
        checksum = _checksum(kind, ref, record.at, meta)
        rows.append((kind, ref, space, record.at, meta, checksum, digest, None if digest else body))
    return _Packed(rows, sorted(blobs.items()), size, max((record.at for record in records), default=0.0))
