"""What arrives padded is sent in fewer tokens, with all that it says."""

import json

import pytest

from tests.core.dialects import OPENAI, Use
from tests.core.support import original_text, refs_in

ROWS = [{"order_id": number, "customer": {"city": "München\u200b", "is_new": False}} for number in range(40)]
PADDED = json.dumps({"orders": ROWS, "next": None}, indent=2)


def sent(engine, text, tool="list_orders", arguments=None, dialect=OPENAI, **options):
    messages = [*dialect.opening(), *dialect.round(Use("1", text, tool=tool, arguments=arguments or {"day": 1}))]
    return dialect.texts(engine.fit_context(messages, **options).messages)[0]


@pytest.mark.parametrize("text", [PADDED, json.dumps({"type": "text", "text": PADDED, "annotations": None})])
def test_json_loses_its_padding_and_repeated_keys(engine, dialect, text):
    shown, note = sent(engine, text, dialect=dialect).split("\n")
    assert json.loads(shown) == {
        "orders": {
            "$keys": ["order_id", "customer.city", "customer.is_new"],
            "$rows": [[number, "München\u200b", False] for number in range(40)],
        },
        "next": None,
    }
    assert "München\\u200b" in shown and "$keys" in note
    assert original_text(engine, refs_in(note)[0]) == text


def test_numbers_and_repeated_keys_keep_their_spelling(engine):
    row = '{"a":1.10,"a":1E400,"b":-0,"c":12345678901234567890123,"d":"1"}'
    padded = "[" + ",".join([row.replace(",", ",\n        ").replace(":", " : ")] * 40) + "]"
    assert sent(engine, padded).partition("\n")[0] == f"[{','.join([row] * 40)}]"


def test_what_fits_once_it_is_unpadded_is_not_cut(engine):
    assert "cut" not in sent(engine, PADDED, max_bytes=2000)
    assert "items cut" in sent(engine, PADDED, max_bytes=1000, conversation="smaller")


def test_a_terminals_output_is_sent_as_it_would_be_shown(engine):
    progress = "".join(f"\rFetching {share}%" for share in range(101))
    shown = sent(engine, f"{progress}\r\n\x1b[32mdone\x1b[0m\r\nold\rmac", "bash", {"command": "make"})
    assert shown.startswith("\rFetching 100%\r\ndone\r\nold\rmac\n[Complete")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", {"file_path": "orders"}),
        ("mcp__github__get_file_contents", {"path": "orders"}),
        ("bash", {"command": "ls && jq . orders.json"}),
        ("bash", {"command": "git show HEAD:orders"}),
        ("Skill", {"skill": "orders"}),
    ],
)
def test_a_file_or_an_instruction_is_sent_as_it_is(engine, tool, arguments):
    assert sent(engine, PADDED, tool, arguments) == PADDED


def test_a_small_gain_is_not_worth_a_ref(engine):
    text = json.dumps({"story": "Once upon a time. " * 100}, indent=2)
    assert sent(engine, text) == text
