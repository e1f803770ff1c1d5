"""Too slow for the quick suite, so run by name: `pytest tests/client/long_runs.py`."""

import pytest

from mcp_context import Client
from tests.client import entry_points, test_runs
from tests.client.loops import FRAMEWORKS, SDKS, anthropic_messages, finishes
from tests.client.provider import WINDOW


@pytest.mark.parametrize("agent", SDKS + FRAMEWORKS)
def test_300_rounds_in_a_32k_window_end_with_a_fact_from_round_3(agent, provider, client):
    finishes(agent, provider, client, rounds=300, context_window=WINDOW, compaction=True)

    assert provider.summarized > 0
    print(f"\n{agent.__name__}: {provider.summarized} summaries, largest request {provider.largest} tokens")


ONE_OF_EACH_KIND = {
    *("chat_stream_true", "chat_parse", "responses_stream_helper", "messages_stream_helper", "tool_runner"),
    *("generate_content_stream", "automatic_function_calling", "interactions_create", "converse_stream"),
}
"""CI leaves the others out, as variants of these."""


def kind_or_variant(agent):
    return agent.__name__ if agent.__name__ in ONE_OF_EACH_KIND else f"variant {agent.__name__}"


@pytest.mark.parametrize("agent", entry_points.ENTRY_POINTS, ids=kind_or_variant)
def test_300_rounds_through_an_entry_point_run_no_tool_twice(agent, provider, client):
    """The low threshold keeps the requests short, and with them the time that the SDKs take to check each."""
    options = {"context_window": WINDOW, "summarize_at_tokens": 6000}
    entry_points.finishes(agent, provider, client, rounds=300, **options)

    assert (provider.summarized > 0, provider.refused) == (True, {})


def test_300_rounds_run_through_a_subprocess(provider):
    with Client("stdio", store=":memory:") as client:
        finishes(anthropic_messages, provider, client, rounds=300, context_window=WINDOW, compaction=True)


@pytest.mark.parametrize("agent", FRAMEWORKS)
def test_forty_large_calls_in_a_row_stay_in_a_frameworks_window(agent, provider, client):
    test_runs.test_forty_large_calls_in_a_row_stay_in_the_window(agent, provider, client)
