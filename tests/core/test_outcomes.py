"""How a chapter says that a call ended."""

import json

import pytest

from mcp_context.policy.cards.outcome import outcome_of
from tests.core.dialects import ANTHROPIC, Use

DULL = "a dull line of the log\n" * 20


@pytest.fixture
def outcome(engine):
    def of(text, tool="bash", kind="text", **arguments):
        messages = ANTHROPIC.opening() + ANTHROPIC.round(Use("1", text, kind, tool, arguments))
        engine.fit_context(messages, conversation="c")
        return engine._sessions.inspect("c", lambda session: outcome_of(session.draft.branch.entries[-1].results[0]))

    return of


def in_text_blocks(*texts):
    return json.dumps([{"type": "text", "text": text} for text in texts])


def from_gemini_cli(command, text, code):
    return f"Command: {command}\nDirectory: (root)\nOutput: {text}\nError: (none)\nExit Code: {code}\nSignal: 0"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{DULL}3 failed, 40 passed in 1.2s", "3 failed, 40 passed"),
        (f"Exit code 1\n{DULL}KeyError: 'rate'\n{DULL}", "exit 1: KeyError: 'rate'"),
        (f"Exit code 0\n{DULL}error: hidden by a pipe", "error: hidden by a pipe"),
        ("Exit code 129\nnot a repository\nusage: git diff\n    --stat  count lines", "exit 129: not a repository"),
        (
            in_text_blocks("No module named tax\n", "\nCommand completed with return code: 1"),
            "exit 1: No module named tax",
        ),
        (in_text_blocks(DULL, "\nCommand completed with return code: 0"), ""),
        (from_gemini_cli("echo 'error: an echo'", "giving up", 2), "exit 2: giving up"),
        (from_gemini_cli("make", "(empty)", 0), "no output"),
        ("(Bash completed with no output)", "no output"),
        ("", "no output"),
        ("17\n", "17"),
        ("./services/billing/taxes.py\n", "./services/billing/taxes.py"),
        (DULL, ""),
    ],
)
def test_of_a_command(outcome, text, expected):
    assert outcome(text) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([{"id": 1}, {"id": 2}], "2 rows"),
        ({"items": [], "total": 0}, "0 rows in items"),
        ({"data": {"orders": [{"id": 1}]}, "ok": True}, "1 row in data.orders"),
        ({"kind": "Queue", "name": "billing", "spec": {"tags": ["nightly"]}}, ""),
        ({"error": {"message": "no such order"}}, "failed: no such order"),
    ],
)
def test_of_json(outcome, value, expected):
    assert outcome(json.dumps(value), tool="orders") == expected


def test_of_an_error_is_its_cause_and_not_the_layers_that_passed_it_on(outcome):
    text = "Error running tool shop-orders: Error invoking MCP tool orders: MCP error -32603: the queue is closed"
    assert outcome(text, tool="shop-orders") == "Error: the queue is closed"


def test_of_an_edit_is_only_its_failure(outcome):
    assert outcome("The file has been updated.", tool="edit", path="a.py") == ""
    assert outcome("", tool="edit", path="a.py") == ""
    assert (
        outcome("The text is not in the file.", "edit", "error", path="a.py") == "failed: The text is not in the file."
    )


def test_of_a_read_is_not_an_error_that_the_file_holds(outcome):
    assert outcome(f"{DULL}KeyError: 'rate'\n3 failed", tool="read_file", path="taxes.py") == ""


def test_of_a_private_read_shows_nothing_of_it(outcome):
    assert outcome("hunter2", command="cat notes") == "hunter2"
    assert outcome("hunter2", command="cat .env") == ""
