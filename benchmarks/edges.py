"""What `features` leaves out: the Python client's next request, and the commands that work on files."""

import itertools
import json
import statistics
import subprocess
import sys
from collections import defaultdict

from benchmarks import corpus as corpora
from benchmarks import table
from benchmarks.peers import WINDOW
from benchmarks.table import timed
from mcp_context import Client

_ROUNDS = (20, 1000)
_CLIENT_SAMPLES, _COMMAND_SAMPLES = 30, 3


def run(corpus, folder):
    texts, times = corpora.results_of(corpus), defaultdict(lambda: defaultdict(list))
    for rounds in _ROUNDS:
        for work, took in itertools.chain(_client(texts, rounds, folder), _commands(texts, rounds, folder)):
            times[work][rounds].append(took)
    rows = ([work, *map(statistics.median, own.values())] for work, own in times.items())
    table.show("The client and the commands, median ms", ["Work", *(f"{n:,} rounds" for n in _ROUNDS)], rows)


def _client(texts, rounds, folder):
    for server, label in ((None, "in process"), ("stdio", "over stdio")):
        messages = corpora.long_conversation(texts, rounds)
        with Client(server, store=folder / "client.db") as client:
            chat = client.conversation(context_window=WINDOW)
            chat.fit_context(messages)
            for new in itertools.islice(corpora.endless_rounds(texts, rounds), _CLIENT_SAMPLES):
                messages += new
                yield f"The client's next request, {label}", timed(chat.fit_context, messages)[0]


def _commands(texts, rounds, folder):
    file = folder / "talk.json"
    file.write_text(json.dumps(corpora.long_conversation(texts, rounds)), encoding="utf-8")
    for sample in range(_COMMAND_SAMPLES):
        store = ["--store", folder / f"edges-{rounds}-{sample}.db"]
        stored = (["import", file], ["list"], ["show", "talk"], ["export"], ["stats"], ["delete", "talk", "--yes"])
        for words in [*(each + store for each in stored), ["replay", file]]:
            command = [sys.executable, "-m", "mcp_context", *words]
            yield f"`{words[0]}`", timed(subprocess.run, command, capture_output=True, check=True)[0]
