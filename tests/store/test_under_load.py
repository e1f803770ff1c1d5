"""Short versions of the runs in benchmarks/stress, which make their own checks."""

import gc
import threading
import tracemalloc

import anyio
import pytest
from mcp import Client

from benchmarks.stress import kills, replicas, sizes, talk, writers
from mcp_context import Engine
from mcp_context.config.settings import Settings
from mcp_context.search import index
from mcp_context.server.app import build_server
from tests.store.support import exported, fold


@pytest.fixture
def anyio_backend():
    return "asyncio"


def hold_up(monkeypatch, owner, name):
    """Makes a function set the first event, and wait for the second."""
    reached, released, function = threading.Event(), threading.Event(), getattr(owner, name)

    def hang(*arguments, **options):
        reached.set()
        assert released.wait(30)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, hang)
    return reached, released


def test_a_killed_server_loses_no_ref_and_changes_no_placeholder(location):
    assert kills.run(location, kills=4, hosts=2)["refs read back exactly"] >= 4


def test_eight_processes_create_and_write_one_store(location):
    assert writers.run(location, rounds=5)["refs read back exactly"] == 8 * 5 + 9 * 3


def test_two_replicas_with_one_killed_answer_as_one_sqlite_server_does(url):
    assert replicas.run(url, conversations=12, rounds=6)["equal replies"] == 12 * 10


@pytest.mark.parametrize(("case", "size"), [("rounds", 30), ("result", 200_000), ("line", 200_000)])
def test_memory_grows_no_faster_than_the_input(case, size):
    def peak(size):
        texts = sizes.CASES[case][0](size)
        with Engine(":memory:") as engine:
            tracemalloc.start()
            try:
                list(sizes.steps(engine, "talk", texts))
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    peak(size)  # loads what is loaded once
    assert peak(4 * size) < 5 * peak(size)


def test_the_objects_in_memory_stop_growing_with_the_number_of_conversations():
    def objects_after(numbers):
        for number in numbers:
            fold(engine, talk.conversation(number, 2, lines=8), f"talk{number}")
        gc.collect()
        return len(gc.get_objects())

    with Engine(":memory:", shared=True, memory_mb=4) as engine:
        full = objects_after(range(200))
        assert objects_after(range(200, 600)) - full < 200


@pytest.mark.anyio
async def test_a_search_that_hangs_holds_up_no_other_call(engine, monkeypatch):
    fold(engine, talk.conversation("talk", 3))
    reached, released = hold_up(monkeypatch, index, "build")
    async with Client(build_server(engine, Settings())) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(client.call_tool, "grep_history", {"pattern": "talk/0", "conversation": "talk"})
        assert await anyio.to_thread.run_sync(reached.wait, 30)
        with anyio.fail_after(20):
            reply = await client.call_tool(
                "fold_history", {"messages": talk.conversation("talk", 4), "conversation": "talk"}
            )
        released.set()
    assert not reply.is_error


@pytest.mark.anyio
async def test_a_cancelled_call_is_stored_whole_and_its_repeat_adds_no_original(engine, store, monkeypatch):
    arguments = {"messages": talk.conversation("talk", 4), "conversation": "talk", "keep_rounds": 1, "timing": "now"}
    reached, released = hold_up(monkeypatch, store, "_append")
    async with Client(build_server(engine, Settings())) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "fold_history", arguments)
            assert await anyio.to_thread.run_sync(reached.wait, 30)
            tasks.cancel_scope.cancel()
        assert exported(store) == {}
        released.set()
        reply = (await client.call_tool("fold_history", arguments)).structured_content
    assert len(talk.placeholders(arguments["messages"], reply["messages"])) == 3
    assert sum(record.ref is not None for record in store.records(store.existing("default", "talk"))) == 9 + 4
    assert fold(Engine(store), arguments["messages"]).messages == reply["messages"]
