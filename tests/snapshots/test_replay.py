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
18:  5446 >  2057 from   2: folded 9 10 14, chapter in 1b, left 2-8, lost 7 thinking
21: 11191 >  9693 from  30: cut 21
23: 10249 >  3850 from  30: folded 21
30: 18129 > 16721 from  50: cut 30
32: 17205 > 10790 from  50: folded 30
33: 16003 >  7624 from   4: folded 25 26 28 29, chapter in 9 16, left 10-15 17-23, lost 13 thinking
46: 13263 >  4619 from  14: folded 37 38 40 41 43, chapter in 25, left 26-36, lost 11 thinking
50: 17042 > 15094 from  46: cut 50
52: 15596 >  5967 from  42: folded 48 49b 50
61: 21589 > 16956 from  70: cut 61
63: 17210 > 10795 from  70: folded 61
64: 13845 >  6777 from  18: folded 56 57 59 60, chapter in 37 45, left 38-44 46-54, lost 16 thinking
75: 10810 >  9523 from  60: folded 71 72
82: 11871 >  5676 from  28: folded 68 69 70 74 75 77 80, chapter in 56, left 57-67, lost 11 thinking
89:  8540 >  7525 from  68: folded 85 86
95 rounds, 804817 tokens sent
""")
    assert digest == snapshot("d37c2f91cfe2a10c")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
 7: 15342 > 11294 from  14: cut 7
17: 15968 >  2281 from   2: folded 1 9 10, chapter in 1b, left 2-7, lost 17 thinking
21: 11709 > 10211 from  32: cut 21
30: 25046 > 23638 from  52: cut 30
37: 29862 >  7978 from   4: folded 25 26 27 28 29 30, chapter in 8 16, left 9-15 17-24, lost 22 thinking
48: 13558 >  4435 from  12: folded 37 38 40 41 41b, chapter in 25, left 26-36, lost 12 thinking
50: 16390 > 14442 from  44: cut 50
61: 30566 > 25933 from  68: cut 61
68: 29872 >  7130 from  16: folded 56 57 58 59 60 61, chapter in 37 45, left 38-44 46-55, lost 22 thinking
85: 13672 >  5216 from  24: folded 77 78, chapter in 56 68, left 57-67 69-75, lost 18 thinking
95 rounds, 1355617 tokens sent
""")
    assert digest == snapshot("45bc36334afd5bc3")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
 7: 15352 > 11304 from  27: cut 7
17: 15976 >  2359 from   6: folded 1 9 10, chapter in 1b, left 2-7
21: 11783 > 10285 from  58: cut 21
30: 25112 > 23704 from  91: cut 30
37: 29924 >  8088 from  11: folded 25 26 27 28 29 30, chapter in 8 16, left 9-15 17-24
48: 13660 >  4545 from  23: folded 37 38 40 41 41b, chapter in 25, left 26-36
50: 16504 > 14556 from  79: cut 50
61: 30672 > 26039 from 119: cut 61
68: 29974 >  7282 from  29: folded 56 57 58 59 60 61, chapter in 37 45, left 38-44 46-55
85: 13816 >  5364 from  41: folded 77 78, chapter in 56 68, left 57-67 69-75
95 rounds, 1365537 tokens sent
""")
    assert digest == snapshot("9549e4709432ba4e")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 7: 15342 >  6642 from   2: cut 7, folded 1 1b 2 3 4 5 6
10:  9981 >  4293 from  14: folded 7
14:  5139 >  4740 from  24: folded 12
20:  6676 >  2856 from   2: folded 14 17, chapter in 1b, left 2-10, lost 9 thinking
21: 10837 >  6288 from   2: cut 21, folded 16 18 19 20, chapter in 1b
25:  7091 >  6711 from  30: folded 23
29: 12837 >  7565 from  26: folded 21 26
30: 15471 >  6036 from   2: cut 30, folded 25 27 28 29, chapter in 1b, left 11-23, lost 13 thinking
33: 11733 >  6523 from  20: cut 33, folded 30 32
41: 10910 >  4489 from  10: folded 35 37 38 39 40, chapter in 25, left 26-34, lost 9 thinking
49:  9702 >  5028 from   2: folded 43 45 46 47 48, chapter in 1b, left 24-25 35-42, lost 10 thinking
50: 13490 >  6191 from  24: cut 50, folded 49 49b
54:  7028 >  6713 from  30: folded 52
60: 10869 >  5779 from  16: folded 54 57, chapter in 45, left 46-50, lost 5 thinking
61: 16910 >  6145 from   2: cut 61, folded 56 58 59 60, chapter in 1b 45
64:  9449 >  5301 from  40: folded 61 63
75:  9334 >  8043 from  62: folded 71 72
77:  8443 >  4849 from  46: folded 64 66 68 69 70
82:  6797 >  6488 from  80: folded 80
83:  6802 >  5651 from  76: folded 78
89:  8201 >  7180 from  92: folded 85 86
92:  8435 >  4409 from  30: folded 82 83 84 88 89, chapter in 56 68, left 57-67 69-81, lost 24 thinking
95 rounds, 614191 tokens sent
""")
    assert digest == snapshot("0ff18b6642783356")


def test_fold_history():
    log, digest = replay("fold_history", OLDER_MODEL)
    assert log == snapshot("""\
17: 20016 >  2591 from   2: folded 1 1b 2 3 4 5 6 7 9 10
37: 33078 >  9084 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30
57: 28120 >  6476 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50
74: 27211 >  8634 from 112: folded 52 54 56 57 58 59 60 61 63 64 66
95 rounds, 1692663 tokens sent
""")
    assert digest == snapshot("1c10450409252fd5")


def test_fold_history_with_bound_thinking():
    log, digest = replay("fold_history", BINDING_MODEL)
    assert log == snapshot("""\
17: 20016 >  2489 from   2: folded 1 1b 2 3 4 5 6 7 9 10, lost 17 thinking
37: 32976 >  8850 from  24: folded 12 14 16 17 18 19 20 21 23 25 26 27 28 29 30, lost 22 thinking
57: 27886 >  6110 from  68: folded 32 33 35 37 38 39 40 41 41b 43 45 46 47 48 49 49b 50, lost 22 thinking
73: 26655 >  7982 from 112: folded 52 54 56 57 58 59 60 61 63 64 66, lost 17 thinking
95 rounds, 1648922 tokens sent
""")
    assert digest == snapshot("ab8ec8ce279ad104")


@pytest.mark.parametrize("model", [OLDER_MODEL, BINDING_MODEL])
@pytest.mark.parametrize("method", ["fit_context", "fold_history"])
def test_a_host_that_resends_its_originals_sends_the_same_requests(method, model):
    assert replay(method, model, host_keeps_replies=False).digest == replay(method, model).digest
