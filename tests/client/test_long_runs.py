"""Real SDKs and frameworks against a provider with a 32k window that refuses what the real ones refuse."""

import pytest

from tests.client.loops import FRAMEWORKS, ON_CLAUDE, SDKS
from tests.client.provider import FACT, WINDOW, Reader

every_agent = pytest.mark.parametrize("agent", SDKS + FRAMEWORKS)


@every_agent
def test_300_rounds_end_with_a_fact_from_round_3(agent, provider, client):
    provider.script = Reader(rounds=300)

    assert agent(client, context_window=WINDOW, compaction=True) == f"The passphrase is {FACT}."

    assert not provider.refused
    assert provider.script.saw_fact_before_searching is False
    assert provider.summarized > 0
    assert provider.served == 303 + provider.summarized
    if agent in ON_CLAUDE:  # removing all thinking every time would also get past the provider
        assert provider.thinking_kept > 200


@every_agent
@pytest.mark.parametrize(("rounds", "at_once"), [(40, 1), (1, 40)])
def test_a_first_turn_of_forty_large_calls_stays_in_the_window(agent, rounds, at_once, provider, client):
    provider.script = Reader(rounds, at_once)

    assert agent(client, lines=600, context_window=WINDOW) == f"The passphrase is {FACT}."

    assert not provider.refused
