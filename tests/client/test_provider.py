"""The scripted provider is the judge of the runs, so it must refuse what it says it does."""

import anthropic
import openai
import pytest

from tests.client.loops import CLAUDE, GPT, SCHEMA, THINKING
from tests.client.provider import Reader

TASK = {"role": "user", "content": "Go."}
LONG = [{"role": "user", "content": "word " * 30_000}]
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "read_log", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("messages", "text"),
    [
        (LONG, "maximum context length is 32000 tokens"),
        ([TASK, {"role": "tool", "tool_call_id": "c", "content": "x"}], "must be a response to a preceeding"),
        ([TASK, {"role": "assistant", "tool_calls": [CHAT_CALL]}, TASK], "must be followed by tool messages"),
    ],
)
def test_chat_completions_refuses(provider, messages, text):
    with pytest.raises(openai.BadRequestError, match=text):
        openai.OpenAI().chat.completions.create(model=GPT, messages=messages)


@pytest.mark.parametrize(
    ("items", "text"),
    [
        (LONG, "exceeds the context window"),
        ([TASK, {"type": "function_call_output", "call_id": "c", "output": "x"}], "No tool call found"),
        ([TASK, {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}], "No tool output found"),
        ([TASK, {"type": "reasoning", "id": "rs_1", "summary": []}], "without its required following item"),
    ],
)
def test_responses_refuses(provider, items, text):
    with pytest.raises(openai.BadRequestError, match=text):
        openai.OpenAI().responses.create(model=GPT, input=items)


@pytest.fixture
def claude(provider):
    """A function that asks, and three valid rounds with thinking."""
    provider.script, create = Reader(rounds=9), anthropic.Anthropic().messages.create
    request = {
        "model": CLAUDE,
        "max_tokens": 99,
        "thinking": THINKING,
        "tools": [{"name": "f", "input_schema": SCHEMA}],
    }
    messages = [TASK]
    for _ in range(3):
        content = create(messages=messages, **request).to_dict()["content"]
        result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": "output"}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return lambda **more: create(**request | {"messages": messages} | more), messages


STALE = "bound to a different conversation"


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (lambda messages: messages.extend(LONG), "prompt is too long"),
        (lambda messages: messages.pop(), "found without `tool_result` blocks"),
        (lambda messages: messages.pop(-2), "unexpected `tool_use_id`"),
        (lambda messages: messages[2]["content"][0].update(content="[folded]"), STALE),
        (lambda messages: messages[3]["content"].pop(0), STALE),
    ],
)
def test_messages_refuses(claude, edit, text):
    ask, messages = claude
    edit(messages)

    with pytest.raises(anthropic.BadRequestError, match=text):
        ask()


def test_thinking_is_bound_to_the_system_prompt_but_not_to_cache_markers(claude):
    ask, messages = claude
    messages[2]["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert ask().stop_reason == "tool_use"

    with pytest.raises(anthropic.BadRequestError, match=STALE):
        ask(system="Another prompt.")


def test_an_edit_is_accepted_once_the_thinking_after_it_is_gone(claude):
    ask, messages = claude
    messages[2]["content"][0]["content"] = "[folded]"
    del messages[3]["content"][0], messages[5]["content"][0]

    assert ask().stop_reason == "tool_use"
