"""Opening a store of an older format upgrades it, whole or not at all."""

import os
import signal
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from benchmarks.stress.servers import processes
from mcp_context import StoreError
from mcp_context.store.ledger import Ledger, Posting, Row, Sizes
from mcp_context.store.migrations import FORMAT_VERSION
from mcp_context.store.store import open_store
from tests.store.support import FORMATS, RELEASED_FORMATS, count, output, put_kept_store, rows
from tests.store.test_sqlite import in_another_process

FORMAT_1 = FORMATS / "format-1.db"
SQLITE_SCHEMA = ["SELECT type, name, sql FROM sqlite_master", "PRAGMA user_version", "PRAGMA application_id"]
POSTGRES_SCHEMA = [
    "SELECT table_name, ordinal_position, column_name, data_type, is_nullable, column_default, is_identity"
    " FROM information_schema.columns WHERE table_schema = 'mcp_context'",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'mcp_context'",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'mcp_context'::regnamespace",
    "SELECT version FROM store_format",
]


@pytest.fixture
def old(location):
    put_kept_store(FORMAT_1, location)
    return location


@contextmanager
def connected(location):
    """Without our code, which would upgrade the store."""
    is_url = "://" in location
    driver = psycopg.connect(location, options="-c search_path=mcp_context") if is_url else sqlite3.connect(location)
    with closing(driver), driver:
        yield driver


def schema(location):
    with connected(location) as connection:
        queries = POSTGRES_SCHEMA if "://" in location else SQLITE_SCHEMA
        return [sorted(connection.execute(query).fetchall()) for query in queries]


def contents(location, *tables):
    with connected(location) as connection:
        return [connection.execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall() for table in tables]


@pytest.mark.parametrize("kept", RELEASED_FORMATS, ids=lambda file: file.stem)
def test_an_upgraded_store_has_the_schema_of_a_new_one(kept, location, request):
    new = request.getfixturevalue("cluster").new_database() if "://" in location else f"{location}.new"
    put_kept_store(kept, location)
    for each in (location, new):
        open_store(each).close()
    assert schema(location) == schema(new)


def test_the_upgrade_leaves_the_records_alone_and_empties_the_index(old):
    before = contents(old, "records", "blobs", "deleted_refs")
    assert all(contents(old, "records", "blobs", "deleted_refs", "segments"))
    with closing(open_store(old)) as store:
        assert count(store, "segments") == 0
        assert {(each.indexed_length, each.indexed_size) for each in store.conversations("default")} == {(0, 0)}
    assert contents(old, "records", "blobs", "deleted_refs") == before


def test_the_upgrade_links_sub_agents_to_their_sessions(old):
    parents = {
        "folds/agent-a1": b"folds",
        "not stored\0é/agent-a2": "not stored\0é".encode(),
        "folds/agent-": None,
        "/agent-a1": None,
        "team/agent-notes/monday": None,
        "folds/draft": None,
    }
    with connected(old) as connection:
        insert = "INSERT INTO conversations (namespace, name, created, used) VALUES (?, ?, 0, 0)"
        for name in parents:
            connection.execute(insert.replace("?", "%s") if "://" in old else insert, (b"other", name.encode()))
    with closing(open_store(old)) as store:
        found = rows(store, "SELECT name, parent FROM conversations WHERE namespace = ?", b"other")
    assert {name.decode(): parent for name, parent in found} == parents


def test_ledger_rows_go_with_their_conversation(old):
    with closing(open_store(old)) as store:
        doomed, kept, *_ = store.conversations("default")
        for each in (doomed, kept):
            Ledger(store.database).post(each.id, Posting(Row(0, "1.0", Sizes(None, 900, 600, 800, 500))))
        store.delete("default", [doomed.name])
        assert rows(store, "SELECT conversation FROM ledger") == [(kept.id,)]


def open_with_the_others(location, barrier):
    barrier.wait(60)
    with closing(open_store(location)) as store:
        store.add("default", "afterwards", [output("text")])


def test_several_processes_may_open_an_old_store_at_once(old):
    barrier = processes.Barrier(4)
    openers = [processes.Process(target=open_with_the_others, args=(old, barrier)) for _ in range(4)]
    for each in openers:
        each.start()
    for each in openers:
        each.join()
    assert [each.exitcode for each in openers] == [0] * 4
    with closing(open_store(old)) as store:
        assert store.existing("default", "afterwards").length == 4


def die_before_the_commit(location):
    from mcp_context.store.postgres import Postgres
    from mcp_context.store.sqlite import Sqlite

    database = Postgres(location) if "://" in location else Sqlite(location)
    last_step = database._set_version

    def finish_and_die(connection):
        last_step(connection)
        os.kill(os.getpid(), signal.SIGKILL)

    database._set_version = finish_and_die
    database.open()


def test_a_killed_upgrade_leaves_the_old_format_whole_and_is_done_again(old):
    tables = ("conversations", "records", "segments")
    before = schema(old), contents(old, *tables)
    (victim := processes.Process(target=die_before_the_commit, args=(old,))).start()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL
    assert (schema(old), contents(old, *tables)) == before
    with closing(open_store(old)) as store:
        assert count(store, "ledger") == 0


def test_a_writer_of_the_old_release_that_waited_for_the_upgrade_sees_the_new_format(cluster, url):
    def wait_until_blocked(sessions):
        deadline = time.monotonic() + 30
        while cluster.run_sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != [(sessions,)]:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def begin_as_format_1_does():
        with connected(url) as connection:
            query = f"SELECT version, pg_advisory_xact_lock_shared({int.from_bytes(b'mcpc')}) FROM store_format"
            return connection.execute(query, binary=True).fetchone()[0]

    put_kept_store(FORMAT_1, url)
    with ThreadPoolExecutor() as threads, connected(url) as reader:
        reader.execute("SELECT count(*) FROM segments")  # holds the upgrade up halfway
        upgrade = threads.submit(lambda: open_store(url).close())
        wait_until_blocked(1)
        version = threads.submit(begin_as_format_1_does)
        wait_until_blocked(2)
    upgrade.result()
    assert version.result() == FORMAT_VERSION


def open_without_the_right_to_write(location):
    if os.geteuid() == 0:
        os.setuid(65534)
    open_store(location)


def test_an_old_file_that_is_read_only_is_refused_with_the_cause():
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "history.db")
        put_kept_store(FORMAT_1, str(copy))
        copy.chmod(0o444)
        copy.parent.chmod(0o777)
        with pytest.raises(StoreError, match=r"upgrade from format 1 .* is read-only\. Make the file"):
            in_another_process(open_without_the_right_to_write, copy)
        assert copy.read_bytes() == FORMAT_1.read_bytes()


def test_an_old_database_that_is_read_only_is_refused_with_the_cause(url):
    put_kept_store(FORMAT_1, url)
    with pytest.raises(StoreError, match=r"upgrade from format 1 .* The database is read-only"):
        open_store(f"{url}?options=-c%20default_transaction_read_only%3Don")
