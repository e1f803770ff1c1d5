"""A card says what its result was and how it ended."""

import base64
import json
import random
import re
import uuid

import pytest

from mcp_context.formats.base import Call
from mcp_context.policy.cards.outcome import label_of
from tests.core.dialects import OPENAI, Use

DULL = "a dull line of the log\n" * 150
UUIDS = [str(uuid.UUID(int=random.Random(number).getrandbits(128))) for number in range(1000)]


def cards(engine, *uses, dialect=OPENAI):
    messages = [*dialect.opening(), *dialect.round(*uses), *dialect.round(Use("last", "ok"))]
    return dialect.texts(engine.fold_history(messages, keep_rounds=1, timing="now").messages)[:-1]


def said(engine, text, tool="bash", **arguments):
    (card,) = cards(engine, Use("1", text, tool=tool, arguments=arguments))
    return re.fullmatch(r"\[Folded (?:\d+ tokens )?read_history\(ref=\w+\) ?(.*)]", card)[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Chunk ID: fa38e8\nProcess exited with code 0\nOutput:\n{DULL}", "exit 0"),
        (f"Exit code 2\n{DULL}/home/me/src/a.c:3:1: error: no member\n{DULL}", "exit 2: a.c:3:1: error: no member"),
        (f"<returncode>1</returncode>\n<output>\n{DULL}KeyError: 'a'\n</output>", "exit 1: KeyError: 'a'"),
        (f"Output: {DULL}giving up\nExit Code: 3\nProcess Group PGID: 12", "exit 3: giving up"),
        (json.dumps({"output": f"{DULL}fatal: no ref", "metadata": {"exit_code": 128}}), "exit 128: fatal: no ref"),
        (f"E   assert 1 == 2\n{DULL}== 3 failed, 40 passed in 1.2s ==", "3 failed, 40 passed; assert 1 == 2"),
        (f"{DULL}test result: ok. 12 passed; 0 failed; 0 ignored", "12 passed"),
        (f"{DULL}Build finished", "Build finished"),
    ],
)
def test_a_command_says_how_it_ended(engine, text, expected):
    assert said(engine, text, command="make") == expected


def test_a_file_that_quotes_an_error_has_not_failed(engine):
    assert said(engine, f"{DULL}error: quoted\n3 failed", "Read", file_path="/a/b/notes.log") == "152 lines"


@pytest.mark.parametrize(
    ("text", "call", "expected"),
    [
        (
            f"   140→export class Engine {{\n   141→\n   142→export async function start(a) {{\n{DULL}",
            {"tool": "Read", "file_path": "/app/src/engine.ts", "offset": 140, "limit": 80},
            "engine.ts:140-219; defines Engine:140 start:142",
        ),
        (
            f"Chunk ID: fa38e8\nProcess exited with code 0\nOutput:\n\nfunc (r *Relay) Push(a int) {{\n{DULL}",
            {"cmd": "sed -n '20,170p' internal/relay.go"},
            "relay.go:20-170; defines Push:21",
        ),
        (
            f"def first():\n…120 tokens truncated…\ndef last():\n{DULL}",
            {"cmd": "cat a.py"},
            "a.py; defines first:1 last",
        ),
        (f"def last():\n{DULL}", {"cmd": "tail -n 151 a.py"}, "a.py; defines last"),
    ],
)
def test_source_gives_its_definitions_with_the_lines_that_are_certain(engine, text, call, expected):
    assert said(engine, text, **call) == expected


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps([{"type": "text", "text": text}])])
def test_json_gives_its_rows_keys_paging_and_whole_ids(engine, wrap):
    page = {
        "items": [{"id": id, "sku": f"ord-{id[:8]}"} for id in UUIDS],
        "meta": {"next_cursor": "c_91", "total": 4000},
    }
    assert said(engine, wrap(json.dumps(page)), "list_orders", day=1) == (
        f"1000 rows in items; next_cursor=c_91 total=4000; keys: id sku; id: {UUIDS[0]} …"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"# 退款政策\n{DULL}```\n# a comment\n```\n## Gebühren\n", "退款政策 | Gebühren"),
        (f"<!doctype html><title>Fares &amp; bags</title>{DULL}<h1><b>Bags</b></h1>", "Fares & bags | Bags"),
        (
            "乘客可以在购票后二十四小时内申请全额退款，无需支付任何费用。" * 30,
            '"乘客可以在购票后二十四小时内申请全额退款',
        ),
    ],
)
def test_a_page_gives_its_title_and_headings_in_any_language(engine, text, expected):
    assert said(engine, text, "fetch", url="/fares").startswith(expected)


