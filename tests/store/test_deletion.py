import random
import time
from contextlib import closing

import pytest

from benchmarks.stress import talk
from benchmarks.stress.servers import processes
from mcp_context import Engine, NotFound
from mcp_context.search import index
from mcp_context.store.store import open_store
from tests.store.support import count, exported, files_in, fold, output, rows

_VALUES = [
    "SELECT r.meta, r.body, b.data FROM records r LEFT JOIN blobs b ON b.digest = r.digest WHERE conversation = ?",
    "SELECT CAST(words AS BLOB), data FROM segments WHERE conversation = ?",
]


def stored_values(store, conversations):
    """Compressed, as they lie in the file."""
    found = (row for each in conversations for sql in _VALUES for row in rows(store, sql, each.id))
    return [value for row in found for value in row if value]


def traces(folder, doomed, kept):
    """The 24-byte pieces of the files that come from the values `doomed` and not from the values `kept`."""
    data = b"".join(files_in(folder).values())
    pieces = {data[start : start + 24] for start in range(0, len(data), 16)}
    found = pieces.intersection(value[start : start + 24] for value in doomed for start in range(len(value) - 23))
    return (piece for piece in found if not any(piece in value for value in kept))


def test_no_piece_of_a_deleted_conversation_is_left_in_the_files(path):
    chance = random.Random(0)
    # The second store keeps the log file from being removed, as a running server does.
    with closing(open_store(path)) as store, closing(open_store(path)):
        for _ in range(4):
            with store.database.writing():
                for _ in range(200):
                    text = chance.randbytes(chance.choice([20, 100, 400, 600])).hex(" ", 4)
                    store.add("default", f"talk{chance.randrange(12)}", [output(text)])
                index.update(store, "default")
        held = store.conversations("default")
        for doomed, kept in ((held[:4], held[4:]), (held[4:9], held[9:])):
            values, size = (stored_values(store, doomed), stored_values(store, kept)), store.database.disk_bytes()
            assert any(traces(path.parent, *values))
            store.delete("default", [each.name for each in doomed])
            assert not any(traces(path.parent, *values)) and path.stat().st_size < size


def test_copies_that_sqlite_leaves_when_it_rearranges_pages_are_wiped(path):
    """Each deletion moves the rows of the conversations that remain, and `secure_delete` misses their old places."""
    chance, secrets = random.Random(0), {f"talk{number}": [] for number in range(12)}
    with closing(open_store(path)) as store, closing(open_store(path)) as other:
        with store.database.writing():
            for name in chance.choices(list(secrets), k=3000):
                store.add("default", name, [output(chance.randbytes(chance.choice([40, 100, 400, 600])).hex())])
        for name, pieces in secrets.items():
            query = "SELECT body FROM records WHERE conversation = ? AND body IS NOT NULL"
            pieces += [body[-24:] for (body,) in rows(store, query, store.existing("default", name).id)]
        kept = [secrets.popitem()[0] for _ in range(4)]
        before = exported(other)
        store.delete("default", list(secrets))
        data = b"".join(files_in(path.parent).values())
        assert not [piece for pieces in secrets.values() for piece in pieces if piece in data]
        assert exported(other) == {name: before[name] for name in kept}
        assert rows(other, "PRAGMA integrity_check") == [("ok",)]


def test_the_word_index_forgets_a_deleted_conversation(path):
    with closing(open_store(path)) as store:
        store.add("default", "kept", [output(talk.output("kept"))])
        doomed = store.add("default", "doomed", [output("the password is 秘密鍵")])
        index.update(store, "default")
        # The index leaves out the first bytes of a term that it shares with the one before.
        trace = "密鍵".encode()
        assert any(trace in block for (block,) in rows(store, "SELECT block FROM segment_words_data"))
        store.delete("default", [doomed.name])
        assert trace not in b"".join(files_in(path.parent).values())


