"""What the store needs of a SQL database. Statements are written once, with `?` for parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from mcp_context.errors import StoreError

FORMAT_VERSION = 1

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
        body {bytes}, digest {bytes} REFERENCES blobs (digest),
        PRIMARY KEY (conversation, seq))""",
    "CREATE UNIQUE INDEX records_by_ref ON records (ref, space) WHERE ref IS NOT NULL",
    "CREATE INDEX records_by_digest ON records (digest) WHERE digest IS NOT NULL",
    """CREATE TABLE deleted_refs (
        ref BIGINT NOT NULL, namespace {bytes} NOT NULL, name {bytes} NOT NULL, PRIMARY KEY (ref, namespace))""",
    """CREATE TABLE segments (
        id {id}, conversation BIGINT NOT NULL REFERENCES conversations (id), first_seq BIGINT NOT NULL,
        at DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL,
        words TEXT, directory {bytes} NOT NULL, data {bytes} NOT NULL)""",
    "CREATE INDEX segments_in_order ON segments (conversation, first_seq, at, size)",
    "CREATE INDEX segments_without_words ON segments (id) WHERE words IS NULL",
]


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


class Database(ABC):
    """Its contexts raise Conflict for a broken constraint, and StoreError for any other failure."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable once it ends. Inside it, the thread's other contexts join it."""

    @abstractmethod
    def holding_words(self, needles: list[str]) -> tuple[str, list[Any]]:
        """A query, with its parameters, for the ids of the segments whose `words` contain every needle."""

    @abstractmethod
    def reclaim(self) -> None:
        """Give back the disk that deleted rows held."""

    @abstractmethod
    def disk_bytes(self) -> int: ...

    @abstractmethod
    def close(self) -> None: ...


def check_version(version: int, where: str) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The store {where} has format {version}, from a newer mcp-context; this one reads {FORMAT_VERSION}. "
            "Upgrade mcp-context. The store was not changed."
        )
