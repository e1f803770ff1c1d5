"""What the store needs of a SQL database. Statements are written once, with `?` for parameters."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, Self

from mcp_context.errors import StoreError

FORMAT_VERSION = 1
LOCK_SECONDS = 60
"""How long a writer waits for another."""

# Text is kept as bytes throughout, because PostgreSQL's text cannot hold a NUL.
SCHEMA = [
    """CREATE TABLE conversations (
        id {id}, namespace {bytes} NOT NULL, name {bytes} NOT NULL,
        created DOUBLE PRECISION NOT NULL, used DOUBLE PRECISION NOT NULL,
        length BIGINT NOT NULL DEFAULT 0, rounds BIGINT NOT NULL DEFAULT 0, size BIGINT NOT NULL DEFAULT 0,
        indexed_length BIGINT NOT NULL DEFAULT 0, indexed_size BIGINT NOT NULL DEFAULT 0,
        UNIQUE (namespace, name))""",
    "CREATE TABLE blobs (digest {bytes} PRIMARY KEY, data {bytes} NOT NULL)",
    """CREATE TABLE records (
        conversation BIGINT NOT NULL REFERENCES conversations (id), seq BIGINT NOT NULL, kind SMALLINT NOT NULL,
        ref BIGINT, space INTEGER NOT NULL, at DOUBLE PRECISION NOT NULL, meta {bytes} NOT NULL,
        checksum INTEGER NOT NULL, digest {bytes} REFERENCES blobs (digest), body {bytes},
        PRIMARY KEY (conversation, seq))""",
    "CREATE UNIQUE INDEX records_by_ref ON records (ref, space) WHERE ref IS NOT NULL",
    "CREATE INDEX records_by_digest ON records (digest) WHERE digest IS NOT NULL",
    """CREATE TABLE deleted_refs (
        ref BIGINT NOT NULL, namespace {bytes} NOT NULL, name {bytes} NOT NULL, PRIMARY KEY (ref, namespace))""",
    """CREATE TABLE mirrors (
        conversation BIGINT NOT NULL, path {bytes} NOT NULL, PRIMARY KEY (conversation, path))""",
    """CREATE TABLE segments (
        id {id}, conversation BIGINT NOT NULL REFERENCES conversations (id), first_seq BIGINT NOT NULL,
        at DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL,
        words TEXT, directory {bytes} NOT NULL, data {bytes} NOT NULL)""",
    "CREATE INDEX segments_in_order ON segments (conversation, first_seq, at, size)",
    "CREATE INDEX segments_without_words ON segments (id) WHERE words IS NULL",
]

RequiredWords = list[list[str]]
"""Pieces of words. A text qualifies when it holds at least one piece from each list."""


class Conflict(StoreError):
    """Another writer got there first. Nothing was written, and the change can be tried again."""


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Rows: ...
    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> object: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...


class Database(ABC):
    """A pool of connections. Its contexts raise Conflict for a lost race, and StoreError for any other failure."""

    _driver_error: type[Exception]
    _most_idle: int

    def __init__(self, name: str) -> None:
        self.name = name
        """For messages, so without a password."""
        self._idle: list[Connection] = []
        self._thread = threading.local()
        self._closed = False
        self._turn_to_connect: AbstractContextManager[Any] = nullcontext()
        self._turn_to_write: AbstractContextManager[Any] = nullcontext()

    def open(self) -> Self:
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise
        return self

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        with self._turn_to_connect:
            try:
                connection = self._take()
                try:
                    yield connection
                finally:
                    self._give_back(connection)
            except self._driver_error as error:
                # The driver's own text may quote a row or a URL, so it stays out of tracebacks.
                raise self._explain(error) from None

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """A transaction that is durable once it ends. Inside it, the thread's other contexts join it.

        With `alone`, no other transaction runs meanwhile.
        """
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        with self._turn_to_write, self.reading() as connection:
            try:
                self._thread.connection = connection
                # A newer release may have upgraded the store since it was opened.
                self._check_version(self._begin(connection, alone))
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
            finally:
                self._thread.connection = None

    def close(self) -> None:
        self._closed = True
        while connection := self._pop_idle():
            connection.close()

    @abstractmethod
    def holding_words(self, required: RequiredWords, *, among_few: bool = False) -> tuple[str, list[Any]]:
        """A condition, with its parameters, for the segments whose `words` qualify. A few are read without an index."""

    @abstractmethod
    def reclaim(self) -> None:
        """Erase what deleted rows left behind, and give back their disk."""

    @abstractmethod
    def disk_bytes(self) -> int: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Make the tables where there is nothing yet, and refuse what is not a store of ours."""

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _begin(self, connection: Connection, alone: bool) -> int:
        """Returns the store's format version."""

    @abstractmethod
    def _explain(self, error: Any) -> StoreError: ...

    def _is_alive(self, connection: Connection) -> bool:
        return True

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The store {self.name} has format {version}, from a newer mcp-context; this one reads "
                f"{FORMAT_VERSION}. Upgrade mcp-context. The store was not changed."
            )

    def _conflict(self) -> Conflict:
        return Conflict(f"The store {self.name} changed during the call. Try again.")

    def _take(self) -> Connection:
        if self._closed:
            raise StoreError(f"The store {self.name} is closed.")
        while connection := self._pop_idle():
            if self._is_alive(connection):
                return connection
            connection.close()
        return self._connect()

    def _pop_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _give_back(self, connection: Connection) -> None:
        if self._closed or len(self._idle) >= self._most_idle:
            connection.close()
        else:
            self._idle.append(connection)


def each_with_any(required: RequiredWords, condition: str) -> str:
    """SQL with `condition`, which has one parameter, once for each word in order."""
    return " AND ".join(f"({' OR '.join([condition] * len(choices))})" for choices in required)
