"""How long one client's small calls take while another's huge call or slow search runs in the same server."""

import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.stress import sizes, talk
from benchmarks.stress.servers import Caller, Server, processes

# Too many states for RE2's fast automaton, so it falls back on its slow one.
_SLOW_PATTERN = "[ab]*a[ab]{60}c"


def run(location):
    figures = {}
    # The other client has a process of its own, so that its JSON does not hold up the timed calls.
    with Server(location) as server, ProcessPoolExecutor(1, processes) as other:
        server.call("truncate_output", text="".join(random.Random(0).choices("ab", k=10**7)), conversation="slow")
        for name, work in {"idle": _idle, "slow search": _search, "50 MB fold": _fold}.items():
            busy, waits = other.submit(work, server.port), []
            while not busy.done():
                messages = talk.conversation(f"{name}{len(waits)}", 3)
                start = time.perf_counter()
                server.call("fold_history", messages=messages, conversation=f"{name}{len(waits)}", keep_rounds=1)
                waits.append(1000 * (time.perf_counter() - start))
                time.sleep(0.01)
            figures[name] = {
                "it took, ms": round(1000 * busy.result()),
                "other calls": len(waits),
                "median ms": round(statistics.median(waits)),
                "longest ms": round(max(waits)),
            }
    return figures


def _idle(_):
    time.sleep(2)
    return 2


def _search(port):
    return _timed(port, "grep_history", pattern=_SLOW_PATTERN, conversation="slow")


def _fold(port):
    messages = talk.with_results(sizes.one_result(50 * 10**6))
    return _timed(port, "fold_history", messages=messages, conversation="huge", keep_rounds=1, timing="now")


def _timed(port, tool, **arguments):
    start = time.perf_counter()
    Caller(port).call(tool, **arguments)
    return time.perf_counter() - start
