"""The store's database as one SQLite file, which any number of processes may write at once."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from mcp_context.errors import StoreError
from mcp_context.history.database import FORMAT_VERSION, SCHEMA, Conflict, Connection, Database, check_version

MEMORY = ":memory:"
_APPLICATION_ID = int.from_bytes(b"mcpc")
_BUSY_SECONDS = 60
_IDLE_CONNECTIONS = 4
_WORD_INDEX = [
    """CREATE VIRTUAL TABLE segment_words USING fts5(
        words, content=segments, content_rowid=id, tokenize='trigram case_sensitive 1', detail=none, columnsize=0)""",
    """CREATE TRIGGER segment_added AFTER INSERT ON segments BEGIN
        INSERT INTO segment_words (rowid, words) VALUES (new.id, new.words); END""",
    """CREATE TRIGGER segment_removed AFTER DELETE ON segments BEGIN
        INSERT INTO segment_words (segment_words, rowid, words) VALUES ('delete', old.id, old.words); END""",
]


class Sqlite(Database):
    def __init__(self, path: str) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._thread = threading.local()
        self._closed = False
        # SQLite's own wait for the write lock sleeps and polls, so this process's threads queue here instead.
        self._writer = threading.RLock()
        # A database in memory is its one connection.
        self._reader: AbstractContextManager[Any] = self._writer if path == MEMORY else nullcontext()
        try:
            if path != MEMORY and not os.path.exists(path):  # noqa: PTH110 (pathlib is slow to import for hooks)
                os.makedirs(os.path.dirname(path) or ".", mode=0o700, exist_ok=True)  # noqa: PTH103, PTH120
                # SQLite gives its log files the permissions of this one.
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"The store {path} cannot be created: {error.strerror}.") from error
        self._prepare()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        with self._reader:
            try:
                connection = self._take()
                try:
                    yield connection
                finally:
                    self._give_back(connection)
            except sqlite3.IntegrityError as error:
                raise Conflict(f"The store {self._path} changed during the call. Try again.") from error
            except sqlite3.Error as error:
                raise StoreError(f"The store {self._path} failed: {error}. Nothing was taken out.") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writer, self.reading() as connection:
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            self._thread.connection = connection
            try:
                yield connection
                connection.commit()
            finally:
                self._thread.connection = None
                connection.rollback()

    def holding_words(self, needles: list[str]) -> tuple[str, list[Any]]:
        trigrams = {needle[i : i + 3] for needle in needles for i in range(len(needle) - 2)}
        checks = " AND instr(words, ?)" * len(needles)
        sql = f"SELECT id FROM segments WHERE id IN (SELECT rowid FROM segment_words(?)){checks}"
        return sql, [" ".join(f'"{trigram}"' for trigram in trigrams), *needles]

    def reclaim(self) -> None:
        with self.writing() as connection:
            connection.execute("INSERT INTO segment_words (segment_words) VALUES ('optimize')")
        with self._writer, self.reading() as connection:
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def disk_bytes(self) -> int:
        with self.reading() as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(connection.execute(query).fetchone()[0])

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> sqlite3.Connection:
        if self._closed:
            raise StoreError(f"The store {self._path} is closed.")
        try:
            return self._idle.pop()
        except IndexError:
            connection = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        for pragma in ("synchronous=FULL", "fullfsync=ON", "secure_delete=ON", "foreign_keys=ON", "temp_store=MEMORY"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute(f"PRAGMA journal_size_limit={2**22}")
        return connection

    def _give_back(self, connection: sqlite3.Connection) -> None:
        if self._closed or len(self._idle) >= _IDLE_CONNECTIONS:
            connection.close()
        else:
            self._idle.append(connection)

    def _prepare(self) -> None:
        with self.reading() as connection:
            if self._is_ours(connection):
                return
            # These two cannot run in a transaction, and fail at once while another process is doing the same.
            deadline = time.monotonic() + _BUSY_SECONDS
            while True:
                try:
                    connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; PRAGMA journal_mode=WAL;")
                    break
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
        with self.writing() as writer:
            if not self._is_ours(writer):
                for statement in SCHEMA + _WORD_INDEX:
                    writer.execute(statement.format(id="INTEGER PRIMARY KEY AUTOINCREMENT", bytes="BLOB"))
                writer.execute(f"PRAGMA application_id={_APPLICATION_ID}")
                writer.execute(f"PRAGMA user_version={FORMAT_VERSION}")

    def _is_ours(self, connection: Connection) -> bool:
        """False for an empty database; an error for one that we must not touch."""
        application, version, tables = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is another program's database. Name a different store.")
        check_version(version, self._path)
        return bool(tables)
