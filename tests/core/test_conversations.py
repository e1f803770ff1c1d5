import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_context import Engine, InputError, NotFound, StaleCursor, StoreError
from mcp_context.conversation import tokens
from mcp_context.replies import apply_edits
from tests.core.dialects import ANTHROPIC, OPENAI, output
from tests.core.support import original_text

LOG = output("log", 500)


class TestUnnamed:
    def test_an_array_joins_the_conversation_that_it_extends_or_starts_one(self, engine, dialect):
        one, two = dialect.conversation(9), dialect.opening("Another task.") + dialect.rounds(9)
        first, second = engine.fold_history(one), engine.fold_history(two)
        more = dialect.rounds(1, start=9)
        assert first.conversation != second.conversation
        assert engine.fold_history(one + more).conversation == first.conversation
        assert engine.fold_history(second.messages + more).conversation == second.conversation

    def test_an_equal_opening_does_not_let_a_new_array_into_a_longer_conversation(self, engine):
        assert (
            engine.fold_history(OPENAI.conversation(2)).conversation
            != engine.fold_history(OPENAI.opening()).conversation
        )

    def test_conversations_that_an_array_does_not_extend_are_not_loaded_again(self, engine, monkeypatch):
        engine = Engine(engine.store, memory_mb=0)
        replies = [engine.fold_history(OPENAI.opening() + OPENAI.rounds(1, start=n)) for n in range(5)]
        records, loaded = engine.store.records, set()
        monkeypatch.setattr(engine.store, "records", lambda own, *rest: loaded.add(own.name) or records(own, *rest))
        assert {engine.fold_history(OPENAI.conversation(2)).conversation} == loaded == {replies[0].conversation}

    def test_it_never_joins_a_named_conversation_or_another_processs(self, engine):
        messages = OPENAI.conversation(2)
        elsewhere = Engine(engine.store).fold_history(messages).conversation
        engine.fold_history(messages, conversation="named")
        assert engine.fold_history(messages).conversation not in ("named", elsewhere)

    @pytest.mark.parametrize("name", [None, "named"])
    def test_the_first_array_adopts_earlier_truncations_and_later_ones_follow(self, engine, name):
        early = engine.truncate_output(output("early", 500))
        conversation = engine.fold_history(OPENAI.conversation(1), conversation=name).conversation
        assert engine.truncate_output(output("late", 500)).conversation == conversation
        assert all(f"fact_{word}" in engine.grep_history("fact_") for word in ("early", "late", "0"))
        assert "fact_early" in engine.read_history(early.ref, conversation=conversation).text
        assert [each.name for each in engine.conversations()] == [conversation]

    def test_among_several_a_truncation_is_stored_on_its_own_and_a_search_must_choose(self, engine):
        for name in ("one", "two"):
            engine.fold_history(OPENAI.opening(), conversation=name)
        cut = engine.truncate_output(LOG)
        assert original_text(engine, cut.ref) == LOG
        assert all("No matches" in engine.grep_history("fact_log", conversation=name) for name in ("one", "two"))
        with pytest.raises(InputError, match="Pass `conversation`"):
            engine.grep_history("fact_log")

    def test_a_shared_engine_requires_a_name(self, engine):
        shared = Engine(engine.store, shared=True)
        shared.fold_history(OPENAI.conversation(1), conversation="private")
        assert shared.conversations_in_reach() == []
        for call, argument in ((shared.fold_history, []), (shared.truncate_output, "x"), (shared.grep_history, "x")):
            with pytest.raises(InputError, match="`conversation` is required"):
                call(argument)


class TestReach:
    def test_only_search_all_covers_what_other_processes_stored(self, engine):
        engine.fold_history(OPENAI.conversation(1), conversation="c")
        plain, wide = Engine(engine.store), Engine(engine.store, search_all=True)
        assert ("fact_0" in plain.grep_history("fact_"), plain.conversations_in_reach()) == (False, [])
        assert ("fact_0" in wide.grep_history("fact_"), len(wide.conversations_in_reach())) == (True, 1)

    def test_namespaces_share_nothing_even_under_one_name(self, engine):
        first = engine.fold_history(OPENAI.conversation(8), conversation="c")
        other = Engine(engine.store, namespace="other", search_all=True)
        assert other.conversations() == []
        assert "fact_0" not in other.grep_history("fact_")
        with pytest.raises(NotFound, match="Unknown ref"):
            other.read_history(first.refs[0])
        assert other.fold_history(OPENAI.conversation(8), conversation="c").refs != first.refs
        assert other.fold_history(first.messages, conversation="d", keep_rounds=0).messages == first.messages

    @pytest.mark.parametrize("style", ["results", "rounds"])
    def test_a_host_that_still_sends_deleted_placeholders_is_told(self, engine, style):
        kept = engine.fold_history(OPENAI.conversation(8), conversation="c", style=style).messages
        engine.delete_conversation("c")
        reply = engine.fold_history(kept, conversation="c")
        assert reply.messages == kept
        assert "deleted" in reply.note


