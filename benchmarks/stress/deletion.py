"""How long another user's calls take, in another process, while conversations are deleted from a large store."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.stress import talk
from benchmarks.stress.servers import processes
from mcp_context import Engine


def run(location, megabytes=100, deletions=3):
    with Engine(location, search_all=True) as engine, ProcessPoolExecutor(1, processes) as other:
        names = []
        while len(names) <= deletions or engine.store.database.disk_bytes() < megabytes * 10**6:
            names.append(f"user{len(names)}")
            with engine.store.database.writing():
                for number in range(100):
                    text = talk.output(f"{names[-1]}/{number}", 10 + 3 * number)
                    engine.archive_output(text, conversation=names[-1])
            engine.grep_history("indexes it", conversation=names[-1])
        figures = {"store, MB": round(engine.store.database.disk_bytes() / 10**6)}
        # Both processes load what they need before anything is timed.
        engine.fold_history(talk.conversation("first", 2), conversation="first", keep_rounds=1, timing="now")
        other.submit(_delete, location, []).result()
        busy, waits, written = other.submit(_delete, location, names[:deletions]), [], {}
        while not busy.done():
            messages = talk.conversation(f"small{len(waits)}", 2)
            start = time.perf_counter()
            reply = engine.fold_history(messages, conversation=f"small{len(waits)}", keep_rounds=1, timing="now")
            waits.append(1000 * (time.perf_counter() - start))
            written[reply.refs[0]] = messages[2]["content"]
            time.sleep(0.01)
        assert all(engine.original(ref)[0].text == text for ref, text in written.items())
        assert engine.grep_history(f"{names[0]}/7 ").startswith("No matches")
        assert f"{names[-1]}/7 3:" in engine.grep_history(f"{names[-1]}/7 3:")
        return figures | {
            "one deletion, ms": round(1000 * busy.result() / deletions),
            "other calls": len(waits),
            "median ms": round(statistics.median(waits)),
            "longest ms": round(max(waits)),
        }


def _delete(location, names):
    with Engine(location) as engine:
        start = time.perf_counter()
        for name in names:
            engine.delete_conversation(name)
        return time.perf_counter() - start
