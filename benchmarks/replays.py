"""Savings and time in process, ours beside the peers': every request of every transcript, in one run."""

import statistics
from collections import defaultdict
from functools import partial
from itertools import islice

from benchmarks import peers, table
from mcp_context import Engine
from mcp_context.replay.meter import Meter, Prices, bill, score

_MEASURES = ["sent", "bill", "with_recalls", "strict", "worst_bill", "names_lost", "recalls_per_100", "edits_per_100"]
_OURS = "fit_context"
_HEADROOM = "Headroom `compress`"
_PREFIX_TOKENS, _OUTPUT_PRICE = 15_000, 5
"""The whole bill assumes a system prompt and tools of this size, and output at this many times the input price."""
_SHORT_SESSION = 30


def run(corpus, folder):
    peers.keep_offline(folder)
    meters, times = defaultdict(dict), defaultdict(dict)
    with Engine(folder / "replays.db") as engine:
        rules = {
            _OURS: partial(peers.ours, engine, "fit_context"),
            "fit_context, bound thinking": partial(peers.ours, engine, "fit_context", claude="claude-opus-5-6"),
            "fit_context, keep_messages": partial(peers.ours, engine, "fit_context", keep_messages=True),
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

    rows = [_savings(name, own) for name, own in meters.items()]
    rows.append(_savings(f"{_OURS}, on Headroom's files", {each: meters[_OURS][each] for each in meters[_HEADROOM]}))
    rows.append(_savings(f"{_OURS}, first {_SHORT_SESSION} requests", meters[_OURS], _SHORT_SESSION))
    table.show("Savings", ["Rule", "Files", "whole_bill", *_MEASURES], rows)
    header = ["Rule", "Median CPU ms", "Mean", "99th percentile", f"Median / {_OURS}'s", "Median elapsed ms"]
    table.show("One more round, in process", header, (_speed(name, times) for name in times))


def _savings(name, meters, requests=None):
    pairs = {each: [Meter(readings=meter.readings[:requests]) for meter in pair] for each, pair in meters.items()}
    totals = score(pairs.values())
    return [name, len(pairs), _whole_bill(pairs, requests), *(getattr(totals, measure) for measure in _MEASURES)]


def _whole_bill(pairs, requests):
    prices, shrunk, whole = Prices(), 0, 0
    prefix = _PREFIX_TOKENS * prices.read
    for transcript, (ours, theirs) in pairs.items():
        output = sum(request.answer_tokens for request in islice(transcript.recording, requests)) * _OUTPUT_PRICE
        fixed = output + _PREFIX_TOKENS * prices.write + prefix * (len(theirs.readings) - 1)
        shrunk += fixed + sum(each.strict + each.recall_bill + prefix * each.recalled for each in ours.readings)
        whole += fixed + bill(theirs.readings)
    return shrunk / whole


def _next_of(replies, _request):
    return next(replies)


def _speed(name, times):
    own, ours = ([took for each in times[name] for took in times[rule][each]] for rule in (name, _OURS))
    cpu = [took.cpu for took in own]
    median, slowest = statistics.median(cpu), statistics.quantiles(cpu, n=100)[-1]
    ratio = median / statistics.median(took.cpu for took in ours)
    return [name, median, statistics.mean(cpu), slowest, ratio, statistics.median(took.elapsed for took in own)]
