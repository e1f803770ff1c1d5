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
10:  8275 >  4183 from   2: folded 1 1b 2 3 5 6
14:  5029 >  4626 from  24: folded 12
16:  4873 >  4771 from  28: folded 14
21: 14441 > 12943 from  44: cut 21
23: 13499 >  3506 from   8: folded 4 9 10 16 17 19 21
25:  3753 >  3381 from  48: folded 23
30: 17413 > 16005 from  64: cut 30
32: 16489 > 10059 from  64: folded 30
33: 15272 >  8652 from  42: folded 20 25 26 28 29
37:  9179 >  9047 from  74: folded 35
38:  9565 >  4390 from  68: folded 32 33
45:  8367 >  8118 from  92: folded 43
46:  8735 >  6173 from  80: folded 37 38 40 41
50: 18596 > 16648 from 108: cut 50
52: 17150 >  5807 from  84: folded 39 41b 45 46 48 49b 50
54:  6142 >  5790 from 112: folded 52
56:  6038 >  5845 from 116: folded 54
61: 20884 > 16251 from 132: cut 61
63: 16505 > 10075 from 132: folded 61
64: 13125 >  9437 from 122: folded 56 57 59 60
68: 10072 >  9823 from 142: folded 66
69: 10069 >  6963 from 136: folded 63 64
75: 10115 >  8802 from 154: folded 71 72
78: 10426 >  9125 from 160: folded 74 75
82:  9849 >  9518 from 172: folded 80
83:  9832 >  8472 from 166: folded 77 78
89: 11022 >  9603 from 178: folded 82 83 85 86
92: 10858 >  9829 from 190: folded 88 89
95 rounds, 812341 tokens sent
""")
    assert digest == snapshot("285c8c9bb52fd349")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2405 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
21: 11833 > 10335 from  44: cut 21
30: 25170 > 23762 from  64: cut 30
38: 30504 >  9189 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30, lost 23 thinking
50: 26206 > 24258 from 108: cut 50
57: 25759 >  5698 from  58: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50, lost 21 thinking
61: 20321 > 15688 from 132: cut 61
75: 23025 >  8717 from 102: folded 47 52 54 56 57 59 60 61 63 64 66 68, lost 19 thinking
95 rounds, 1510494 tokens sent
""")
    assert digest == snapshot("54da7da16b63aa9c")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2515 from   6: folded 1 1b 2 3 4 5 6 7 9 10
21: 11939 > 10441 from  78: cut 21
30: 25268 > 23860 from 111: cut 30
38: 30600 >  9423 from  45: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30
50: 26434 > 24486 from 188: cut 50
57: 25983 >  6048 from 101: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50
61: 20667 > 16034 from 228: cut 61
75: 23365 >  9171 from 176: folded 47 52 54 56 57 59 60 61 63 64 66 68
95 rounds, 1534738 tokens sent
""")
    assert digest == snapshot("35f8b090b7a90960")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6641 from   2: cut 7, folded 1 1b 2 3 4 5 6
 9:  6927 >  1241 from  14: folded 7
14:  5140 >  4737 from  24: folded 12
16:  4984 >  4882 from  28: folded 14
21: 14552 >  6643 from  18: cut 21, folded 9 10 16 17 18 19 20
23:  7199 >  2599 from  44: folded 21
25:  2846 >  2471 from  48: folded 23
29:  8597 >  6282 from  54: cut 29, folded 25 26 27 28
30: 14188 >  6648 from  62: cut 30, folded 29
32:  7132 >  3447 from  64: folded 30
33:  8660 >  6348 from  68: cut 33, folded 32
37:  6875 >  6743 from  74: folded 35
38:  7261 >  4097 from  70: folded 33
45:  8074 >  7825 from  92: folded 43
46:  8442 >  5877 from  80: folded 37 38 40 41
49:  9838 >  6487 from  84: cut 49b, folded 39 41b 45 46 47 48
50: 14949 >  6652 from 106: cut 50, folded 49 49b
52:  7154 >  5028 from 108: folded 50
54:  5363 >  5011 from 112: folded 52
56:  5259 >  5066 from 116: folded 54
60:  8974 >  7864 from 130: cut 60
61: 18995 >  7298 from 122: cut 61, folded 56 57 58 59 60
63:  7552 >  5502 from 132: folded 61
64:  8552 >  7442 from 138: cut 64
68:  8077 >  7828 from 142: folded 66
69:  8074 >  6078 from 136: folded 63 64
75:  9230 >  7917 from 154: folded 71 72
78:  9541 >  8240 from 160: folded 74 75
80:  8717 >  6895 from 148: folded 68 69 70 77 78
82:  7142 >  6811 from 172: folded 80
87:  8532 >  7006 from 178: folded 82 83 84 85 86
91:  8559 >  7530 from 190: folded 88 89
93:  8458 >  7400 from 196: folded 91 92
95 rounds, 619947 tokens sent
""")
    assert digest == snapshot("d1481253d4906ce6")


def test_fold_history():
    log, digest = replay("fold_history", OLDER_MODEL)
    assert log == snapshot("""\
17: 20016 >  2507 from   2: folded 1 1b 2 3 4 5 6 7 9 10
37: 32994 >  8850 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30
57: 27886 >  5987 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50
73: 26532 >  7818 from 112: folded 52 54 56 57 58 59 60 61 63 64 66
95 rounds, 1643127 tokens sent
""")
    assert digest == snapshot("b4b3fee930fe3f1c")


def test_fold_history_with_bound_thinking():
    log, digest = replay("fold_history", BINDING_MODEL)
    assert log == snapshot("""\
17: 20016 >  2405 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
37: 32892 >  8616 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30, lost 22 thinking
57: 27652 >  5621 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50, lost 22 thinking
72: 26081 >  7508 from 112: folded 52 54 56 57 58 59 60 61 63 64, lost 16 thinking
95 rounds, 1605315 tokens sent
""")
    assert digest == snapshot("b1008a9d4e7cd1c6")


@pytest.mark.parametrize("model", [OLDER_MODEL, BINDING_MODEL])
@pytest.mark.parametrize("method", ["fit_context", "fold_history"])
def test_a_host_that_resends_its_originals_sends_the_same_requests(method, model):
    assert replay(method, model, host_keeps_replies=False).digest == replay(method, model).digest