class TestCursors:
    @pytest.mark.parametrize("style", ["results", "rounds"])
    def test_edits_give_the_array_that_a_whole_call_gives_across_restarts(self, tmp_path, dialect, style):
        options = {"conversation": "c", "keep_rounds": 2, "timing": "now", "style": style}
        array, cursor = dialect.opening(), None
        for n in range(-1, 4):
            new = dialect.rounds(1, start=n) if cursor else array
            with Engine(tmp_path / "history.db") as engine:
                reply = engine.fold_history(new, cursor=cursor, **options)
                if cursor:
                    assert reply.messages == []
                    array += new
                    apply_edits(array, reply.edits)
                cursor = reply.cursor
        with Engine(tmp_path / "history.db") as engine:
            whole = engine.fold_history(dialect.conversation(4), **options)
        assert (whole.messages, whole.tokens_after, whole.refs) == (array, reply.tokens_after, [])
        assert array != dialect.conversation(4)

    def test_between_folds_there_are_no_edits(self, engine):
        cursor = engine.fold_history(OPENAI.conversation(2), conversation="c").cursor
        assert engine.fold_history(OPENAI.rounds(1, start=2), conversation="c", cursor=cursor).edits == []

    def test_an_old_a_made_up_and_a_deleted_conversations_cursor_are_stale(self, engine):
        old = engine.fold_history(OPENAI.conversation(1), conversation="c").cursor
        latest = engine.fold_history([], conversation="c", cursor=old).cursor
        for cursor in (old, "nonsense", ""):
            with pytest.raises(StaleCursor, match=r"^stale cursor"):
                engine.fold_history([], conversation="c", cursor=cursor)
        engine.fold_history([], conversation="c", cursor=latest)
        engine.delete_conversation("c")
        engine.fold_history(OPENAI.conversation(1), conversation="c")
        with pytest.raises(StaleCursor):
            engine.fold_history([], conversation="c", cursor=old)

    def test_a_cursor_outlives_a_refused_call(self, engine):
        cursor = engine.fold_history([ANTHROPIC.marked(ANTHROPIC.user("Hello."))], conversation="c").cursor
        with pytest.raises(InputError, match="Message 0"):
            engine.fold_history([{"role": "pirate"}], conversation="c", cursor=cursor)
        assert engine.fold_history(ANTHROPIC.rounds(1), conversation="c", cursor=cursor).edits == []

    def test_a_cursor_needs_its_conversation(self, engine):
        with pytest.raises(InputError, match="conversation"):
            engine.fold_history([], cursor=engine.fold_history(OPENAI.opening()).cursor)


def test_a_resent_message_is_stored_once(engine, dialect):
    messages = dialect.conversation(10, lines=10)
    for end in range(len(dialect.opening()), len(messages) + 1, 2):
        engine.fold_history(messages[:end], conversation="c", keep_rounds=2, timing="now")
    assert [json.loads(line) for line in engine.originals("c").text.splitlines()] == messages


def test_archiving_stores_only_what_is_new(engine):
    assert engine.archive_messages(OPENAI.conversation(1), conversation="c") == 4
    before = engine.conversations()
    assert engine.archive_messages(OPENAI.conversation(1), conversation="c") == 0
    assert engine.conversations() == before
    assert engine.archive_messages(OPENAI.conversation(2), conversation="c") == 2


@pytest.mark.parametrize("tool", ["fold_history", "fit_context"])
def test_one_more_round_counts_only_that_round(engine, monkeypatch, tool):
    messages, counted = OPENAI.conversation(60), []
    getattr(engine, tool)(messages)
    count = tokens.count
    monkeypatch.setattr(tokens, "count", lambda text: counted.append(text) or count(text))
    getattr(engine, tool)(json.loads(json.dumps(messages + OPENAI.rounds(1, start=60))))
    assert [text for text in counted if "report" in text] == [output(60)]


def test_when_the_store_fails_the_call_fails_and_the_next_one_stores_it_all(engine, monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    engine.fold_history(OPENAI.conversation(2), conversation="c")
    with monkeypatch.context() as patch:
        patch.setattr(engine.store, "append", fail)
        with pytest.raises(StoreError):
            engine.fold_history(OPENAI.conversation(9), conversation="c", timing="now")
    refs = engine.fold_history(OPENAI.conversation(9), conversation="c", timing="now").refs
    assert [original_text(engine, ref) for ref in refs] == [output(0), output(1)]


def test_threads_and_engines_on_one_conversation_agree(tmp_path):
    messages = OPENAI.conversation(10)
    with Engine(tmp_path / "h.db") as one, Engine(tmp_path / "h.db") as two, ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda engine: engine.fold_history(messages, conversation="c"), [one, two] * 6))
    assert all(reply.messages == replies[0].messages for reply in replies)
    assert sum(len(reply.refs) for reply in replies) == 3


_WATCHED = """
import os, sys
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    on_disk = event == "sqlite3.connect" and "memory" not in str(arguments[0])
    if writes or on_disk or event in ("os.mkdir", "socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
        print(event, arguments)
sys.addaudithook(watch)
from mcp_context import Engine
from tests.core.dialects import ANTHROPIC
with Engine(":memory:") as engine:
    reply = engine.fit_context(ANTHROPIC.conversation(12, kind="image"), model="claude-opus-4-6", max_bytes=1000)
    engine.read_history(reply.refs[0])
    print("fact_3" in engine.grep_history("fact_3"))
"""


def test_an_engine_in_memory_writes_no_file_and_makes_no_network_call(pytestconfig):
    run = subprocess.run(
        [sys.executable, "-B", "-c", _WATCHED], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert run.stdout == "True\n", run.stderr
