"""The promises under random use; `simulation/checks.py` holds the checks."""

from collections import Counter

import pytest

from tests.core import simulation

SEEDS = (0,)


def test_running_restarted_and_alternating_servers_keep_the_promises_with_the_same_bytes():
    events = sum(map(simulation.run_on_all_servers, SEEDS), Counter())
    assert events["chapter"]


@pytest.mark.parametrize("seed", range(100, 104))
def test_interleaved_unnamed_conversations_keep_the_promises(seed):
    simulation.run(seed, steps=30, named=False)