def test_the_refs_of_a_deleted_conversation_say_so_and_shared_content_survives(engine, store):
    messages = talk.conversation("shared", 3)
    doomed = fold(engine, [*messages, *talk.one_round(9, talk.output("secret")), *talk.one_round(10, "ok")], "doomed")
    kept = fold(engine, messages, "kept")
    index.update(store, "default")
    engine.delete_conversation("doomed")
    for ref in doomed.refs:
        with pytest.raises(NotFound, match=r"deleted.*Do not retry"):
            engine.read_history(ref)
    assert [engine.original(ref)[0].text for ref in kept.refs] == [messages[2]["content"], messages[4]["content"]]
    assert engine.grep_history("secret").startswith("No matches") and kept.refs[0] in engine.grep_history("shared/0")
    assert (count(store, "blobs"), count(store, "segments")) == (3, 1)


@pytest.mark.parametrize("style", ["results", "rounds"])
def test_a_host_that_still_sends_deleted_placeholders_is_told(engine, store, style):
    folded = fold(engine, talk.conversation("talk", 4), style=style).messages
    Engine(store).delete_conversation("talk")  # as another process would
    for _ in range(2):
        reply = fold(engine, folded, style=style)
        assert "deleted" in reply.note and reply.messages == folded


def test_a_mirror_goes_with_its_conversation_whoever_deletes_it(store, tmp_path):
    mirror = tmp_path / "mirror"
    engine = Engine(store, mirror=mirror)
    engine.truncate_output(talk.output("secret", 1000))  # mirrored under a name of its own, and then adopted
    fold(engine, talk.conversation("secret", 3), "doomed")
    fold(engine, talk.conversation("public", 3), "kept")
    assert sum(b"secret" in file.read_bytes() for file in mirror.glob("*/*")) == 2
    Engine(store).delete_conversation("doomed")
    [left] = mirror.iterdir()
    assert b"public" in (left / "history.jsonl").read_bytes()


def write_and_search(path, stop):
    with Engine(path) as engine:
        written = {}
        while not stop.is_set() or not written:
            text = talk.output(f"busy{len(written)}", 200)
            written[engine.archive_output(text, conversation="busy").ref] = text
            index.update(engine.store, "default")
        assert all(engine.original(ref)[0].text == text for ref, text in written.items())


def test_deleting_beside_another_processs_writes_leaves_no_trace_and_harms_nothing(path):
    chance, stop = random.Random(1), processes.Event()
    with closing(open_store(path)) as store:
        with store.database.writing():
            # More pages than one step wipes.
            store.add("default", "large", [output(chance.randbytes(4_000_000).hex())])
            for _ in range(600):
                store.add("default", f"talk{chance.randrange(6)}", [output(chance.randbytes(200).hex(" ", 4))])
        doomed = [store.existing("default", f"talk{number}") for number in range(6)]
        bodies = [
            row[0] for each in doomed for row in rows(store, "SELECT body FROM records WHERE conversation = ?", each.id)
        ]
        writer = processes.Process(target=write_and_search, args=(path, stop))
        writer.start()
        try:
            while not store.conversation("default", "busy") and writer.is_alive():
                time.sleep(0.01)
            for each in doomed:
                store.delete("default", [each.name])
        finally:
            stop.set()
            writer.join()
        assert writer.exitcode == 0 and rows(store, "PRAGMA integrity_check") == [("ok",)]
        assert not any(traces(path.parent, [body[-100:] for body in bodies], []))


def test_a_store_that_another_tool_has_rebuilt_is_cleaned_too(path):
    with closing(open_store(path)) as store:
        rows(store, "PRAGMA auto_vacuum=NONE")
        rows(store, "VACUUM")
        values = stored_values(store, [store.add("default", "doomed", [output(talk.output("secret", 400))])])
        size = store.database.disk_bytes()
        store.delete("default", ["doomed"])
        assert not any(traces(path.parent, values, [])) and path.stat().st_size < size


def open_and_close(path):
    open_store(path).close()


def test_a_deletion_leaves_the_locks_of_the_processs_other_stores_in_place(path):
    """Without them, the next process to close the store would take itself for the last, and remove the log."""
    with closing(open_store(path)) as store:
        store.add("default", "doomed", [output("text")])
        with closing(open_store(path)) as other:
            other.delete("default", ["doomed"])
        visitor = processes.Process(target=open_and_close, args=(path,))
        visitor.start()
        visitor.join()
        assert visitor.exitcode == 0 and path.with_name("history.db-wal").exists()
