"""Savings and time in process, ours beside the peers': every request of every transcript, in one run."""

import statistics
from collections import defaultdict
from functools import partial

from benchmarks import peers, table
from mcp_context import Engine
from mcp_context.replay.meter import score

_MEASURES = ["sent", "bill", "with_recalls", "strict", "worst_bill", "names_lost", "recalls_per_100", "edits_per_100"]
_OURS = "fit_context"
_HEADROOM = "Headroom `compress`"


def run(corpus, folder):
    peers.keep_offline(folder)
    meters, times = defaultdict(dict), defaultdict(dict)
    with Engine(folder / "replays.db") as engine:
        rules = {
            _OURS: partial(peers.ours, engine, "fit_context"),
            "fold_history": partial(peers.ours, engine, "fold_history"),
            "LangChain middleware": peers.langchain,
            "LangChain, its edit alone": partial(peers.langchain, edit_only=True),
            "LangChain, its edit alone, 30k trigger": partial(peers.langchain, edit_only=True, trigger=30_000),
            _HEADROOM: peers.headroom,
        }
        for transcript in corpus:
            whole = transcript.recording.whole()
            for name, rule in rules.items():
                if shrink := rule(transcript):
                    # Timed first and measured afterwards, so that the meter does not cool the processor's caches.
                    took, sent = zip(*map(shrink, transcript.requests()), strict=True) if whole.readings else ((), ())
                    replayed = transcript.recording.replay(partial(_next_of, iter(sent)))
                    meters[name][transcript], times[name][transcript] = (replayed, whole), took

    rows = [(name, own.values()) for name, own in meters.items()]
    rows.append((f"{_OURS}, on Headroom's files", [meters[_OURS][each] for each in meters[_HEADROOM]]))
    scored = ([name, len(pairs), *(getattr(score(pairs), measure) for measure in _MEASURES)] for name, pairs in rows)
    table.show("Savings", ["Rule", "Files", *_MEASURES], scored)
    header = ["Rule", "Median CPU ms", "Mean", "99th percentile", f"Median / {_OURS}'s", "Median elapsed ms"]
    table.show("One more round, in process", header, (_speed(name, times) for name in times))


def _next_of(replies, _request):
    return next(replies)


def _speed(name, times):
    own, ours = ([took for each in times[name] for took in times[rule][each]] for rule in (name, _OURS))
    cpu = [took.cpu for took in own]
    median, slowest = statistics.median(cpu), statistics.quantiles(cpu, n=100)[-1]
    ratio = median / statistics.median(took.cpu for took in ours)
    return [name, median, statistics.mean(cpu), slowest, ratio, statistics.median(took.elapsed for took in own)]
