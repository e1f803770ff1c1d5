"""The retrieval tools, in each provider's spelling."""

import json

import pytest

from mcp_context import NotFound
from mcp_context.formats import FORMATS
from mcp_context.formats.parts import text_of
from tests.client.histories import PIXEL, history, with_image
from tests.client.provider import FACT

# For each format: a call, and the message that holds a result.
SHAPES = {
    "openai": (
        lambda name, given: {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}},
        lambda result: result,
    ),
    "responses": (
        lambda name, given: {"type": "function_call", "call_id": "c", "name": name, "arguments": json.dumps(given)},
        lambda result: result,
    ),
    "anthropic": (
        lambda name, given: {"type": "tool_use", "id": "c", "name": name, "input": given},
        lambda result: {"role": "user", "content": [result]},
    ),
    "gemini": (
        lambda name, given: {"functionCall": {"id": "c", "name": name, "args": given}},
        lambda result: {"role": "user", "parts": [result]},
    ),
    "ai-sdk": (
        lambda name, given: {"type": "tool-call", "toolCallId": "c", "toolName": name, "input": given},
        lambda result: {"role": "tool", "content": [result]},
    ),
}
every_format = pytest.mark.parametrize("format", SHAPES)


def answered(chat, format, tool, **arguments):
    """The result's parts and its error flag, as the engine reads that format."""
    call, holder = SHAPES[format]
    (slot,) = FORMATS[format].read(holder(chat.answer(call(tool, arguments)))).slots
    assert slot.call_id == "c"
    return FORMATS[format].parts(slot.content), slot.is_error


@pytest.fixture
def chat(client):
    chat = client.conversation("mine")
    chat.fold_history(history(4))
    return chat


@pytest.mark.parametrize(
    ("format", "opened", "key"),
    [
        ("openai", lambda tools: [tool["function"] for tool in tools], "parameters"),
        ("responses", lambda tools: [tool for tool in tools if tool["strict"] is False], "parameters"),
        ("anthropic", list, "input_schema"),
        ("gemini", lambda tools: tools[0]["functionDeclarations"], "parametersJsonSchema"),
        ("ai-sdk", list, "inputSchema"),
    ],
)
def test_the_declarations_offer_no_conversation(chat, format, opened, key):
    declared = opened(chat.tools(format))

    assert {tool["name"]: tool[key]["required"] for tool in declared} == {
        "grep_history": ["pattern"],
        "read_history": ["ref"],
    }
    assert not any("conversation" in tool[key]["properties"] for tool in declared)


@every_format
def test_a_search_is_answered_in_the_shape_of_the_call(chat, format):
    parts, is_error = answered(chat, format, "grep_history", pattern="it is:", ref=None)

    assert FACT in text_of(parts)
    assert not is_error


@every_format
def test_an_error_goes_to_the_model(chat, format):
    parts, is_error = answered(chat, format, "grep_history", pattern="(?<=a)b")

    assert text_of(parts).startswith("Error: ")
    assert is_error == (format not in ("openai", "responses"))


@every_format
def test_an_image_comes_back_as_an_image_where_the_format_allows(client, format):
    chat = client.conversation()
    ref = chat.prune_results(with_image(), target_tokens=0, keep_recent=0).refs[0]

    parts, _ = answered(chat, format, "read_history", ref=ref)

    assert [part.data for part in parts if part.is_image] == ([] if format == "openai" else [PIXEL])
    assert ("takes no images" in text_of(parts)) == (format == "openai")


@every_format
def test_another_tools_call_is_left_to_the_host(chat, format):
    assert chat.answer(SHAPES[format][0]("shell_read_history", {})) is None
    assert chat.answer({"type": "text", "text": "Hello"}) is None


def test_the_model_cannot_name_another_conversation(client):
    ref = client.conversation("theirs").fold_history(history(4), keep_rounds=1, timing="now").refs[2]
    mine = client.conversation("mine")
    mine.fold_history(history(1))
    assert FACT in client.conversation("theirs").retrieve("read_history", {"ref": ref}).text

    for tool, arguments in [
        ("grep_history", {"pattern": "it is:"}),
        ("grep_history", {"pattern": "it is:", "ref": ref}),
        ("read_history", {"ref": ref}),
    ]:
        assert FACT not in mine.retrieve(tool, arguments | {"conversation": "theirs"}).text


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ('{"pattern": "cut of', "must be a JSON object"),
        ("[1]", "must be a JSON object"),
        ("", "`pattern` is required"),
        ({"pattern": 5}, "`pattern` is required, as a string"),
        ({"pattern": "a", "self": 1}, "Unknown argument 'self'"),
        ({"pattern": "a", "page": 0}, "`page`"),
    ],
)
def test_bad_arguments_are_explained_to_the_model(chat, arguments, text):
    retrieved = chat.retrieve("grep_history", arguments)

    assert retrieved.is_error
    assert text in retrieved.text


def test_deleting_a_conversation_leaves_the_others(client, chat):
    other = client.conversation("other")
    other.fold_history(history(4))

    chat.delete()

    assert FACT not in chat.retrieve("grep_history", {"pattern": "it is:"}).text
    assert FACT in other.retrieve("grep_history", {"pattern": "it is:"}).text
    with pytest.raises(NotFound):
        chat.delete()
