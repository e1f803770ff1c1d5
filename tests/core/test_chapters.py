"""Old rounds leave `fit_context`'s request whole, and a result that stays lists them."""

import json
import re

import pytest

from mcp_context import Engine
from mcp_context.replies import apply_edits
from tests.core import provider
from tests.core.dialects import ANTHROPIC, BINDING_MODEL, OLDER_MODEL, OPENAI, RESPONSES, Use, all_text, output
from tests.core.support import read_calls, refs_in

CHAPTER = "[Left out after this result"
COLD = {"warm": False}


def write(number, path=None):
    arguments = {"path": path or f"src/part_{number}.py", "content": output(f"written{number}", 12)}
    return Use(f"call_{number}", "Saved.", tool="write_file", arguments=arguments)


def run(number):
    return Use(f"call_{number}", output(number, 12), arguments={"command": f"pytest tests/test_{number}.py"})


def rounds(dialect, count, start=0, **said):
    uses = ((run if number % 2 == 0 else write)(number) for number in range(start, start + count))
    return [message for use in uses for message in dialect.round(use, signature=f"s{use.id}", **said)]


def work(dialect, count, **said):
    return dialect.opening() + rounds(dialect, count, **said)


def fit(engine, messages, **options):
    usual = {"conversation": "c", "context_window": 10**6, "cache": COLD, "model": OLDER_MODEL}
    return engine.fit_context(messages, **usual | options)


def chapters(dialect, messages):
    return [text for text in dialect.texts(messages) if CHAPTER in text]


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


@pytest.fixture
def engine():
    with Engine(":memory:") as engine:
        yield engine


class TestWhatIsSent:
    def test_rounds_are_whole_or_gone_and_the_provider_takes_the_request(self, engine, dialect):
        messages = work(dialect, 40)
        sent = fit(engine, messages).messages
        provider.check(dialect, sent)
        assert len(chapters(dialect, sent)) == 1 and len(dialect.texts(sent)) < 20
        frame = [json.dumps(each, sort_keys=True) for each in dialect.frame(messages)]
        assert is_subsequence([json.dumps(each, sort_keys=True) for each in dialect.frame(sent)], frame)
        assert sent[-6:] == messages[-6:]

    def test_each_round_that_left_opens_by_its_ref_with_its_call(self, engine, dialect):
        (chapter,) = chapters(dialect, fit(engine, work(dialect, 40)).messages)
        (line,) = [line for line in chapter.splitlines() if "part_3.py" in line and "ref=" in line]
        page = engine.read_history(refs_in(line)[0], conversation="c").text
        assert "fact_written3" in page and "Saved." in page
        assert "fact_written3" in engine.grep_history("fact_written3", conversation="c")

    def test_what_the_model_said_is_listed_and_the_users_words_and_final_answers_stay(self, engine, dialect):
        turn = [*dialect.say("The cache was stale.", "answer"), dialect.user("Now the index.")]
        messages = work(dialect, 12, text="I suspect the cache.") + turn + rounds(dialect, 30, start=12)
        sent = fit(engine, messages).messages
        first, second = chapters(dialect, sent)
        assert "said: I suspect the cache." in first and "said:" not in second
        assert is_subsequence(turn, sent)

    def test_a_command_that_was_run_again_is_listed_once_with_its_last_outcome(self, engine):
        again = [Use(f"again_{n}", f"{output(n, 12)}\n{3 - n} failed, {5 + n} passed in 1s") for n in range(3)]
        messages = work(OPENAI, 2) + [each for use in again for each in OPENAI.round(use)] + rounds(OPENAI, 30, start=2)
        (chapter,) = chapters(OPENAI, fit(engine, messages).messages)
        (line,) = [line for line in chapter.splitlines() if "make check" in line]
        assert "1 failed, 7 passed" in line and "(last of 3)" in line

    def test_equal_calls_of_another_tool_are_each_listed_when_they_gave_something_new(self, engine):
        tickets = [Use(f"next_{n}", f"Ticket {n}", tool="next_ticket", arguments={"queue": "a"}) for n in range(3)]
        between = [each for use in tickets for each in OPENAI.round(use)]
        (chapter,) = chapters(OPENAI, fit(engine, work(OPENAI, 2) + between + rounds(OPENAI, 30, start=2)).messages)
        assert re.findall(r"Ticket (\d) ref=", chapter) == ["0", "1", "2"]

    @pytest.mark.parametrize(
        ("use", "settings"),
        [
            (Use("stays", output("plan"), tool="plan"), {"keep_tools": ["plan"]}),
            (Use("stays", output("mail"), tool="mail"), {"private_tools": ["mail"]}),
            (Use("stays", output("rules"), tool="read_file", arguments={"path": "AGENTS.md"}), {}),
        ],
        ids=["kept", "private", "instructions"],
    )
    def test_a_chapter_goes_around_what_must_stay(self, dialect, use, settings):
        staying = dialect.round(use, signature="stays")
        messages = work(dialect, 10) + staying + rounds(dialect, 30, start=10)
        with Engine(":memory:", **settings) as engine:
            sent = fit(engine, messages).messages
        provider.check(dialect, sent)
        assert is_subsequence(staying, sent) and len(dialect.texts(sent)) < 20

    def test_the_writes_to_a_file_stay_while_it_is_worked_on(self, engine):
        messages = work(OPENAI, 2) + OPENAI.round(write("early", "src/busy.py")) + rounds(OPENAI, 24, start=2)
        assert not is_subsequence(OPENAI.round(write("early", "src/busy.py")), fit(engine, messages).messages)
        busy = messages + OPENAI.round(write("late", "src/busy.py")) + rounds(OPENAI, 1, start=26)
        assert is_subsequence(OPENAI.round(write("early", "src/busy.py")), fit(engine, busy, conversation="b").messages)

    def test_a_call_never_loses_the_reasoning_that_it_needs(self, engine):
        messages = RESPONSES.opening()
        for number in range(40):
            reasoning, call, answer = RESPONSES.round(write(number), signature=f"s{number // 3}")
            messages += [reasoning] * (number % 3 == 0) + [call | {"id": f"{call['id']}{number}"}, answer]
        sent = fit(engine, messages).messages
        provider.check(RESPONSES, sent)
        assert chapters(RESPONSES, sent)