def test_a_diff_gives_its_files(engine):
    diff = "".join(f"diff --git a/src/{name} b/src/{name}\nindex 3fa8e81..9bc1d22\n{DULL}" for name in ("a.c", "b.c"))
    assert said(engine, diff, command="git diff") == "diff of a.c b.c"


def test_parallel_results_are_labelled(engine, dialect):
    uses = [Use(goal, DULL, arguments={"command": f"cd /app && make {goal} 2>&1"}) for goal in ("lint", "docs")]
    assert [card.partition(") ")[2] for card in cards(engine, *uses, dialect=dialect)] == ["make lint]", "make docs]"]


def test_debris_is_no_name(engine):
    debris = [
        base64.b64encode(random.Random(1).randbytes(600)).decode(),
        "<Invoice at 0x7f3a9c0012d0> took 12604ms",
        '<path d="M12 2C6.48 2 2 6.48 2 12s4.48 10a10v2h100z"/>',
        json.dumps("Hello\nThanks from München\n\x1b[32mgreenish"),
        *UUIDS[:9],
    ]
    assert said(engine, "\n".join([*debris, "line_total", DULL]), command="make") == "names: line_total"


def test_a_name_does_not_start_with_the_end_of_an_escape(engine):
    assert said(engine, f"see /docs/rounding%20rules and tax_rate\n{DULL}", command="make") == "names: tax_rate"


def test_a_small_result_is_left_alone(engine):
    confirmation = "The file has been updated. " * 9
    assert cards(engine, Use("1", confirmation)) == [confirmation]


def test_a_card_is_one_line_with_no_secret_and_no_ref_but_its_own(engine):
    text = f"Exit code 1\n{DULL}error: [ref=e12]\u2028token=a1b2c3d4e5\r\ud83d"
    assert said(engine, text, command="make") == "exit 1: error: [ref e12] token=*** \ufffd"


@pytest.mark.parametrize(
    ("tool", "arguments", "label"),
    [
        ("bash", {"command": "API_TOKEN=a1b2c3d4\nmake"}, "API_TOKEN=*** make"),
        ("editor", {"command": "view", "path": "/a/b.py", "view_range": [3, 9]}, "b.py:3-9"),
        ("editor", {"command": "create", "path": "/a/b.py", "file_text": "x"}, "b.py"),
        ("apply_patch", "*** Begin Patch\n*** Update File: src/a.py\n*** Add File: b.py\n", "a.py b.py"),
        ("Grep", {"pattern": "total", "path": "/app/src"}, "total src"),
        ("get_order", {"order": "K1", "verbose": {}}, "K1"),
        ("get_pods", {"kind": "pods", "name": "", "wide": True}, "pods"),
        ("bash", {"command": "grep -n -A 20 total a.py", "description": "Find the total"}, "grep total a.py"),
        ("bash", {"command": f"python3 <<EOF\n{DULL}EOF", "description": "Rename the total"}, "Rename the total"),
        ("ping", None, ""),
    ],
)
def test_a_call_has_a_short_label(tool, arguments, label):
    assert label_of(Call.of("1", tool, arguments)) == label


def test_only_a_result_of_more_than_a_page_gives_its_size(engine):
    short, long = cards(engine, Use("1", DULL), Use("2", DULL * 3))
    assert short.startswith("[Folded read_history(") and re.match(r"\[Folded 3\d{3} tokens ", long)
