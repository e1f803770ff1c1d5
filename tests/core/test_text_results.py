"""An agent whose tool output comes as the user's messages is told what that means."""

import pytest

from mcp_context import Engine
from tests.client.histories import round_of

SMOLAGENTS_CALL = "<code>\nprint(read_log(1))\n</code>\nCalling tools:\n[{'id': 'call_1', 'type': 'function'}]"
CLINE_CALL = "I will read it.\n<read_file>\n<path>build.log</path>\n</read_file>"


def note_for(asked, *answered, before=()):
    messages = [
        {"role": "user", "content": "Why does the build fail?"},
        *before,
        {"role": "assistant", "content": asked},
        {"role": "user", "content": [{"type": "text", "text": text} for text in answered]},
    ]
    with Engine(":memory:") as engine:
        reply = engine.fit_context(messages, context_window=32_000)
    assert reply.messages == messages
    return reply.note


@pytest.mark.parametrize(
    "exchange",
    [
        (SMOLAGENTS_CALL, "Observation:\nExecution logs:\nlink failed"),
        (SMOLAGENTS_CALL, "Call id: call_1\nError:\nno such page"),
        ("Action: read_log\nAction Input: 1", "Observation: link failed"),
        (CLINE_CALL, "[read_file for 'build.log'] Result:", "link failed", "<environment_details>"),
        (CLINE_CALL, "[read_file for 'build.log'] Result:\nlink failed"),
    ],
)
def test_the_note_says_that_the_output_is_in_user_messages(exchange):
    note = note_for(*exchange)

    assert "tool output seems to be in user messages" in note
    assert "not folded" in note


@pytest.mark.parametrize(
    "exchange",
    [
        ("What did you see?", "Observation: the patient is asleep."),
        ("Run it, and tell me.", "[test] Result: 3 failed"),
        (CLINE_CALL, "Thanks. What is that XML for?"),
        (SMOLAGENTS_CALL, "My own Observation: it is slow."),
    ],
)
def test_ordinary_chat_gets_no_such_note(exchange):
    assert note_for(*exchange) == "Nothing needed to change."


def test_nor_does_an_agent_with_real_tool_calls():
    assert note_for(SMOLAGENTS_CALL, "Observation:\nfine", before=round_of(1)) == "Nothing needed to change."
