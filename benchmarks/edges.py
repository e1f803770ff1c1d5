"""What `features` leaves out: the commands that work on files."""

import json
import statistics
import subprocess
import sys
from collections import defaultdict

from benchmarks import corpus as corpora
from benchmarks import table
from benchmarks.table import timed

_ROUNDS = (20, 1000)
_COMMAND_SAMPLES = 3


def run(corpus, folder):
    texts, times = corpora.results_of(corpus), defaultdict(lambda: defaultdict(list))
    for rounds in _ROUNDS:
        for work, took in _commands(texts, rounds, folder):
            times[work][rounds].append(took)
    rows = ([work, *map(statistics.median, own.values())] for work, own in times.items())
    table.show("The commands, median ms", ["Work", *(f"{n:,} rounds" for n in _ROUNDS)], rows)


def _commands(texts, rounds, folder):
    file = folder / "talk.json"
    file.write_text(json.dumps(corpora.long_conversation(texts, rounds)), encoding="utf-8")
    for sample in range(_COMMAND_SAMPLES):
        store = ["--store", folder / f"edges-{rounds}-{sample}.db"]
        stored = (["import", file], ["list"], ["show", "talk"], ["export"], ["stats"], ["delete", "talk", "--yes"])
        for words in [*(each + store for each in stored), ["replay", file]]:
            command = [sys.executable, "-m", "mcp_context", *words]
            yield f"`{words[0]}`", timed(subprocess.run, command, capture_output=True, check=True)[0]
