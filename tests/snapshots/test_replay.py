"""What is taken out of one long session, and when.

A log has a line for each request that took something out. It gives the round, the tokens before and after,
`first_changed`, the rounds whose results were cut or folded, with `b` for the second result of a round, and those
that left in a chapter.
"""

import hashlib
import json
from itertools import groupby
from typing import NamedTuple

import pytest
from inline_snapshot import snapshot

from mcp_context import Engine
from tests.core.dialects import ANTHROPIC, BINDING_MODEL, OLDER_MODEL, RESPONSES, blocks
from tests.snapshots.coding_session import coding_session
from tests.snapshots.refs import with_stable_refs

PRICES = {"read": 0.1, "write": 1.25}
"""Given here, so that a new release of the price list moves no fold."""


class Replay(NamedTuple):
    log: str
    digest: str
    """Of every request, byte for byte apart from the refs."""


def replay(method, model, *, dialect=ANTHROPIC, host_keeps_replies=True, **options):
    history, labels, shown, log = dialect.opening("Work through the billing tickets."), {}, {}, []
    digest, rounds, sent_tokens = hashlib.sha256(), 0, 0
    with Engine(":memory:", clock=lambda: 1_800_000_000.0) as engine:
        for number, step in enumerate(coding_session()):
            signature = f"signature-{number}"
            if step.uses:
                rounds += 1
                history += dialect.round(*step.uses, text=step.said, signature=signature)
                for suffix, use in zip(("", "b"), step.uses, strict=False):
                    labels[use.id], shown[f"{rounds}{suffix}"] = f"{rounds}{suffix}", use.text
            else:
                history += [*dialect.say(step.said, signature), dialect.user(step.prompt)]

            reply = getattr(engine, method)(history, conversation="billing", model=model, cache=PRICES, **options)

            ids = (each.get("tool_use_id") or each["call_id"] for each in dialect.envelopes(reply.messages))
            before, shown = shown, dict(zip(map(labels.get, ids), dialect.texts(reply.messages), strict=True))
            changed = {label: shown.get(label) for label, old in before.items() if shown.get(label) != old}
            if changed or reply.first_changed is not None:
                log.append(_line(rounds, reply, changed, _thinking_blocks(history) - _thinking_blocks(reply.messages)))
            digest.update(json.dumps(with_stable_refs(reply.messages)).encode())
            sent_tokens += reply.tokens_after
            if host_keeps_replies:
                history = list(reply.messages)
    log.append(f"{rounds} rounds, {sent_tokens} tokens sent\n")
    return Replay("\n".join(log), digest.hexdigest()[:16])


def _line(round_number, reply, changed, thinking_lost):
    events = []
    for verb in ("cut", "folded", "chapter in", "left"):
        if labels := [label for label, text in changed.items() if _what_happened(text) == verb]:
            events.append(f"{verb} {_ranges(labels) if verb == 'left' else ' '.join(labels)}")
    if thinking_lost:
        events.append(f"lost {thinking_lost} thinking")
    sizes = f"{reply.tokens_before:>5} > {reply.tokens_after:>5}"
    return f"{round_number:>2}: {sizes} from {reply.first_changed!s:>3}: {', '.join(events)}"


def _ranges(labels):
    numbers = [int(label) for label in labels if label.isdigit()]
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), key=lambda n: n[1] - n[0]))
    return " ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _what_happened(text):
    if text is None:
        return "left"
    return "chapter in" if "[Left out after" in text else "cut" if "\n" in text else "folded"


def _thinking_blocks(messages):
    return sum(block["type"] == "thinking" for message in messages for block in blocks(message))


def test_fit_context():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
 9: 11580 >  5222 from  14: folded 7
10:  8275 >  4216 from   2: folded 1 1b 2 3 5 6
14:  5062 >  4663 from  24: folded 12
17:  5152 >  1595 from   2: folded 14, chapter in 1b, left 2-10, lost 9 thinking
21: 11023 >  9525 from  26: cut 21
23: 10081 >  3666 from  26: folded 21
30: 17945 > 16537 from  46: cut 30
32: 17021 > 10591 from  46: folded 30
33: 15804 >  7802 from  16: folded 25 26 28 29, chapter in 16, left 17-24, lost 8 thinking
46: 13441 >  4850 from  20: folded 37 38 40 41 43, chapter in 25, left 26 28-36, lost 10 thinking
50: 17273 > 15325 from  54: cut 50
52: 15827 >  6217 from  50: folded 48 49b 50
61: 21839 > 17206 from  78: cut 61
63: 17460 > 11030 from  78: folded 61
64: 14080 > 10215 from  60: folded 56 57 59 60, chapter in 53, left 54-55, lost 2 thinking
69: 11096 >  4346 from  22: folded 27 63 64 66, chapter in 37 45 56, left 38-44 46-52 57 59-62, lost 19 thinking
75:  7498 >  6196 from  58: folded 71 72
82:  8544 >  8214 from  76: folded 80
83:  8528 >  7139 from  70: folded 77 78
89:  9689 >  8659 from  88: folded 85 86
95 rounds, 798316 tokens sent
""")
    assert digest == snapshot("6c4a51140c02add0")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2043 from   2: folded 1, chapter in 1b, left 2-10, lost 17 thinking
21: 11471 >  9973 from  26: cut 21
30: 24808 > 23400 from  46: cut 30
37: 29624 >  8190 from   6: folded 12 14 25 26 28 29 30, chapter in 16, left 17-24, lost 22 thinking
48: 13770 >  4502 from  20: folded 37 38 40 41 41b, chapter in 25, left 26-36, lost 12 thinking
50: 16457 > 14509 from  52: cut 50
61: 30633 > 26000 from  76: cut 61
68: 29939 >  7298 from  24: folded 56 57 59 60 61, chapter in 37 45, left 38-44 46-55, lost 22 thinking
85: 13840 >  5281 from  32: chapter in 56 68, left 57-67 69 71-78, lost 18 thinking
95 rounds, 1358203 tokens sent
""")
    assert digest == snapshot("46d702a7f2432de4")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2091 from   6: folded 1, chapter in 1b, left 2-10
