"""Every operation through every interface, on a small and a large input that the store has not seen."""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial

from benchmarks import corpus as corpora
from benchmarks import table
from benchmarks.connect import call, connected, serve
from benchmarks.table import timed_async
from mcp_context import Engine

_REPEATS = 5
_ROUNDS = {"small": 20, "large": 1000}
_COMMANDS = {"fold_history": "fold", "prune_results": "prune", "truncate_output": "truncate"}


def run(corpus, folder):
    asyncio.run(_run(corpora.results_of(corpus), folder))


async def _run(texts, folder):
    times = defaultdict(lambda: defaultdict(list))
    with Engine(folder / "features.db") as engine:
        await _measure(partial(_in_process, engine), texts, times, "In process")
    for transport in ("stdio", "http"):
        async with connected(transport, serve(folder / f"features-{transport}.db")) as client:
            await _measure(partial(call, client), texts, times, transport)
    await _measure(partial(_command, folder), texts, times, "Command", whole_loop=False)
    interfaces = ["In process", "stdio", "http", "Command"]
    rows = (
        [work, *(statistics.median(own[each]) if own[each] else "" for each in interfaces)]
        for work, own in times.items()
    )
    table.show("Each operation at first sight, median ms", ["Operation", *interfaces], rows)


async def _measure(ask, texts, times, interface, whole_loop=True):
    for (size, rounds), repeat in itertools.product(_ROUNDS.items(), range(_REPEATS)):

        async def clocked(tool, name, size=size, repeat=repeat, **arguments):
            took, reply = await timed_async(ask(tool, conversation=f"{name}-{size}-{repeat}", **arguments))
            times[f"`{tool}`, {size}"][interface].append(took)
            return reply

        messages = corpora.long_conversation([f"{repeat} {text}" for text in texts[:rounds]], rounds)
        text = "\n".join(message["content"] or "" for message in messages)
        folded = await clocked("fold_history", "fold", messages=messages)
        await clocked("grep_history", "fold", pattern="step 1[0-9]$")
        await clocked("read_history", "fold", ref=folded["refs"][0])
        await clocked(
            "prune_results", "prune", messages=messages, target_tokens=folded["tokens_before"] * 3 // 4, min_chars=200
        )
        await clocked("truncate_output", "truncate", text=text, max_bytes=min(len(text) // 2, 20_000))
        if whole_loop:
            await clocked("fit_context", "fit", messages=messages, summarize_at_tokens=30 * rounds)
            # With chapters, no summary would be asked for.
            needy = {"conversation": f"summary-{size}-{repeat}", "keep_messages": True}
            await ask("fit_context", messages=messages, summarize_at_tokens=30 * rounds, **needy)
            await clocked("compact_history", "summary", messages=messages, summary="Looked around.")


async def _in_process(engine, tool, **arguments):
    reply = getattr(engine, tool)(**arguments)
    return getattr(reply, "__dict__", reply)


async def _command(folder, tool, conversation, messages=None, text="", **arguments):
    if tool in _COMMANDS:
        words = [
            _COMMANDS[tool],
            "--json",
            *(f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()),
        ]
    else:
        words = [tool.removesuffix("_history"), *arguments.values()]
    if tool != "read_history":
        words.append(f"--conversation={conversation}")
    done = subprocess.run(
        [sys.executable, "-m", "mcp_context", *words],
        input=(json.dumps(messages) if messages else text).encode(),
        env=os.environ | {"MCP_CONTEXT_STORE": str(folder / "commands.db")},
        cwd=folder,
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout) if tool in _COMMANDS else done.stdout
