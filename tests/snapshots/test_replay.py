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
10:  8275 >  4209 from   2: folded 1 1b 2 3 5 6
14:  5055 >  4638 from  24: folded 12
17:  5127 >  1531 from   2: folded 14, chapter in 1b, left 2 3 4 5 6 7 8 9 10, lost 9 thinking
21: 10959 >  9461 from  26: cut 21
23: 10017 >  3607 from  26: folded 21
25:  3854 >  3468 from  30: folded 23
30: 17500 > 16092 from  46: cut 30
32: 16576 > 10146 from  46: folded 30
33: 15359 >  7708 from  16: folded 25 26 28 29, chapter in 16, left 17 18 19 20 21 22 23 24, lost 8 thinking
38:  8753 >  3536 from  34: folded 32 33 35
45:  7513 >  7283 from  58: folded 43
50: 20323 > 18375 from  74: cut 50
52: 18877 >  8801 from  66: folded 46 48 49b 50
54:  9136 >  8812 from  78: folded 52
57:  9476 >  3922 from  20: folded 54, chapter in 25 37 45, left 26 27 28 29 30 31 32 33 34 35 36 38 39 40 41 41b 42 43 44 46 48 49 49b 50, lost 22 thinking
61: 18545 > 13912 from  54: cut 61
63: 14166 >  7736 from  54: folded 61
64: 10786 >  7158 from  44: folded 56 57 59 60
68:  7793 >  7563 from  64: folded 66
69:  7809 >  4782 from  58: folded 63 64
75:  7934 >  6639 from  76: folded 71 72
78:  8263 >  6997 from  82: folded 74 75
82:  7721 >  7409 from  94: folded 80
83:  7723 >  6399 from  88: folded 77 78
89:  8949 >  7925 from 106: folded 85 86
92:  9180 >  8185 from 112: folded 88 89
95 rounds, 720090 tokens sent
""")
    assert digest == snapshot("7260e69eee030509")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2036 from   2: folded 1, chapter in 1b, left 2 3 4 5 6 7 8 9 10, lost 17 thinking
21: 11464 >  9966 from  26: cut 21
30: 24801 > 23393 from  46: cut 30
37: 29617 >  8147 from   6: folded 12 14 25 26 28 29 30, chapter in 16, left 17 18 19 20 21 22 23 24, lost 22 thinking
48: 13727 >  4453 from  20: folded 37 38 40 41 41b, chapter in 25, left 26 27 28 29 30 31 32 33 34 35 36, lost 12 thinking
50: 16408 > 14460 from  52: cut 50
61: 30584 > 25951 from  76: cut 61
68: 29890 >  7228 from  24: folded 56 57 59 60 61, chapter in 37 45, left 38 39 40 41 41b 42 43 44 46 47 48 49 49b 50 51 52 53 54 55, lost 22 thinking
85: 13770 >  5223 from  32: chapter in 56 68, left 57 58 59 60 61 62 63 64 65 66 67 69 71 72 73 74 75 76 77 78, lost 18 thinking
95 rounds, 1354499 tokens sent
""")
    assert digest == snapshot("f5caa45e189d5369")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2084 from   6: folded 1, chapter in 1b, left 2 3 4 5 6 7 8 9 10
21: 11508 > 10010 from  47: cut 21
30: 24837 > 23429 from  80: cut 30
37: 29649 >  7950 from  11: chapter in 11 16 25, left 12 13 14 15 17 18 19 20 21 22 23 24 26 28 29 30
48: 13522 >  4407 from  23: folded 37 38 40 41 41b, chapter in 25, left 27 31 32 33 34 35 36
50: 16366 > 14418 from  79: cut 50
61: 30534 > 25901 from 119: cut 61
68: 29836 >  7050 from  29: chapter in 37 45 56, left 38 39 40 41 41b 42 43 44 46 47 48 49 49b 50 51 52 53 54 55 57 59 60 61
85: 13584 >  5204 from  41: chapter in 56 68, left 58 62 63 64 65 66 67 69 71 72 73 74 75 76 77 78
95 rounds, 1348699 tokens sent
""")
    assert digest == snapshot("cfb9611a840215ce")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6637 from   2: cut 7, folded 1 1b 2 3 4 5 6
 9:  6923 >  1267 from  14: folded 7
14:  5166 >  4749 from  24: folded 12
20:  6685 >  2633 from   2: folded 14 17, chapter in 1b, left 2 3 4 5 6 7 8 9 10 11 12 13, lost 12 thinking
21: 10614 >  6304 from   2: cut 21, folded 16 18 19 20, chapter in 1b
23:  6860 >  1793 from  20: folded 21
25:  2040 >  1654 from  24: folded 23
30: 15686 >  6146 from   2: cut 30, folded 25 26 27 28 29, chapter in 1b, left 14 15 16 17 18 19 20 21 22 23, lost 10 thinking
32:  6630 >  2176 from  20: folded 30
38:  8434 >  2917 from  24: folded 32 33 35
45:  6894 >  6664 from  48: folded 43
49: 11242 >  4951 from   2: folded 45 46 47 48, chapter in 1b, left 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 41b 42, lost 19 thinking
50: 13413 >  6191 from  24: cut 50, folded 49 49b
52:  6693 >  2600 from  26: folded 50
54:  2935 >  2611 from  30: folded 52
61: 17898 >  5820 from   2: cut 61, folded 56 57 58 59 60, chapter in 1b, left 43 44 45 46 47 48 49 49b 50 51 52 53 54, lost 12 thinking
63:  6074 >  2147 from  26: folded 61
68:  5832 >  5602 from  36: folded 66
69:  5848 >  3031 from  30: folded 63 64
75:  6183 >  4899 from  48: folded 71 72
78:  6523 >  5257 from  54: folded 74 75
82:  5981 >  5669 from  66: folded 80
83:  5983 >  4671 from  60: folded 77 78
89:  7221 >  6206 from  78: folded 85 86
92:  7461 >  6472 from  84: folded 88 89
95 rounds, 505588 tokens sent
""")
    assert digest == snapshot("85eb39a5743eccde")


def test_fold_history():
    log, digest = replay("fold_history", OLDER_MODEL)
    assert log == snapshot("""\
17: 20016 >  2587 from   2: folded 1 1b 2 3 4 5 6 7 9 10
37: 33074 >  8996 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30
57: 28032 >  6378 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50
74: 27113 >  8528 from 112: folded 52 54 56 57 58 59 60 61 63 64 66
95 rounds, 1686331 tokens sent
""")
    assert digest == snapshot("398c59902f705d0e")


def test_fold_history_with_bound_thinking():
    log, digest = replay("fold_history", BINDING_MODEL)
    assert log == snapshot("""\
17: 20016 >  2485 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
37: 32972 >  8762 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30, lost 22 thinking
57: 27798 >  6012 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50, lost 22 thinking
73: 26557 >  7870 from 112: folded 52 54 56 57 58 59 60 61 63 64 66, lost 17 thinking
95 rounds, 1642432 tokens sent
""")
    assert digest == snapshot("97f9d77fe7966ef4")


@pytest.mark.parametrize("model", [OLDER_MODEL, BINDING_MODEL])
@pytest.mark.parametrize("method", ["fit_context", "fold_history"])
def test_a_host_that_resends_its_originals_sends_the_same_requests(method, model):
    assert replay(method, model, host_keeps_replies=False).digest == replay(method, model).digest
