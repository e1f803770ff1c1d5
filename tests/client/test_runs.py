"""Real SDKs and frameworks against a provider that refuses what the real ones refuse. See also `long_runs`."""

import pytest

from tests.client.loops import FRAMEWORKS, SDKS, finishes, reads_a_chapter
from tests.client.provider import FACT, WINDOW, Reader

every_agent = pytest.mark.parametrize("agent", SDKS + FRAMEWORKS)
ANSWER = f"The passphrase is {FACT}."


@every_agent
def test_a_run_goes_on_after_a_summary_and_gets_back_what_it_replaced(agent, provider, client):
    finishes(agent, provider, client, rounds=14, lines=12, summarize_at_tokens=2500)

    assert provider.summarized > 0


@every_agent
def test_a_call_that_left_is_read_back_through_its_chapter(agent, provider, client):
    reads_a_chapter(agent, provider, client)


@every_agent
def test_forty_large_calls_at_once_stay_in_the_window(agent, provider, client):
    provider.script = Reader(rounds=1, at_once=40)

    assert agent(client, lines=600, context_window=WINDOW) == ANSWER

    assert not provider.refused


@pytest.mark.parametrize("agent", SDKS)
def test_forty_large_calls_in_a_row_stay_in_the_window(agent, provider, client):
    provider.script = Reader(rounds=40)

    assert agent(client, lines=600, context_window=WINDOW) == ANSWER

    assert not provider.refused


@every_agent
def test_an_overflow_is_mended_when_the_window_is_smaller_than_thought(agent, provider, client):
    provider.script, provider.window = Reader(rounds=5), 7000

    assert agent(client, lines=150) == ANSWER

    assert set(provider.refused) == {"overflow"}
