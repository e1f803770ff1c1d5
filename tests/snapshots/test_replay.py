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
10:  8275 >  4359 from   2: folded 1 1b 2 3 5 6
14:  5205 >  4797 from  24: folded 12
16:  5044 >  4943 from  28: folded 14
21: 14613 > 13115 from  44: cut 21
23: 13671 >  3720 from   8: folded 4 9 10 16 17 19 21
25:  3967 >  3590 from  48: folded 23
30: 17622 > 16214 from  64: cut 30
32: 16698 > 10268 from  64: folded 30
33: 15481 >  9181 from  42: folded 20 25 26 28 29
37:  9708 >  9583 from  74: folded 35
38: 10101 >  5071 from  68: folded 32 33
45:  9048 >  8824 from  92: folded 43
46:  9441 >  6939 from  80: folded 37 38 40 41
50: 19362 > 17414 from 108: cut 50
52: 17916 >  6875 from  84: folded 39 41b 45 46 48 49b 50
54:  7210 >  6886 from 112: folded 52
56:  7134 >  6960 from 116: folded 54
61: 21999 > 17366 from 132: cut 61
63: 17620 > 11190 from 132: folded 61
64: 14240 > 10759 from 122: folded 56 57 59 60
68: 11394 > 11158 from 142: folded 66
69: 11404 >  8482 from 136: folded 63 64
75: 11634 > 10387 from 154: folded 71 72
78: 12011 > 10790 from 160: folded 74 75
82: 11514 > 11196 from 172: folded 80
83: 11510 > 10184 from 166: folded 77 78
89: 12734 > 11380 from 178: folded 82 83 85 86
92: 12635 > 11668 from 190: folded 88 89
95 rounds, 901966 tokens sent
""")
    assert digest == snapshot("5ec4c5ef64f03cf3")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2632 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
21: 12060 > 10562 from  44: cut 21
30: 25397 > 23989 from  64: cut 30
38: 30731 >  9792 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30, lost 23 thinking
50: 26809 > 24861 from 108: cut 50
57: 26362 >  6811 from  58: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50, lost 21 thinking
61: 21434 > 16801 from 132: cut 61
77: 24538 > 10445 from 102: folded 47 52 54 56 57 59 60 61 63 64 66 68 69, lost 21 thinking
95 rounds, 1608255 tokens sent
""")
    assert digest == snapshot("a7bc4cfbe79bfe19")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2742 from   6: folded 1 1b 2 3 4 5 6 7 9 10
21: 12166 > 10668 from  78: cut 21
30: 25495 > 24087 from 111: cut 30
38: 30827 > 10026 from  45: folded 12 14 16 17 18 19 20 21 23 25 26 28 29 30
50: 27037 > 25089 from 188: cut 50
57: 26586 >  7161 from 101: folded 27 32 33 35 37 38 39 40 41 41b 43 45 46 48 49 49b 50
61: 21780 > 17147 from 228: cut 61
77: 24878 > 10911 from 176: folded 47 52 54 56 57 59 60 61 63 64 66 68 69
95 rounds, 1632523 tokens sent
""")
    assert digest == snapshot("f60d591365f6bdbf")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6639 from   2: cut 7, folded 1 1b 2 3 4 5 6
 9:  6925 >  1254 from  14: folded 7
14:  5153 >  4745 from  24: folded 12
16:  4992 >  4891 from  28: folded 14
21: 14561 >  6658 from  18: cut 21, folded 9 10 16 17 18 19 20
23:  7214 >  2854 from  44: folded 21
25:  3101 >  2724 from  48: folded 23
29:  8850 >  6309 from  54: cut 29, folded 25 26 27 28
30: 14215 >  6646 from  62: cut 30, folded 29
32:  7130 >  3730 from  64: folded 30
33:  8943 >  6392 from  68: cut 33, folded 32
37:  6919 >  6794 from  74: folded 35
38:  7312 >  4645 from  70: folded 33
43:  8375 >  4933 from  80: folded 37 38 39 40 41 41b
45:  5180 >  4956 from  92: folded 43
49:  9534 >  7061 from  98: cut 49b, folded 45 46 47 48
50: 15523 >  7407 from 106: cut 50, folded 49 49b
52:  7909 >  5858 from 108: folded 50
54:  6193 >  5869 from 112: folded 52
56:  6117 >  5940 from 116: folded 54
60:  9848 >  8738 from 130: cut 60
61: 19869 >  8340 from 122: cut 61, folded 56 57 58 59 60
62:  8423 >  6373 from 132: folded 61
64:  9594 >  8484 from 138: cut 64
65:  8567 >  6699 from 136: folded 63 64
68:  7251 >  7024 from 142: folded 66
73:  9007 >  7349 from 148: folded 68 69 70 71 72
76:  8849 >  7628 from 160: folded 74 75
79:  9252 >  7907 from 166: folded 77 78
82:  8546 >  8222 from 172: folded 80
87:  9943 >  8490 from 178: folded 82 83 84 85 86
90:  9716 >  8752 from 190: folded 88 89
93: 10007 >  9005 from 196: folded 91 92
95 rounds, 651637 tokens sent
""")
    assert digest == snapshot("415dc1bf35bf39b1")


def test_fold_history():
    log, digest = replay("fold_history", OLDER_MODEL)
    assert log == snapshot("""\
17: 20016 >  2734 from   2: folded 1 1b 2 3 4 5 6 7 9 10
37: 33221 >  9446 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30
57: 28482 >  7084 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50
74: 27819 >  9525 from 112: folded 52 54 56 57 58 59 60 61 63 64 66
95 rounds, 1736101 tokens sent
""")
    assert digest == snapshot("07d07ef9ed827527")


def test_fold_history_with_bound_thinking():
    log, digest = replay("fold_history", BINDING_MODEL)
    assert log == snapshot("""\
17: 20016 >  2632 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
37: 33119 >  9212 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30, lost 22 thinking
57: 28248 >  6718 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50, lost 22 thinking
74: 27453 >  9051 from 112: folded 52 54 56 57 58 59 60 61 63 64 66, lost 18 thinking
95 rounds, 1710745 tokens sent
""")
    assert digest == snapshot("5bbc74b76092956c")


@pytest.mark.parametrize("model", [OLDER_MODEL, BINDING_MODEL])
@pytest.mark.parametrize("method", ["fit_context", "fold_history"])
def test_a_host_that_resends_its_originals_sends_the_same_requests(method, model):
    assert replay(method, model, host_keeps_replies=False).digest == replay(method, model).digest
