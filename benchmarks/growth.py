"""How the engine's CPU time grows with a conversation's length, in one long turn and in many short ones."""

import gc
import itertools
import statistics
from functools import partial

from benchmarks import corpus as corpora
from benchmarks import table
from mcp_context import Engine

_SHORT, _LONG = 300, 3000
_ROUNDS_PER_TURN = {"one long turn": None, "turns of 4 rounds": 4}
_RESULT_CHARS = 1000
_MORE_ROUNDS = 24
_WINDOW = 10**8


def run(corpus, folder):
    texts = [text[:_RESULT_CHARS] for text in corpora.results_of(corpus)[:_SHORT]]
    rows = []
    with Engine(folder / "growth.db") as engine:
        _measure(engine, _rounds(texts, 4 * _MORE_ROUNDS, None), "warm")
        for shape, per_turn in _ROUNDS_PER_TURN.items():
            short, long = (
                _measure(engine, _rounds(texts, length + 2 * _MORE_ROUNDS, per_turn), f"{shape}/{length}")
                for length in (_SHORT, _LONG)
            )
            rows += ([work, shape, short[work], long[work], long[work] / short[work]] for work in short)
    table.show("Ten times the rounds, CPU ms", ["Work", "Shape", str(_SHORT), str(_LONG), "Ratio"], rows)


def _rounds(texts, count, per_turn):
    """The messages that each request adds."""
    rounds = list(itertools.islice(corpora.endless_rounds(texts), count))
    for number in range(per_turn, count, per_turn) if per_turn else ():
        rounds[number][:0] = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": f"Now {number}."}]
    rounds[0].insert(0, {"role": "user", "content": "Look around."})
    return rounds


def _measure(engine, rounds, name):
    messages = list(itertools.chain.from_iterable(rounds[: -2 * _MORE_ROUNDS]))
    fit = partial(engine.fit_context, conversation=name, context_window=_WINDOW)
    gc.collect()
    first, reply = table.clocked(fit, messages)
    target = reply.tokens_before * 3 // 4
    gc.collect()
    pruned, _ = table.clocked(
        engine.prune_results, messages, conversation=f"{name}/pruned", target_tokens=target, min_chars=200
    )
    whole, with_cursor = [], []
    for new in rounds[-2 * _MORE_ROUNDS : -_MORE_ROUNDS]:
        messages += new
        took, reply = table.clocked(fit, messages)
        whole.append(took.cpu)
    for new in rounds[-_MORE_ROUNDS:]:
        took, reply = table.clocked(fit, new, cursor=reply.cursor)
        with_cursor.append(took.cpu)
    return {
        "`fit_context` at first sight": first.cpu,
        "`prune_results` at first sight": pruned.cpu,
        "One more round, the whole array": statistics.median(whole),
        "One more round, with a cursor": statistics.median(with_cursor),
    }
