"""The stand-in providers must refuse what the real ones refuse, or the other tests show nothing."""

import pytest

from tests.core import provider
from tests.core.dialects import RESPONSES, Use, output


def test_a_whole_conversation_is_accepted(dialect):
    provider.check(dialect, dialect.conversation(3))


@pytest.mark.parametrize("missing", [-2, -3], ids=["call", "result"])
def test_half_a_round_is_refused(dialect, missing):
    messages = dialect.conversation(3)
    del messages[missing]
    with pytest.raises(provider.Rejected):
        provider.check(dialect, messages)


def test_a_call_without_its_reasoning_item_is_refused():
    messages = RESPONSES.opening() + RESPONSES.round(Use("a", "ok"), signature="1")[1:]
    with pytest.raises(provider.Rejected):
        provider.check(RESPONSES, messages)


def test_thinking_is_refused_after_an_edit_or_a_gap_but_not_after_a_moved_marker(claude_dialect):
    claude, messages = provider.Claude(), claude_dialect.opening()
    for n in range(3):
        messages += claude_dialect.round(Use(f"call_{n}", output(n)), signature=claude.sign(messages))
    claude.check([claude_dialect.marked(messages[0]), *messages[1:]])
    claude.check(provider.unthinking(messages[:-4]) + messages[-4:])
    edited = [*messages[:-3], *claude_dialect.answers([Use("call_1", "other")]), *messages[-2:]]
    gapped = [*messages[:-4], *provider.unthinking(messages[-4:-2]), *messages[-2:]]
    for request in (edited, gapped):
        with pytest.raises(provider.Rejected):
            claude.check(request)
