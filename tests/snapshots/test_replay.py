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
 8:  9595 >  5670 from   2: folded 1 1b 3 4 5
15:  6843 >  2107 from   4: folded 2 5b 7 8 10 12
18: 11222 >  9904 from  38: cut 18
20: 10304 >  3942 from  38: folded 18
22:  4189 >  3958 from  42: folded 20
28: 15356 >  9614 from  50: folded 23 24 25
32: 10383 > 10029 from  64: folded 30
33: 10373 >  3654 from  30: folded 14 15 16 17 22 27 28
36: 15637 > 12264 from  78: cut 36
38: 12828 >  6413 from  78: folded 36
39:  8162 >  5754 from  70: folded 32 33 34 35
43:  6439 >  6151 from  88: folded 41
44:  6485 >  4395 from  82: folded 38 39
49: 11051 >  5365 from  96: folded 44 45 46b
50:  5572 >  5092 from 104: folded 48
57:  9720 >  9473 from 120: folded 55
59:  9720 >  9264 from 124: folded 57
65: 15733 > 11047 from 132: folded 60 61 62 62b
69: 11760 > 11434 from 146: folded 67
70: 11886 >  6380 from  94: folded 43 46 50 51 52 53 59 64 65
73: 21197 > 19174 from 160: cut 73
75: 19518 >  7342 from 154: folded 70 71 72b 73
77:  7596 >  7391 from 164: folded 75
78:  8236 >  7447 from 158: folded 72
81 rounds, 691625 tokens sent
""")
    assert digest == snapshot("b3a0341dc83d5f18")


def test_fit_context_with_bound_thinking():
    log, digest = replay("fit_context", BINDING_MODEL, context_window=200_000)
    assert log == snapshot("""\
15: 10768 >  2214 from   2: folded 1 1b 2 3 4 5 5b 7 8, lost 15 thinking
18: 11329 > 10011 from  38: cut 18
35: 25296 >  5887 from  20: folded 10 12 14 15 16 17 18 20 22 23 24 25 27 28, lost 22 thinking
36: 15743 > 12370 from  78: cut 36
53: 26199 >  8338 from  64: folded 30 32 33 34 35 36 38 39 41 43 44 45 46 46b, lost 20 thinking
73: 32030 > 30007 from 160: cut 73
80: 31732 >  7277 from 104: folded 48 50 51 52 53 55 57 59 60 61 62 62b 64 65 67 69 70 71 72 72b 73, lost 29 thinking
81 rounds, 1301138 tokens sent
""")
    assert digest == snapshot("706d229ac9c84b90")


def test_fit_context_where_an_edit_costs_encrypted_reasoning():
    log, digest = replay("fit_context", "gpt-6.2", dialect=RESPONSES, context_window=200_000)
    assert log == snapshot("""\
15: 10780 >  2316 from   6: folded 1 1b 2 3 4 5 5b 7 8
18: 11429 > 10111 from  70: cut 18
35: 25382 >  6105 from  40: folded 10 12 14 15 16 17 18 20 22 23 24 25 27 28
36: 15963 > 12590 from 137: cut 36
53: 26409 >  8668 from 114: folded 30 32 33 34 35 36 38 39 41 43 44 45 46 46b
73: 32356 > 30333 from 280: cut 73
80: 32060 >  7779 from 183: folded 48 50 51 52 53 55 57 59 60 61 62 62b 64 65 67 69 70 71 72 72b 73
81 rounds, 1318786 tokens sent
""")
    assert digest == snapshot("681cdb10e6ad5180")


def test_fit_context_in_a_small_window():
    log, digest = replay("fit_context", OLDER_MODEL, context_window=20_000)
    assert log == snapshot("""\
 8:  9595 >  5670 from   2: folded 1 1b 3 4 5
15:  6843 >  2107 from   4: folded 2 5b 7 8 10 12
18: 11222 >  9904 from  38: cut 18
20: 10304 >  3942 from  38: folded 18
22:  4189 >  3958 from  42: folded 20
27: 10143 >  2948 from  30: folded 14 15 16 17 22 23 24 25
32:  8930 >  8582 from  64: folded 30
33:  8926 >  3672 from  58: folded 27 28
36: 15655 >  7536 from  70: cut 36, folded 32 33 34 35
38:  8100 >  4025 from  78: folded 36
43:  6459 >  6168 from  88: folded 41
44:  6502 >  4400 from  82: folded 38 39
46: 10381 >  7690 from  94: cut 46b, folded 43 44 45
49:  8365 >  5237 from 100: folded 46b
50:  5444 >  4964 from 104: folded 48
57:  9592 >  9345 from 120: folded 55
59:  9592 >  9136 from 124: folded 57
62: 14035 >  7852 from 100: cut 62b, folded 46 50 51 52 53 59 60 61
65:  9422 >  6847 from 136: folded 62 62b
69:  7560 >  7234 from 146: folded 67
70:  7686 >  6380 from 140: folded 64 65
72: 12691 >  9092 from 158: cut 72b
73: 17598 >  8551 from 152: cut 73, folded 69 70 71 72 72b
75:  8895 >  6425 from 160: folded 73
77:  6679 >  6474 from 164: folded 75
81 rounds, 581708 tokens sent
""")
    assert digest == snapshot("01d699f38026fb01")


def test_fold_history():
    log, digest = replay("fold_history", OLDER_MODEL)
    assert log == snapshot("""\
15: 10768 >  2304 from   2: folded 1 1b 2 3 4 5 5b 7 8
34: 24959 >  9210 from  20: folded 10 12 14 15 16 17 18 20 22 23 24 25 27
45: 24470 >  6692 from  60: folded 28 30 32 33 34 35 36 38
60: 18419 >  6183 from  84: folded 39 41 43 44 45 46 46b 48 50 51 52 53
81: 30083 >  7839 from 120: folded 55 57 59 60 61 62 62b 64 65 67 69 70 71 72 72b 73
81 rounds, 1346067 tokens sent
""")
    assert digest == snapshot("f971aa499d19acec")


def test_fold_history_with_bound_thinking():
    log, digest = replay("fold_history", BINDING_MODEL)
    assert log == snapshot("""\
15: 10768 >  2214 from   2: folded 1 1b 2 3 4 5 5b 7 8, lost 15 thinking
34: 24869 >  8994 from  20: folded 10 12 14 15 16 17 18 20 22 23 24 25 27, lost 21 thinking
45: 24254 >  6404 from  60: folded 28 30 32 33 34 35 36 38, lost 12 thinking
60: 18131 >  5793 from  84: folded 39 41 43 44 45 46 46b 48 50 51 52 53, lost 17 thinking
80: 29653 >  7283 from 120: folded 55 57 59 60 61 62 62b 64 65 67 69 70 71 72 72b 73, lost 21 thinking
81 rounds, 1304707 tokens sent
""")
    assert digest == snapshot("833d581f8b17f065")


@pytest.mark.parametrize("model", [OLDER_MODEL, BINDING_MODEL])
@pytest.mark.parametrize("method", ["fit_context", "fold_history"])
def test_a_host_that_resends_its_originals_sends_the_same_requests(method, model):
    assert replay(method, model, host_keeps_replies=False).digest == replay(method, model).digest
