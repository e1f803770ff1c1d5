"""Calls over stdio and HTTP, each timed in turn with the same call to a plain SDK server; start-up; memory."""

import asyncio
import itertools
import random
import re
import statistics
from collections import defaultdict

import psutil

from benchmarks import corpus as corpora
from benchmarks import table
from benchmarks.connect import PLAIN, call, connected, serve
from benchmarks.peers import WINDOW
from benchmarks.table import timed_async

_STARTS = 15
_CURSOR_SAMPLES = 200
_LONG_ROUNDS = 3000


def run(corpus, folder):
    asyncio.run(_run(corpus, folder))


async def _run(corpus, folder):
    texts = corpora.results_of(corpus)
    rows = []
    for transport in ("stdio", "http"):
        times = defaultdict(list)
        async with (
            connected(transport, serve(folder / f"{transport}.db")) as ours,
            connected(transport, PLAIN) as plain,
        ):
            await _whole_arrays(ours, plain, corpus, times)
            await _retrieval(ours, plain, corpus, times)
            await _cursors(ours, plain, texts, times)
        rows += (_row(f"{work}, {transport}", pairs) for work, pairs in times.items())
    rows.append(_row("Start to first `tools/list`", [await _starts(folder) for _ in range(_STARTS)]))
    table.show("Through MCP", ["Work", "Ours, median ms", "Plain server, median ms", "Ratio"], rows)
    table.show("Memory of the server", ["Conversation", "Resident MB"], await _memory(texts, folder))


def _row(work, pairs):
    ours, plain = map(statistics.median, zip(*pairs, strict=True))
    return [work, ours, plain, ours / plain]


async def _whole_arrays(ours, plain, corpus, times):
    for each in corpus:
        options = each.options | {"conversation": each.name, "context_window": WINDOW}
        for messages in each.requests():
            took, _ = await timed_async(call(ours, "fit_context", messages=messages, **options))
            echoed, _ = await timed_async(call(plain, "echo", messages=messages))
            times["Whole array, against an echo"].append((took, echoed))


async def _beside_empty(times, plain, pending):
    took, answer = await timed_async(pending)
    times.append((took, (await timed_async(call(plain, "empty")))[0]))
    return answer


async def _retrieval(ours, plain, corpus, times):
    chance = random.Random(0)
    for each in corpus:
        words = sorted({word for text in corpora.results_of([each]) for word in re.findall(r"[a-z_]{8,30}", text)})
        for word in chance.sample(words, min(len(words), 10)):
            search = call(ours, "grep_history", pattern=word, conversation=each.name)
            hits = await _beside_empty(times["`grep_history`, against an empty call"], plain, search)
            if ref := re.search(r"-> read_history\(ref=(\w+)", hits):
                reading = call(ours, "read_history", ref=ref[1], conversation=each.name)
                await _beside_empty(times["`read_history`, against an empty call"], plain, reading)


async def _cursors(ours, plain, texts, times):
    """The same new rounds go to a long conversation and to short ones, which start anew every ten rounds."""

    async def start(name, rounds):
        options = {"conversation": name, "context_window": 100 * WINDOW}
        reply = await call(ours, "fit_context", messages=corpora.long_conversation(texts, rounds), **options)
        return options | {"cursor": reply["cursor"]}

    going = {_LONG_ROUNDS: await start("long", _LONG_ROUNDS)}
    for number, new in enumerate(itertools.islice(corpora.endless_rounds(texts, _LONG_ROUNDS), _CURSOR_SAMPLES)):
        if number % 10 == 0:
            going[30] = await start(f"short/{number}", 30)
        for rounds, options in sorted(going.items()):
            own = times[f"Cursor at {rounds:,} rounds, against an empty call"]
            reply = await _beside_empty(own, plain, call(ours, "fit_context", messages=new, **options))
            options["cursor"] = reply["cursor"]


async def _starts(folder):
    async def until_listed(arguments):
        clock = asyncio.get_running_loop().time
        start = clock()
        async with connected("stdio", arguments) as client:
            await client.list_tools()
            return 1000 * (clock() - start)

    return await until_listed(serve(folder / "start.db")), await until_listed(PLAIN)


async def _memory(texts, folder):
    """One conversation grows to a million tokens, and is resent whole each time."""
    async with connected("stdio", serve(folder / "memory.db")) as client:
        server = next(child for child in psutil.Process().children() if "mcp_context" in child.cmdline())
        rows = [["None", server.memory_info().rss / 1e6]]
        rounds, tokens, most = 0, 0, 0
        while tokens < 1_000_000:
            rounds += 25
            messages = corpora.long_conversation(texts, rounds)
            reply = await call(client, "fit_context", messages=messages, conversation="c", model="claude-opus-4-6")
            tokens, most = reply["tokens_before"], max(most, server.memory_info().rss)
        return [*rows, [f"{tokens:,} tokens in {rounds:,} rounds", most / 1e6]]