21: 11515 > 10017 from  47: cut 21
30: 24844 > 23436 from  80: cut 30
37: 29656 >  7993 from  11: chapter in 11 16 25, left 12-15 17-24 26 28-30
48: 13565 >  4450 from  23: folded 37 38 40 41 41b, chapter in 25, left 27 31-36
50: 16409 > 14461 from  79: cut 50
61: 30577 > 25944 from 119: cut 61
68: 29879 >  7120 from  29: chapter in 37 45 56, left 38-44 46-55 57 59-61
85: 13654 >  5256 from  41: chapter in 56 68, left 58 62-67 69 71-78
95 rounds, 1352199 tokens sent
""")
    assert digest == snapshot("81dd42400e4d4a91")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6642 from   2: cut 7, folded 1 1b 2 3 4 5 6
10:  9981 >  4293 from  14: folded 7
14:  5139 >  4740 from  24: folded 12
20:  6676 >  2674 from   2: folded 14 17, chapter in 1b, left 2-13, lost 12 thinking
21: 10655 >  6256 from   2: cut 21, folded 16 18 19 20, chapter in 1b
25:  7059 >  6679 from  24: folded 23
28:  7596 >  2376 from  10: chapter in 16, left 17-21, lost 5 thinking
30: 15491 >  6232 from   2: cut 30, folded 25 26 27 28 29, chapter in 1b, left 14-16, lost 3 thinking
33: 11929 >  6659 from  24: cut 33, folded 30 32
40:  8469 >  3933 from  30: folded 33
49: 11723 >  4972 from   2: folded 43 45 46 47 48, chapter in 1b, left 22-42, lost 21 thinking
50: 13434 >  6195 from  24: cut 50, folded 49 49b
54:  7032 >  6717 from  30: folded 52
60: 10873 >  5542 from  16: folded 54 57, chapter in 45, left 46-53, lost 8 thinking
61: 16673 >  6221 from   2: cut 61, folded 56 58 59 60, chapter in 1b 45
64:  9525 >  5107 from  34: folded 61 63
75:  9140 >  3831 from  24: folded 68 69 71 72, chapter in 56, left 57-67, lost 11 thinking
82:  6179 >  5873 from  52: folded 80
83:  6187 >  4813 from  46: folded 77 78
89:  7363 >  6342 from  64: folded 85 86
95 rounds, 617288 tokens sent
""")
    assert digest == snapshot("fd6d0c75a2ede108")


def test_fold_history():
    log, digest = replay("fold_history", OLDER_MODEL)
    assert log == snapshot("""\
17: 20016 >  2591 from   2: folded 1 1b 2 3 4 5 6 7 9 10
37: 33078 >  9024 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30
57: 28060 >  6400 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50
74: 27135 >  8529 from 112: folded 52 54 56 57 58 59 60 61 63 64 66
95 rounds, 1687455 tokens sent
""")
    assert digest == snapshot("8238e188c7b764e4")


def test_fold_history_with_bound_thinking():
    log, digest = replay("fold_history", BINDING_MODEL)
    assert log == snapshot("""\
17: 20016 >  2489 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
37: 32976 >  8790 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30, lost 22 thinking
57: 27826 >  6034 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50, lost 22 thinking
73: 26579 >  7877 from 112: folded 52 54 56 57 58 59 60 61 63 64 66, lost 17 thinking
95 rounds, 1643685 tokens sent
""")
    assert digest == snapshot("7b43103c7ff6b8f3")


@pytest.mark.parametrize("model", [OLDER_MODEL, BINDING_MODEL])
@pytest.mark.parametrize("method", ["fit_context", "fold_history"])
def test_a_host_that_resends_its_originals_sends_the_same_requests(method, model):
    assert replay(method, model, host_keeps_replies=False).digest == replay(method, model).digest
