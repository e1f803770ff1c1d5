"""The rows that calls leave. `tests/cli/test_savings.py` holds their price against a provider's bill."""

import pytest

from mcp_context import Engine
from mcp_context.errors import StaleCursor
from mcp_context.store.ledger import Ledger
from tests.core import provider
from tests.core.dialects import ANTHROPIC, BINDING_MODEL, OPENAI, Use, output
from tests.core.support import TOO_LONG, size_of


def billed(engine, name="c"):
    return Ledger(engine.store.database).billed(engine.store.existing("default", name).id)


@pytest.mark.parametrize("keeps", [False, True], ids=["resends", "keeps"])
def test_a_row_has_the_size_of_the_originals_whatever_the_host_holds(engine, dialect, keeps):
    held, whole = dialect.opening(), dialect.opening()
    for n in range(30):
        held, whole = held + dialect.rounds(1, n), whole + dialect.rounds(1, n)
        reply = engine.fit_context(held, conversation="c")
        held = reply.messages if keeps else held
    *_, earlier, last = rows = billed(engine)
    assert len(rows) == 30 and last.sizes._asdict() == reply.ledger
    assert last.sizes.tokens_before == size_of(engine, whole) > last.sizes.tokens_after == reply.tokens_after
    assert (rows[0].sizes.cached_before, last.sizes.cached_before) == (0, earlier.sizes.tokens_before)


def test_the_system_prompt_and_the_tools_count_on_both_sides(engine):
    shown = {"system": output("system"), "tools": [{"name": "bash", "description": output("tool")}]}
    engine.fit_context(ANTHROPIC.conversation(19), conversation="c", **shown)
    row = engine.fit_context(ANTHROPIC.conversation(20), conversation="c", **shown).ledger
    assert row["tokens_before"] - size_of(engine, ANTHROPIC.conversation(20)) == row["overhead"] > 900
    assert row["overhead"] <= row["cached_after"] < row["tokens_after"]


def test_what_a_provider_ignores_before_its_own_summary_is_no_saving(engine):
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "All is well."}]}
    messages = [*ANTHROPIC.conversation(20), summary, ANTHROPIC.user("Go on.")]
    row = engine.fit_context(messages, conversation="c").ledger
    assert row["tokens_before"] == row["tokens_after"] < 100


def test_nothing_counts_as_cached_once_the_cache_has_expired(engine, clock):
    for rounds, idle in ((1, 0), (2, 10), (3, 400)):
        clock.now += idle
        engine.fit_context(OPENAI.conversation(rounds), conversation="c", cache={"ttl_seconds": 300})
    assert [bool(row.sizes.cached_after) for row in billed(engine)] == [False, True, False]


def test_a_result_that_was_cut_before_the_host_got_it_counts_whole(engine, dialect):
    text = output("long", 3000)
    cut = engine.truncate_output(text, conversation="c").text
    row = engine.fit_context(dialect.opening() + dialect.round(Use("a", cut)), conversation="c").ledger
    assert row["tokens_before"] == pytest.approx(
        size_of(engine, dialect.opening() + dialect.round(Use("a", text))), 0.03
    )


def test_after_an_error_that_is_no_overflow_a_request_is_billed_once_its_usage_comes(engine):
    engine.fit_context(OPENAI.conversation(5), conversation="c")
    again = engine.fit_context(OPENAI.conversation(5), conversation="c", error={"status": 529, "body": "Overloaded"})
    assert billed(engine) == []
    last = engine.fit_context(OPENAI.conversation(6), conversation="c", usage=OPENAI.usage(2000)).ledger
    rows = billed(engine)
    assert [(row.sizes._asdict(), row.reported.input_tokens) for row in rows] == [(again.ledger, 2000), (last, 0)]
    assert last["cached_before"] == again.ledger["tokens_before"]


@pytest.mark.parametrize("again", [{}, {"error": TOO_LONG}])
@pytest.mark.parametrize("restart", [False, True])
def test_a_request_that_is_shaped_again_is_billed_once(engine, clock, again, restart):
    first = engine.fit_context(OPENAI.conversation(3), conversation="c").ledger
    usage = OPENAI.usage(2000)
    engine.fit_context(OPENAI.conversation(5), conversation="c", usage=usage)
    engine = Engine(engine.store, clock=clock) if restart else engine
    last = engine.fit_context(OPENAI.conversation(5), conversation="c", usage=usage, **again).ledger
    rows = billed(engine)
    assert [(row.sizes._asdict(), row.reported.input_tokens) for row in rows] == [(first, 2000), (last, 0)]
    assert last["cached_before"] == first["tokens_before"] and last["cached_after"] <= first["tokens_after"]


def test_a_request_that_was_answered_and_is_made_again_is_billed_twice(engine):
    for _ in range(2):
        reply = engine.fit_context(OPENAI.conversation(3), conversation="c")
        engine.record_usage("c", reply.cursor, OPENAI.usage(2000))
    assert [row.reported.input_tokens for row in billed(engine)] == [2000, 2000]


def test_a_request_that_is_stopped_or_never_sent_leaves_no_bill(engine):
    stopped = engine.fit_context(OPENAI.opening() + OPENAI.talk(20), conversation="c", context_window=10)
    assert (stopped.action, stopped.ledger) == ("stop", None)
    engine.record_unbilled("c", engine.fit_context(OPENAI.conversation(1), conversation="c").cursor)
    assert billed(engine) == []


