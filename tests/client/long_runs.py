"""Too slow for the quick suite, so run by name: `pytest tests/client/long_runs.py`."""

import pytest

from mcp_context import Client
from tests.client import entry_points, test_runs
from tests.client.loops import FRAMEWORKS, SDKS, anthropic_messages, finishes, langchain_agent
from tests.client.provider import PATIENCE, WINDOW


def both_ways(agents, *in_ci):
    """Chapters keep the request in the window by themselves. With `keep_messages`, that takes summaries."""
    cases = [(agent, keep_messages) for agent in agents for keep_messages in (False, True)]
    marked = [pytest.param(*case, marks=[] if case in in_ci else pytest.mark.variant) for case in cases]
    return pytest.mark.parametrize(("agent", "keep_messages"), marked)


@both_ways(SDKS + FRAMEWORKS, (langchain_agent, False))
def test_300_rounds_in_a_32k_window_end_with_a_fact_from_round_3(agent, keep_messages, provider, client):
    finishes(agent, provider, client, rounds=300, context_window=WINDOW, compaction=True, keep_messages=keep_messages)

    assert (provider.summarized > 0) is keep_messages
    print(f"\n{agent.__name__}: {provider.summarized} summaries, largest request {provider.largest} tokens")


@both_ways(entry_points.ENTRY_POINTS, (entry_points.converse_stream, True))
def test_300_rounds_through_an_entry_point_run_no_tool_twice(agent, keep_messages, provider, client):
    """The low threshold keeps the requests short, and with them the time that the SDKs take to check each."""
    options = {"context_window": WINDOW, "summarize_at_tokens": 6000, "keep_messages": keep_messages}
    entry_points.finishes(agent, provider, client, rounds=300, **options)

    assert not provider.refused
    assert provider.summarized > 0 or not keep_messages


@pytest.mark.variant
def test_300_rounds_run_through_a_subprocess(provider):
    with Client("stdio", store=":memory:", fit_timeout=PATIENCE) as client:
        finishes(anthropic_messages, provider, client, rounds=300, context_window=WINDOW, compaction=True)


@pytest.mark.parametrize("agent", FRAMEWORKS)
def test_forty_large_calls_in_a_row_stay_in_a_frameworks_window(agent, provider, client):
    test_runs.test_forty_large_calls_in_a_row_stay_in_the_window(agent, provider, client)
