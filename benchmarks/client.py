"""The client's own cost: `chat.call` as a history grows, and the lag of an event loop. `python -m benchmarks.client`"""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from openai.types.chat import ChatCompletionMessage

from benchmarks import table
from mcp_context import AsyncClient, Client

_ROUNDS, _SAMPLES = (30, 3000), 40
_CONVERSATIONS, _TURNS, _MODEL_SECONDS, _TICK_SECONDS = 200, 12, (0.5, 1.5), 0.005
_OPTIONS = {"context_window": 1_000_000}
_WORDS = ["build", "cache", "check", "compile", "fetch", "link", "module", "object", "source", "target", "test"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = [[name, *_growth(Path(folder, name), kind)] for name, kind in _KINDS.items()]
        table.show("`chat.call`, median ms of CPU", ["History of", *(f"{n:,} rounds" for n in _ROUNDS), "Ratio"], rows)
        rows = [
            ["The model alone", *asyncio.run(_lag(None))],
            ["Through `chat.call`", *asyncio.run(_lag(Path(folder, "lag.db")))],
        ]
        table.show(f"Event-loop lag with {_CONVERSATIONS} conversations, ms", ["Calls", "Median", "p99", "Most"], rows)


_KINDS = {"dicts": dict, "SDK objects": ChatCompletionMessage}


def _round(number, kind=dict):
    chance = random.Random(number)
    text = "\n".join(f"{number}.{line} {' '.join(chance.choices(_WORDS, k=7))}" for line in range(60))
    call = {
        "id": f"c{number}",
        "type": "function",
        "function": {"name": "read_log", "arguments": f'{{"page": {number}}}'},
    }
    return [kind(role="assistant", tool_calls=[call]), {"role": "tool", "tool_call_id": call["id"], "content": text}]


def _history(rounds, kind=dict):
    return [{"role": "user", "content": "Read the log."}, *(each for n in range(rounds) for each in _round(n, kind))]


def _growth(store, kind):
    """The two sizes take turns, so that a busy machine slows both."""
    with Client(store=store, fit_timeout=600) as client:
        talks = [(client.conversation(**_OPTIONS), _history(rounds, kind), []) for rounds in _ROUNDS]
        for sample in range(_SAMPLES + 1):
            for chat, messages, times in talks:
                messages += _round(len(messages) + sample, kind)
                start = time.process_time()  # waiting for the disk costs both the same, and would flatter the ratio
                chat.call(len, messages)
                times.append(1000 * (time.process_time() - start))
    short, long = (statistics.median(times[1:]) for *_, times in talks)
    return short, long, long / short


async def _lag(store):
    """How late a task wakes that sleeps in a loop, while each conversation calls a model that only waits."""

    async def model(_):
        await asyncio.sleep(random.uniform(*_MODEL_SECONDS))

    async def converse(messages):
        chat = client.conversation(**_OPTIONS)
        for turn in range(_TURNS):
            messages += _round(len(messages) + turn)
            await (chat.call(model, messages) if store else model(messages))

    async with AsyncClient(store=store or ":memory:", fit_timeout=600) as client:
        await client.conversation().fit_context(_history(1))  # loads the vocabulary
        histories, lags = [_history(_ROUNDS[0]) for _ in range(_CONVERSATIONS)], []
        running = asyncio.gather(*map(converse, histories))
        while not running.done():
            start = time.perf_counter()
            await asyncio.sleep(_TICK_SECONDS)
            lags.append(1000 * (time.perf_counter() - start - _TICK_SECONDS))
        await running
    return statistics.median(lags), statistics.quantiles(lags, n=100)[-1], max(lags)


if __name__ == "__main__":
    main()