def test_recorded_usage_reaches_its_row_and_corrects_the_next_count(engine):
    engine = Engine(engine.store, keep_rounds=0)

    def next_size(name, record):
        reply = engine.fit_context(ANTHROPIC.conversation(6), conversation=name, context_window=40_000)
        if record:
            usage = ANTHROPIC.usage(30_000) | {"cache_creation": {"ephemeral_1h_input_tokens": 9000}}
            engine.record_usage(name, reply.cursor, usage)
        return engine.fit_context(ANTHROPIC.conversation(7), conversation=name, context_window=40_000).tokens_after

    assert next_size("c", record=True) < next_size("other", record=False)
    assert billed(engine)[0].reported == (30_000, 50, 15_000, 14_997, 9000)


def test_a_read_back_and_what_it_adds_are_not_part_of_the_request_without_us(engine, dialect):
    start, rest = dialect.conversation(2), dialect.rounds(1, 2)
    read = dialect.round(
        Use("back", output("again"), tool="mcp__mcp-context__read_history", arguments={"ref": "r1"}), signature="s"
    )
    arrays = start, start + read, start + read + rest
    first, extra, later = (engine.fit_context(each, conversation="c", keep_tools=["bash"]).ledger for each in arrays)
    assert [row["read_back"] for row in (first, extra, later)] == [False, True, False] and extra["tokens_before"] == 0
    assert later["tokens_before"] == size_of(engine, start + rest) < later["tokens_after"]
    assert later["cached_before"] == first["tokens_before"]


@pytest.mark.parametrize(("others", "is_read_back"), [("", True), ("await tools.exec_command({});", False)])
def test_a_script_that_only_reads_back_is_a_read_back(engine, others, is_read_back):
    script = others + "text(await tools.mcp__mcp_context__read_history({ref: 'r1'}))"
    items = [
        {"role": "user", "content": "Go."},
        {"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": script},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "The original."},
    ]
    assert engine.fit_context(items).ledger["read_back"] == is_read_back


def test_a_summary_is_one_more_request(engine, dialect):
    options = {"conversation": "c", "summarize_at_tokens": 6000}
    first = engine.fit_context(dialect.opening() + dialect.talk(6), **options).ledger
    messages = dialect.opening() + dialect.talk(14)
    for _ in range(2):
        assert engine.fit_context(messages, **options).action == "summarize"
    engine.compact_history(messages, conversation="c", summary="Fourteen turns of talk.")
    _, summary, sent = billed(engine)
    assert summary.sizes.summary and summary.sizes.tokens_before == 0 and summary.reported.output_tokens > 0
    assert (sent.sizes.tokens_before, sent.sizes.cached_before) == (size_of(engine, messages), first["tokens_before"])


def test_shadow_changes_nothing_and_tracks_what_would_have_been_sent(engine, claude_dialect):
    def run(name, shadow):
        messages, sizes = claude_dialect.opening(), []
        for n in range(60):
            messages = messages + claude_dialect.round(Use(f"call_{n}", output(n, 150)), signature=f"sig{n}")
            # A usage that would bring on pruning if it were taken for that of the shrunk request.
            news = {"usage": claude_dialect.usage(990_000 + n)} if shadow else {}
            reply = engine.fit_context(
                messages, conversation=name, model=BINDING_MODEL, context_window=10**6, shadow=shadow, **news
            )
            assert not shadow or (reply.messages, reply.action, reply.refs) == (messages, "send", [])
            sizes.append((reply.ledger["tokens_before"], reply.ledger["tokens_after"]))
        return sizes

    would, did = run("c", shadow=True), run("real", shadow=False)
    assert would[-1][0] == did[-1][0] > did[-1][1] == pytest.approx(would[-1][1], 0.01)


def test_shadow_never_asks_for_a_summary_or_stops(engine):
    messages = OPENAI.opening() + OPENAI.talk(20)
    reply = engine.fit_context(messages, conversation="c", context_window=3000, compaction=True, shadow=True)
    assert (reply.action, reply.messages) == ("send", messages)


@pytest.mark.parametrize("restart", [False, True])
def test_a_conversation_that_leaves_shadow_mode_sends_no_stale_thinking(engine, clock, claude_dialect, restart):
    claude, messages = provider.Claude(), claude_dialect.opening()
    for n in range(46):
        clock.now += 7200 * (n == 20)  # with the cache cold, old results are folded
        engine = Engine(engine.store, clock=clock) if restart and n in (30, 40) else engine
        reply = engine.fit_context(messages, conversation="c", model=BINDING_MODEL, shadow=n < 40)
        claude.check(reply.messages)
        messages = messages + claude_dialect.round(Use(f"call_{n}", output(n)), signature=claude.sign(reply.messages))
    assert reply.tokens_after < reply.tokens_before and "sig44" in provider.signatures(reply.messages)


def test_a_cursor_holds_within_shadow_mode_and_not_out_of_it(engine):
    cursor = engine.fit_context(OPENAI.conversation(20), conversation="c", shadow=True).cursor
    reply = engine.fit_context(OPENAI.rounds(1, 20), conversation="c", cursor=cursor, shadow=True)
    assert reply.edits == [] and reply.ledger["tokens_after"] < reply.ledger["tokens_before"]
    with pytest.raises(StaleCursor):
        engine.fit_context([], conversation="c", cursor=reply.cursor)
