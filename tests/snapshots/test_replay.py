"""What is taken out of one long session, and when.

A log has a line for each request that took something out. It gives the round, the tokens before and after,
`first_changed`, the rounds whose results were cut or folded, with `b` for the second result of a round, and those
that left in a chapter.
"""

import hashlib
import json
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
            events.append(f"{verb} {' '.join(labels)}")
    if thinking_lost:
        events.append(f"lost {thinking_lost} thinking")
    sizes = f"{reply.tokens_before:>5} > {reply.tokens_after:>5}"
    return f"{round_number:>2}: {sizes} from {reply.first_changed!s:>3}: {', '.join(events)}"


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
16:  4910 >  4809 from  28: folded 14
21: 14479 > 12981 from  44: cut 21
23: 13537 >  3589 from   8: folded 4 9 10 16 17 19 21
25:  3836 >  3456 from  48: folded 23
30: 17488 > 16080 from  64: cut 30
32: 16564 > 10134 from  64: folded 30
33: 15347 >  8778 from  42: folded 20 25 26 28 29
37:  9305 >  9177 from  74: folded 35
38:  9695 >  4620 from  68: folded 32 33
45:  8597 >  8364 from  92: folded 43
46:  8981 >  6465 from  80: folded 37 38 40 41
50: 18888 > 16940 from 108: cut 50
52: 17442 >  6169 from  84: folded 39 41b 45 46 48 49b 50
54:  6504 >  6177 from 112: folded 52
56:  6425 >  6242 from 116: folded 54
61: 21281 > 16648 from 132: cut 61
63: 16902 > 10472 from 132: folded 61
64: 13522 >  9882 from 122: folded 56 57 59 60
68: 10517 > 10275 from 142: folded 66
69: 10521 >  7446 from 136: folded 63 64
75: 10598 >  9296 from 154: folded 71 72
78: 10920 >  9638 from 160: folded 74 75
82: 10362 > 10032 from 172: folded 80
83: 10346 >  9022 from 166: folded 77 78
89: 11572 > 10192 from 178: folded 82 83 85 86
92: 11447 > 10457 from 190: folded 88 89
95 rounds, 841701 tokens sent
""")
    assert digest == snapshot("aa77acbccfce8655")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2489 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
21: 11917 > 10419 from  44: cut 21
30: 25254 > 23846 from  64: cut 30
38: 30588 >  9361 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30, lost 23 thinking
50: 26378 > 24430 from 108: cut 50
57: 25931 >  6105 from  58: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50, lost 21 thinking
61: 20728 > 16095 from 132: cut 61
75: 23432 >  9236 from 102: folded 47 52 54 56 57 59 60 61 63 64 66 68, lost 19 thinking
95 rounds, 1535708 tokens sent
""")
    assert digest == snapshot("ba6358f77dc8758b")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2599 from   6: folded 1 1b 2 3 4 5 6 7 9 10
21: 12023 > 10525 from  78: cut 21
30: 25352 > 23944 from 111: cut 30
38: 30684 >  9595 from  45: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30
50: 26606 > 24658 from 188: cut 50
57: 26155 >  6455 from 101: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50
61: 21074 > 16441 from 228: cut 61
76: 23859 >  9614 from 176: folded 47 52 54 56 57 59 60 61 63 64 66 68 69
95 rounds, 1570448 tokens sent
""")
    assert digest == snapshot("ee719f8f9941535c")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6642 from   2: cut 7, folded 1 1b 2 3 4 5 6
 9:  6928 >  1302 from  14: folded 7
14:  5201 >  4802 from  24: folded 12
16:  5049 >  4948 from  28: folded 14
21: 14618 >  6642 from  18: cut 21, folded 9 10 16 17 18 19 20
23:  7198 >  2703 from  44: folded 21
25:  2950 >  2570 from  48: folded 23
29:  8696 >  6291 from  54: cut 29, folded 25 26 27 28
30: 14197 >  6651 from  62: cut 30, folded 29
32:  7135 >  3615 from  64: folded 30
33:  8828 >  6375 from  68: cut 33, folded 32
37:  6902 >  6777 from  74: folded 35
38:  7295 >  4314 from  70: folded 33
45:  8291 >  8055 from  92: folded 43
46:  8672 >  6153 from  80: folded 37 38 40 41
49: 10114 >  6671 from  84: cut 49b, folded 39 41b 45 46 47 48
50: 15133 >  6955 from 106: cut 50, folded 49 49b
52:  7457 >  5406 from 108: folded 50
54:  5741 >  5414 from 112: folded 52
56:  5662 >  5476 from 116: folded 54
60:  9384 >  8274 from 130: cut 60
61: 19405 >  7773 from 122: cut 61, folded 56 57 58 59 60
63:  8027 >  5977 from 132: folded 61
64:  9027 >  7917 from 138: cut 64
67:  8345 >  6132 from 136: folded 63 64 66
74:  8512 >  6829 from 148: folded 68 69 70 71 72
77:  8454 >  7172 from 160: folded 74 75
79:  8481 >  7098 from 166: folded 77 78
82:  7737 >  7407 from 172: folded 80
87:  9128 >  7649 from 178: folded 82 83 84 85 86
90:  8875 >  7885 from 190: folded 88 89
93:  9140 >  8121 from 196: folded 91 92
95 rounds, 637333 tokens sent
""")
    assert digest == snapshot("a19c9836374d40ab")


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
