import pytest

from tests.core import provider
from tests.core.dialects import ANTHROPIC, OPENAI, Use, output
from tests.core.support import folded, size_of


def test_nothing_is_pruned_at_the_target(engine, dialect):
    messages = dialect.conversation(6, lines=50)
    reply = engine.prune_results(messages, target_tokens=size_of(engine, messages))
    assert (reply.messages, reply.refs, reply.first_changed, reply.target_met) == (messages, [], None, True)


@pytest.mark.parametrize(("excess", "count"), [(1, 1), (700, 2), (1400, 3)])
def test_the_oldest_go_first_and_no_more_than_needed(engine, dialect, excess, count):
    messages = dialect.conversation(8, lines=50)
    target = size_of(engine, messages) - excess
    reply = engine.prune_results(messages, target_tokens=target)
    provider.check(dialect, reply.messages)
    assert folded(dialect, reply.messages) == [True] * count + [False] * (8 - count)
    assert reply.target_met
    assert reply.tokens_after <= target


def test_the_largest_goes_first_within_a_message(engine):
    batch = ANTHROPIC.round(*(Use(f"id{lines}", output(lines, lines)) for lines in (50, 90, 70)))
    messages = ANTHROPIC.opening() + batch + ANTHROPIC.rounds(2)
    reply = engine.prune_results(messages, target_tokens=size_of(engine, messages) - 1)
    assert folded(ANTHROPIC, reply.messages) == [False, True, False, False, False]


@pytest.mark.parametrize(("options", "spared"), [({}, 2), ({"keep_recent": 4}, 4), ({"keep_recent": 0}, 1)])
def test_the_latest_tool_messages_are_spared_and_always_the_newest_round(engine, dialect, options, spared):
    reply = engine.prune_results(dialect.conversation(6, lines=50), target_tokens=0, **options)
    assert folded(dialect, reply.messages) == [True] * (6 - spared) + [False] * spared


@pytest.mark.parametrize(("options", "pruned"), [({}, [False, True]), ({"min_chars": 1999}, [True, True])])
def test_results_under_min_chars_are_spared(engine, options, pruned):
    batch = OPENAI.round(Use("a", output(1, 60)[:1999]), Use("b", output(2, 60)[:2000]))
    reply = engine.prune_results(OPENAI.opening() + batch + OPENAI.rounds(2), target_tokens=0, **options)
    assert folded(OPENAI, reply.messages)[:2] == pruned


def test_keep_tools_are_spared(engine, dialect):
    messages = dialect.conversation(4, lines=50, tool="plan")
    assert engine.prune_results(messages, target_tokens=0, keep_tools=["plan"]).messages == messages


def test_what_was_pruned_counts_towards_the_next_target(engine):
    messages = OPENAI.conversation(8, lines=50)
    first = engine.prune_results(messages, target_tokens=3000)
    again = engine.prune_results(messages, target_tokens=3000)
    assert first.refs
    assert (again.messages, again.refs, again.tokens_before) == (first.messages, [], first.tokens_before)