class TestKeepingEveryMessage:
    def test_by_the_call_or_by_the_engine(self, engine, dialect):
        messages = work(dialect, 40)
        assert len(fit(engine, messages, keep_messages=True).messages) == len(messages)
        with Engine(":memory:", keep_messages=True) as keeping:
            assert len(fit(keeping, messages).messages) == len(messages)
            assert len(fit(keeping, messages, keep_messages=False).messages) < len(messages)

    def test_turning_it_on_brings_the_rounds_back(self, engine, dialect):
        messages = work(dialect, 40)
        sent = fit(engine, messages).messages
        restored = fit(engine, sent, keep_messages=True).messages
        assert dialect.frame(restored) == dialect.frame(messages)

    def test_the_other_tools_write_no_chapter(self, engine, dialect):
        messages = work(dialect, 40)
        assert len(engine.fold_history(messages, timing="now").messages) == len(messages)
        assert len(engine.prune_results(messages, target_tokens=0, min_chars=0).messages) == len(messages)


class TestPromises:
    def requests(self, dialect, habit, next_engine):
        originals, kept, cursor, requests = dialect.opening(), dialect.opening(), None, []
        for number in range(45):
            new = rounds(dialect, 1, start=number)
            originals, kept = originals + new, kept + new
            if habit == "cursor" and cursor:
                reply = fit(next_engine(), new, cursor=cursor, cache=None)
                apply_edits(kept, reply.edits)
            else:
                given = originals if habit == "resend" else kept
                reply = fit(next_engine(), given, cache=None)
                kept = list(reply.messages)
            cursor = reply.cursor
            if requests:
                same = len(requests[-1]) if reply.first_changed is None else reply.first_changed
                assert kept[:same] == requests[-1][:same]
            requests.append(list(kept))
        assert chapters(dialect, kept)
        refs = {ref: f"r{index}" for index, ref in enumerate(dict.fromkeys(refs_in(requests)))}
        text = json.dumps(requests)
        for ref, stable in refs.items():
            text = text.replace(ref, stable)
        return text

    def test_the_bytes_are_the_same_however_the_host_keeps_its_array_and_over_restarts(self, engine, dialect):
        expected = self.requests(dialect, "resend", lambda: engine)
        for habit in ("keep", "cursor"):
            with Engine(":memory:") as other:
                assert self.requests(dialect, habit, lambda: Engine(other.store)) == expected, habit

    def test_a_rewind_into_a_chapter_shows_its_rounds_again_and_going_forward_restores_it(self, engine, dialect):
        whole = fit(engine, work(dialect, 40)).messages
        rewound = fit(engine, work(dialect, 6)).messages
        assert dialect.frame(rewound) == dialect.frame(work(dialect, 6)) and not chapters(dialect, rewound)
        assert fit(engine, work(dialect, 40)).messages == whole

    def test_thinking_that_is_bound_to_what_left_goes_with_it(self, engine):
        claude, sent = provider.Claude(), ANTHROPIC.opening()
        for number in range(80):
            sent = fit(engine, sent, model=BINDING_MODEL, cache=None).messages
            claude.check(sent)
            provider.check(ANTHROPIC, sent)
            sent = sent + ANTHROPIC.round(write(number), signature=claude.sign(sent))
        assert chapters(ANTHROPIC, sent)


class TestBoundedSize:
    def test_3000_rounds_fit_32k_with_no_summary_and_a_fact_from_round_3_is_found(self, engine):
        array, cursor, new = [], None, OPENAI.opening()
        for number in range(3000):
            reply = fit(engine, new, cursor=cursor, context_window=32_000, cache=None)
            assert reply.action == "send" and reply.tokens_after < 32_000
            array = array + new if cursor else list(reply.messages)
            apply_edits(array, reply.edits or [])
            read = Use(f"call_{number}", output(number), tool="read_file", arguments={"path": f"src/p{number}.py"})
            cursor, new = reply.cursor, OPENAI.round(write(number) if number % 2 else read, text="Next.")
            if number % 50 == 49:
                new += [*OPENAI.say("That part is done."), OPENAI.user("Go on.")]
        provider.check(OPENAI, array)
        assert provider.size(array) < 32_000 and "fact_written3\\n" not in all_text(array)
        (call, *_) = read_calls(engine.grep_history(r"fact_written3\b", conversation="c", cursor=cursor))
        assert "src/part_3.py" in engine.read_history(**call, conversation="c").text

    def test_merged_chapters_are_valid_in_every_format(self, engine, dialect):
        sent = dialect.opening()
        for number in range(150):
            sent = sent + rounds(dialect, 1, start=number, text=f"Step {number} comes next.")
            if number % 20 == 19:
                sent += [*dialect.say("Done.", f"done{number}"), dialect.user(f"More, {number}.")]
            reply = fit(engine, sent, context_window=6000, cache=None)
            assert reply.action == "send"
            provider.check(dialect, sent := reply.messages)
        assert any("all stored" in text for text in chapters(dialect, sent))
        assert all(f"More, {number}." in all_text(sent) for number in range(19, 150, 20))
