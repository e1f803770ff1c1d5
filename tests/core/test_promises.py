"""The promises under random use; `simulation.py` holds the checks."""

import pytest

from tests.core import simulation


@pytest.mark.parametrize("seed", range(10))
def test_running_restarted_and_alternating_servers_keep_the_promises_with_the_same_bytes(seed):
    simulation.run_on_all_servers(seed, steps=30)


@pytest.mark.parametrize("seed", range(100, 106))
def test_interleaved_unnamed_conversations_keep_the_promises(seed):
    simulation.run(seed, steps=30, named=False)
