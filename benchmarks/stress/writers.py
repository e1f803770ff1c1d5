"""Processes that create one store at the same moment, and then write to their own conversations and to a common one."""

import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.stress import talk
from benchmarks.stress.servers import processes
from mcp_context import Engine
from mcp_context.search import index
from mcp_context.store.records import REF

_together = None


def run(location, writers=8, rounds=100):
    with ProcessPoolExecutor(writers, processes, _share, (processes.Barrier(writers),)) as pool:
        reports = list(pool.map(_write, [(location, number, rounds) for number in range(writers)]))
    with Engine(location) as engine:
        refs = {}
        for originals, common, _ in reports:
            assert common == reports[0][1], "two processes got different placeholders"
            for ref, text in originals.items():
                assert engine.original(ref)[0].text == text, f"{ref} changed"
            refs |= originals
        for name in ["common", *(f"own{number}" for number in range(writers))]:
            kinds = [record.kind for record in engine.store.records(engine.store.existing("default", name))]
            expected = [rounds, 2 * rounds + 1, writers * rounds if name == "common" else 0]
            assert [kinds.count(kind) for kind in ("result", "message", "output")] == expected, f"{name} differs"
        # Where branches take turns, an output is placed on one by the request that follows it.
        engine.fold_history(talk.conversation("common", rounds), conversation="common", keep_rounds=2)
        for number in range(rounds):
            hits = engine.grep_history(f"output[0-9]+/{number} 7:", conversation="common")
            assert hits.count("read_history(") == writers, hits
    writes = 3 * writers * rounds
    rate = round(writes / max(seconds for _, _, seconds in reports))
    return {"processes": writers, "writes": writes, "writes a second": rate, "refs read back exactly": len(refs)}


def _share(barrier):
    global _together
    _together = barrier


def _write(task):
    location, number, rounds = task
    arrays = {name: talk.conversation(name, rounds) for name in (f"own{number}", "common")}
    originals, folded = {}, {}
    _together.wait(120)
    start = time.perf_counter()
    with Engine(location) as engine:
        for count in range(1, rounds + 1):
            for name, whole in arrays.items():
                messages = whole[: 2 * count + 1]
                reply = engine.fold_history(messages, conversation=name, keep_rounds=2, timing="now")
                folded = talk.placeholders(messages, reply.messages)
                originals |= {REF.search(text)[0]: messages[index]["content"] for index, text in folded.items()}
            text = talk.output(f"output{number}/{count - 1}")
            originals[engine.archive_output(text, conversation="common").ref] = text
            if count % 4 == number % 4:
                index.update(engine.store, "default")
    return originals, folded, time.perf_counter() - start
