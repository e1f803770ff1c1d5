"""What holds on both databases."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.stress import talk
from mcp_context import Engine, InputError, NotFound, StoreError
from mcp_context.search import index
from mcp_context.store.database import Conflict
from mcp_context.store.export import import_lines
from mcp_context.store.store import open_store
from tests.store.support import count, exported, fold, output, rows

AWKWARD = ["a/../b", "'; DROP TABLE records; --", '"x" OR y* NEAR(', "nul\0nul", "%s ? %_", "half \ud83d", "🙂" * 512]


def test_awkward_names_and_texts_are_plain_text(store):
    for text in AWKWARD:
        namespace, record = text[:20], output(f"before {text * 200} after")
        store.add(namespace, text, [record])
        index.update(store, namespace)
        assert store.record(namespace, record.ref, text).body == record.body
        assert [each.name for each in store.conversations(namespace)] == [text]
        found = Engine(store, namespace=namespace, search_all=True).grep_history(text[:20], mode="literal")
        assert record.ref in found
    assert store.namespaces() == sorted(text[:20] for text in AWKWARD)


def test_originals_are_stored_once_however_often_they_are_resent(engine, store):
    messages = talk.conversation("talk", 6)
    first = fold(engine, messages)
    held = store.existing("default", "talk").size, count(store, "blobs")
    for again in (messages, first.messages, messages[:5], messages):
        fold(Engine(store), again)
    assert (store.existing("default", "talk").size, count(store, "blobs")) == held
    fold(engine, messages, "a copy")
    assert count(store, "blobs") == held[1] == 6


def test_namespaces_share_neither_refs_nor_storage(store):
    messages = talk.conversation("talk", 2)
    red, blue = Engine(store, namespace="red", search_all=True), Engine(store, namespace="blue", search_all=True)
    [ref] = fold(red, messages).refs
    fold(blue, messages)
    assert count(store, "blobs") == 4 and ref not in blue.grep_history("talk/0")
    red.delete_conversation("talk")
    with pytest.raises(NotFound, match="Unknown ref"):
        blue.read_history(ref)


def test_a_writer_who_is_behind_or_takes_a_used_ref_changes_nothing(store):
    first = output("first")
    behind = store.add("default", "talk", [first])
    store.append("default", behind, [output("second")])
    before = exported(store)
    for attempt in (
        lambda: store.append("default", behind, [output("late")]),
        lambda: store.add("default", "talk", [output("late")], first=True),
        lambda: store.add("default", "talk", [output("x" * 5000), output("other")._replace(ref=first.ref)]),
    ):
        with pytest.raises(Conflict):
            attempt()
    assert exported(store) == before and count(store, "blobs") == 0


def test_a_call_that_is_interrupted_before_its_commit_leaves_nothing(engine, store, monkeypatch):
    messages = talk.conversation("talk", 6)
    earlier = fold(engine, messages[:7])
    before, append = exported(store), store._append

    def append_and_be_interrupted(*arguments):
        with store.database.writing():
            append(*arguments)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "_append", append_and_be_interrupted)
        fold(engine, messages)
    assert exported(store) == before and count(store, "blobs") == 3
    later = fold(engine, messages)
    assert later.messages[:5] == earlier.messages[:5]
    assert [engine.original(ref)[0].text for ref in later.refs] == [m["content"] for m in messages[6:12:2]]


def test_a_reader_neither_waits_for_a_writer_nor_sees_half_of_its_work(store):
    store.add("default", "talk", [output("first")])
    before = exported(store)
    with ThreadPoolExecutor(1) as other, store.database.writing():
        store.add("default", "talk", [output("second")])
        assert other.submit(exported, store).result(timeout=30) == before
    assert len(exported(store)["talk"]) == 2


def test_more_threads_than_connections_can_write_search_and_delete_shared_content(engine, store):
    messages = talk.conversation("same", 3)

    def work(number):
        refs = fold(engine, messages, f"talk{number}").refs
        engine.grep_history("same/0 7:")
        assert engine.original(refs[0])[0].text == messages[2]["content"]
        engine.delete_conversation(f"talk{number}")

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(work, range(32)))
    assert [count(store, table) for table in ("conversations", "records", "blobs", "segments")] == [0] * 4


def test_outputs_keep_their_refs_when_the_first_array_adopts_them(store):
    engine = Engine(store)
    cut = engine.truncate_output(talk.output("early", 1000))
    fold(engine, talk.conversation("talk", 2))
    assert cut.ref in engine.grep_history("early 500:", conversation="talk")
    assert list(exported(store)) == ["talk"]


def test_a_search_says_that_the_store_is_damaged_when_another_record_of_the_conversation_is(engine, store):
    records = [output(f"text {number}") for number in range(2)]
    store.add("default", "talk", records)
    with store.database.writing() as connection:
        connection.execute("UPDATE records SET kind = 9 WHERE seq = 0")
    with pytest.raises(StoreError, match="corrupt"):
        engine.grep_history("text", ref=records[1].ref)


def test_a_damaged_or_missing_record_is_an_error_and_never_a_wrong_original(engine, store):
    records = [output(f"text {number}") for number in range(5)]
    store.add("default", "talk", records)
    [(body,)] = rows(store, "SELECT body FROM records WHERE seq = 0")
    with store.database.writing() as connection:
        connection.execute("UPDATE records SET body = ? WHERE seq = 0", (body.replace(b"0", b"9"),))
        connection.execute("UPDATE records SET kind = 1 WHERE seq = 1")
        connection.execute("UPDATE records SET body = NULL WHERE seq = 2")
        connection.execute("DELETE FROM records WHERE seq = 3")
    for record in records[:3]:
        with pytest.raises(StoreError, match="corrupt"):
            engine.read_history(record.ref)
    with pytest.raises(StoreError, match="corrupt"):
        list(store.records(store.existing("default", "talk"), 3))
    assert engine.original(records[4].ref)[0].text == "text 4"


def test_a_store_from_a_newer_version_is_refused_even_by_a_process_that_has_it_open(engine, store, location):
    fold(engine, talk.conversation("talk", 2))
    before = exported(store)
    with store.database.writing() as connection:
        connection.execute("UPDATE store_format SET version = 99" if "://" in location else "PRAGMA user_version = 99")
    for attempt in (lambda: open_store(location), lambda: fold(engine, talk.conversation("talk", 3))):
        with pytest.raises(StoreError, match=r"format 99, from a newer mcp-context.*Upgrade"):
            attempt()
    assert exported(store) == before


def test_a_history_moves_to_postgresql_and_back_with_its_refs_and_placeholders(path, url):
    messages = talk.conversation("talk", 6)
    with Engine(path) as first, Engine(url) as second, Engine(":memory:") as third:
        reply = fold(first, messages)
        cut = first.truncate_output(talk.output("\0long", 1000), conversation="talk")
        for source, target in ((first, second), (second, third)):
            lines = [json.loads(line) for line in exported(source.store)["talk"]]
            assert import_lines(target.store, "default", lines) > 0
            assert import_lines(target.store, "default", lines) == 0
            assert exported(target.store) == exported(source.store)
            assert fold(target, messages).messages == reply.messages
            for ref in [*reply.refs, cut.ref]:
                assert target.original(ref) == first.original(ref)


@pytest.mark.parametrize("damage", [{"tool": {}}, {"time": float("nan")}, {"ref": "r1"}, {"kind": "x"}, {"seq": 5}])
def test_a_damaged_export_is_refused_whole(damage):
    with closing(open_store(":memory:")) as store:
        store.add("default", "talk", [output("one"), output("two")])
        first, second = map(json.loads, exported(store)["talk"])
        with pytest.raises(InputError, match="Export it again"):
            import_lines(store, "other", [first, second | damage])
        assert store.namespaces() == ["default"]


@pytest.mark.parametrize(
    "damage", [{"keep": "1"}, {"rounds": True}, {"add": [[0]]}, {"stripped": [[0, "yes"]]}, {"spans": [[[], "text"]]}]
)
def test_an_exported_step_that_does_not_follow_its_schema_is_refused(damage):
    with Engine(":memory:") as engine:
        fold(engine, talk.conversation("talk", 2))
        *originals, step = map(json.loads, exported(engine.store)["talk"])
        with pytest.raises(InputError, match="is damaged"):
            import_lines(engine.store, "other", [*originals, step | {"content": step["content"] | damage}])


def test_storing_and_mirroring_import_neither_search_nor_a_slow_library():
    script = "import sys, mcp_context.store.archive, mcp_context.store.mirror; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "mcp_context.store.store" in loaded
    assert not {"mcp_context.search", "pydantic", "psycopg", "tiktoken"}.intersection(loaded)
