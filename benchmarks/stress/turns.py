"""The CPU that a call takes in process, as ever more live conversations take turns."""

import time

from benchmarks.stress import talk
from mcp_context import Engine

_ROUNDS, _TURNS = 20, 3
_TEXT = talk.output("turns", 25)


def run(location, counts=(10, 200, 2000)):
    import psutil

    figures, process = {}, psutil.Process()
    for count in counts:
        with Engine(location, namespace=str(count), shared=True) as engine:
            spent = [0.0] * (_TURNS + 1)
            for turn in range(_TURNS + 1):
                for number in range(count):
                    messages = talk.with_results(f"{number}/{n}\n{_TEXT}" for n in range(_ROUNDS + turn))
                    messages[1]["content"] = f"This is {number}."  # or each would be a fork of the one before
                    start = time.process_time()
                    engine.fit_context(messages, conversation=f"talk{number}", context_window=10**6)
                    spent[turn] += time.process_time() - start
            figures[f"{count:,} conversations"] = {
                "ms a call": round(1000 * sum(spent[1:]) / (count * _TURNS), 2),
                "resident MB": round(process.memory_info().rss / 10**6),
            }
    return figures
