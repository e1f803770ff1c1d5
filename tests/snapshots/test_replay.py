"""What is taken out of one long session, and when.

A log has a line for each request that took something out. It gives the round, the tokens before and after,
`first_changed`, and the rounds whose results were cut or folded, with `b` for the second result of a round.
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
    history, labels, shown, log = dialect.opening("Work through the billing tickets."), [], [], []
    digest, rounds, sent_tokens = hashlib.sha256(), 0, 0
    with Engine(":memory:", clock=lambda: 1_800_000_000.0) as engine:
        for number, step in enumerate(coding_session()):
            signature = f"signature-{number}"
            if step.uses:
                rounds += 1
                history += dialect.round(*step.uses, text=step.said, signature=signature)
                labels += [f"{rounds}{suffix}" for suffix, _ in zip(("", "b"), step.uses, strict=False)]
                shown += [use.text for use in step.uses]
            else:
                history += [*dialect.say(step.said, signature), dialect.user(step.prompt)]

            reply = getattr(engine, method)(history, conversation="billing", model=model, cache=PRICES, **options)

            before, shown = shown, dialect.texts(reply.messages)
            changed = {label: new for label, old, new in zip(labels, before, shown, strict=True) if new != old}
            if changed or reply.first_changed is not None:
                log.append(_line(rounds, reply, changed, _thinking_blocks(history) - _thinking_blocks(reply.messages)))
            digest.update(json.dumps(with_stable_refs(reply.messages)).encode())
            sent_tokens += reply.tokens_after
            if host_keeps_replies:
                history = list(reply.messages)
    log.append(f"{rounds} rounds, {sent_tokens} tokens sent\n")
    return Replay("\n".join(log), digest.hexdigest()[:16])


def _line(round_number, reply, changed, thinking_lost):
    cut = [label for label, text in changed.items() if "\n" in text]
    folded = [label for label in changed if label not in cut]
    events = [f"{verb} {' '.join(labels)}" for verb, labels in (("cut", cut), ("folded", folded)) if labels]
    if thinking_lost:
        events.append(f"lost {thinking_lost} thinking")
    sizes = f"{reply.tokens_before:>5} > {reply.tokens_after:>5}"
    return f"{round_number:>2}: {sizes} from {reply.first_changed!s:>3}: {', '.join(events)}"


def _thinking_blocks(messages):
    return sum(block["type"] == "thinking" for message in messages for block in blocks(message))


def test_fit_context():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
 9: 11580 >  5222 from  14: folded 7
10:  8275 >  4209 from   2: folded 1 1b 2 3 5 6
14:  5055 >  4638 from  24: folded 12
16:  4885 >  4784 from  28: folded 14
21: 14454 > 12956 from  44: cut 21
23: 13512 >  3551 from   8: folded 4 9 10 16 17 19 21
25:  3798 >  3412 from  48: folded 23
30: 17444 > 16036 from  64: cut 30
32: 16520 > 10090 from  64: folded 30
33: 15303 >  8731 from  42: folded 20 25 26 28 29
37:  9258 >  9133 from  74: folded 35
38:  9651 >  4563 from  68: folded 32 33
45:  8540 >  8310 from  92: folded 43
46:  8927 >  6404 from  80: folded 37 38 40 41
50: 18827 > 16879 from 108: cut 50
52: 17381 >  6102 from  84: folded 39 41b 45 46 48 49b 50
54:  6437 >  6113 from 112: folded 52
56:  6361 >  6184 from 116: folded 54
61: 21223 > 16590 from 132: cut 61
63: 16844 > 10414 from 132: folded 61
64: 13464 >  9836 from 122: folded 56 57 59 60
68: 10471 > 10241 from 142: folded 66
69: 10487 >  7418 from 136: folded 63 64
75: 10570 >  9275 from 154: folded 71 72
78: 10899 >  9633 from 160: folded 74 75
82: 10357 > 10045 from 172: folded 80
83: 10359 >  9035 from 166: folded 77 78
89: 11585 > 10206 from 178: folded 82 83 85 86
92: 11461 > 10466 from 190: folded 88 89
95 rounds, 838670 tokens sent
""")
    assert digest == snapshot("8555fea18967a173")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2485 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
21: 11913 > 10415 from  44: cut 21
30: 25250 > 23842 from  64: cut 30
38: 30584 >  9351 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30, lost 23 thinking
50: 26368 > 24420 from 108: cut 50
57: 25921 >  6090 from  58: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50, lost 21 thinking
61: 20713 > 16080 from 132: cut 61
75: 23417 >  9223 from 102: folded 47 52 54 56 57 59 60 61 63 64 66 68, lost 19 thinking
95 rounds, 1534822 tokens sent
""")
    assert digest == snapshot("61da51f80e971bdc")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2595 from   6: folded 1 1b 2 3 4 5 6 7 9 10
21: 12019 > 10521 from  78: cut 21
30: 25348 > 23940 from 111: cut 30
38: 30680 >  9585 from  45: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30
50: 26596 > 24648 from 188: cut 50
57: 26145 >  6440 from 101: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50
61: 21059 > 16426 from 228: cut 61
76: 23844 >  9595 from 176: folded 47 52 54 56 57 59 60 61 63 64 66 68 69
95 rounds, 1569428 tokens sent
""")
    assert digest == snapshot("fa4059c510ef57f0")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6637 from   2: cut 7, folded 1 1b 2 3 4 5 6
 9:  6923 >  1267 from  14: folded 7
14:  5166 >  4749 from  24: folded 12
16:  4996 >  4895 from  28: folded 14
21: 14565 >  6655 from  18: cut 21, folded 9 10 16 17 18 19 20
23:  7211 >  2671 from  44: folded 21
25:  2918 >  2532 from  48: folded 23
29:  8658 >  6293 from  54: cut 29, folded 25 26 27 28
30: 14199 >  6647 from  62: cut 30, folded 29
32:  7131 >  3566 from  64: folded 30
33:  8779 >  6372 from  68: cut 33, folded 32
37:  6899 >  6774 from  74: folded 35
38:  7292 >  4256 from  70: folded 33
45:  8233 >  8003 from  92: folded 43
46:  8620 >  6097 from  80: folded 37 38 40 41
49: 10058 >  6602 from  84: cut 49b, folded 39 41b 45 46 47 48
50: 15064 >  6889 from 106: cut 50, folded 49 49b
52:  7391 >  5340 from 108: folded 50
54:  5675 >  5351 from 112: folded 52
56:  5599 >  5422 from 116: folded 54
60:  9330 >  8220 from 130: cut 60
61: 19351 >  7731 from 122: cut 61, folded 56 57 58 59 60
63:  7985 >  5935 from 132: folded 61
64:  8985 >  7875 from 138: cut 64
68:  8510 >  8280 from 142: folded 66
69:  8526 >  6567 from 136: folded 63 64
74:  8494 >  6823 from 148: folded 68 69 70 71 72
77:  8448 >  7182 from 160: folded 74 75
79:  8491 >  7104 from 166: folded 77 78
82:  7743 >  7431 from 172: folded 80
87:  9152 >  7683 from 178: folded 82 83 84 85 86
90:  8909 >  7917 from 190: folded 88 89
93:  9172 >  8168 from 196: folded 91 92
95 rounds, 641426 tokens sent
""")
    assert digest == snapshot("0bd14d518e1f4f49")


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
