"""What an MCP server returned to the provider is a result like any other, though it sits in the model's own turn."""

import json

import pytest

from mcp_context import Engine
from mcp_context.formats import FORMATS
from tests.core.dialects import AI_SDK, ANTHROPIC, INTERACTIONS, RESPONSES, all_text, output
from tests.core.support import original_text, refs_in


def anthropic(id, text):
    call = {"type": "mcp_tool_use", "id": id, "name": "wiki", "server_name": "s", "input": {"page": id}}
    result = {"type": "mcp_tool_result", "tool_use_id": id, "content": [{"type": "text", "text": text}]}
    return [{"role": "assistant", "content": [call, result, {"type": "text", "text": "Found."}]}]


def responses(id, text):
    return [{"type": "mcp_call", "id": id, "name": "wiki", "server_label": "s", "arguments": "{}", "output": text}]


def ai_sdk(id, text):
    both = {"toolCallId": id, "toolName": "wiki"}
    options = {"anthropic": {"type": "mcp-tool-use", "serverName": "s"}}
    call = {"type": "tool-call", "input": {}, "providerExecuted": True, "providerOptions": options}
    result = {"type": "tool-result", "output": {"type": "json", "value": text}}
    return [{"role": "assistant", "content": [call | both, result | both]}]


def interactions(id, text):
    call = {"type": "mcp_server_tool_call", "id": id, "name": "wiki", "server_name": "s", "arguments": {}}
    return [call, {"type": "mcp_server_tool_result", "call_id": id, "name": "wiki", "result": text}]


@pytest.fixture(
    params=[(ANTHROPIC, anthropic), (RESPONSES, responses), (AI_SDK, ai_sdk), (INTERACTIONS, interactions)],
    ids=lambda pair: pair[0].name,
)
def messages(request):
    dialect, turn = request.param
    turns = ([*turn(f"m{n}", output(n)), dialect.user(f"Go on, {n}.")] for n in range(3))
    return dialect.opening() + [message for each in turns for message in each]


def fold(engine, messages):
    return engine.fold_history(messages, keep_rounds=1, timing="now", conversation="c")


def test_old_ones_fold_and_can_be_read_back(messages):
    with Engine(":memory:") as engine:
        reply = fold(engine, messages)
        assert [original_text(engine, ref) for ref in refs_in(reply.messages)] == [output(0), output(1)]
        assert output(2) in all_text(reply.messages)
        assert "Orphan" not in reply.note
        assert fold(engine, reply.messages).messages == reply.messages
        assert [json.loads(line) for line in engine.originals("c").text.splitlines()] == messages


def marked(messages):
    marker = {"cache_control": {"type": "ephemeral"}}
    return [message | marker for message in messages]


def test_one_that_was_stored_inside_its_message_goes_on_and_is_found(messages, tmp_path, monkeypatch):
    def as_in_format_1(read):
        def without_slots(self, message):
            reading = read(self, message)
            reading.slots = [slot for slot in reading.slots if not slot.own_call]
            return reading

        return without_slots

    with monkeypatch.context() as patch, Engine(tmp_path / "store.db") as engine:
        for format in FORMATS.values():
            patch.setattr(type(format), "read", as_in_format_1(type(format).read))
        assert fold(engine, messages).messages == messages

    with Engine(tmp_path / "store.db") as engine:
        assert fold(engine, messages).messages == messages
        assert "report fact_0" in engine.grep_history("fact_0", conversation="c")
        assert [json.loads(line) for line in engine.originals("c").text.splitlines()] == messages
        assert len(fold(engine, marked(messages)).messages) == len(messages)
