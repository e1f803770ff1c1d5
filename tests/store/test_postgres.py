import traceback

import pytest

from benchmarks.stress import talk
from benchmarks.stress.postgres import PASSWORD
from benchmarks.stress.servers import free_port
from mcp_context import ContextError, Engine, StoreError
from mcp_context.search import index
from tests.store.support import fold

MESSAGES = talk.conversation("talk", 6)


def test_refs_survive_a_crash_of_the_database_and_the_next_call_reconnects(cluster, url):
    with Engine(url) as engine, Engine(url) as idle_meanwhile:
        earlier = fold(engine, MESSAGES[:9])
        cluster.crash()
        try:
            for attempt in (engine.store.ping, lambda: fold(engine, MESSAGES)):
                with pytest.raises(StoreError, match="Check the database"):
                    attempt()
        finally:
            cluster.start()
        assert idle_meanwhile.original(earlier.refs[0])[0].text == MESSAGES[2]["content"]
        assert fold(engine, MESSAGES).messages[:7] == earlier.messages[:7]


def test_a_connection_that_is_lost_in_a_transaction_fails_that_call_only(cluster, url):
    with Engine(url) as engine:
        with pytest.raises(StoreError), engine.store.database.writing() as connection:
            engine.archive_output("text", conversation="half")
            [pid] = connection.execute("SELECT pg_backend_pid()").fetchone()
            cluster.run_sql(f"SELECT pg_terminate_backend({pid}, 10000)")
        assert engine.store.conversations("default") == [] and fold(engine, MESSAGES).refs


def test_no_error_shows_a_password(cluster, caplog):
    secret = "hunter2"
    for url in (
        cluster.url_of("postgres", password=secret),
        cluster.url_of("missing"),
        cluster.url_of("postgres", password=f"a@{secret}"),
        cluster.url_of("postgres", password=f"a/{secret}"),
        cluster.url_of("postgres", password=f"{secret}%zz"),
        cluster.url_of("postgres", password=f"a/b?{secret}"),
        f"postgresql://me:{secret}@[::1/store",
        f"postgresql://127.0.0.1:{free_port()}/store?password={secret}",
    ):
        with pytest.raises(ContextError) as raised:
            Engine(url)
        shown = "".join(traceback.format_exception(raised.value)) + caplog.text
        assert secret not in shown and PASSWORD not in shown


def test_a_read_only_database_can_be_searched_but_gives_no_placeholder(url):
    with Engine(url) as engine:
        reply = fold(engine, talk.conversation("talk", 30))
    with Engine(f"{url}?options=-c%20default_transaction_read_only%3Don") as engine:
        assert reply.refs[0] in engine.grep_history("talk/0 7:", conversation="talk")
        with pytest.raises(StoreError, match="read-only"):
            fold(engine, talk.conversation("talk", 31))


def test_a_user_who_owns_only_the_schema_can_do_everything_beside_another_programs_tables(cluster):
    url = cluster.new_database()
    cluster.run_sql("CREATE USER modest PASSWORD 'modest'; CREATE TABLE conversations AS SELECT 'theirs' AS text", url)
    own_url = cluster.url_of(url.rpartition("/")[2], "modest", "modest")
    with pytest.raises(StoreError, match="needs to own the schema"):
        Engine(own_url)
    cluster.run_sql("CREATE SCHEMA mcp_context AUTHORIZATION modest", url)
    with Engine(own_url, search_all=True) as engine:
        reply = fold(engine, MESSAGES)
        index.update(engine.store, "default")
        assert reply.refs[0] in engine.grep_history("talk/0 7:")
        assert engine.store.database.disk_bytes() > 0
        engine.delete_conversation("talk")
    assert cluster.run_sql("SELECT text FROM conversations", url) == [("theirs",)]


def test_a_schema_that_is_not_a_store_is_left_as_it_is(cluster, url):
    cluster.run_sql("CREATE SCHEMA mcp_context CREATE TABLE invoices (total int)")
    with pytest.raises(StoreError, match="another program's"):
        Engine(url)
    assert cluster.run_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'mcp_context'") == [("invoices",)]


def test_a_database_that_cannot_hold_every_character_is_refused(cluster):
    with pytest.raises(StoreError, match="Create one with UTF8"):
        Engine(cluster.new_database("ENCODING LATIN1 TEMPLATE template0"))
