"""Each way of calling an SDK shrinks, passes usage on, recovers and summarises, or is refused at once."""

import asyncio
import base64
import json
from functools import partial

import anthropic
import openai
import pytest
from google import genai
from pydantic import BaseModel

from mcp_context import Client, Engine, InputError
from mcp_context.client import AsyncConversation
from tests.client import entry_points
from tests.client.entry_points import ENTRY_POINTS, GEMINI, TO_CLAUDE, bedrock_client, finishes
from tests.client.histories import PIXEL, history, talkative
from tests.client.loops import CLAUDE, GPT, log_reader
from tests.client.provider import SUMMARY, TASK, WINDOW, ChapterReader, Reader, log_page
from tests.client.wire import Say, anthropic_refusal, openai_refusal

every_entry_point = pytest.mark.parametrize("agent", ENTRY_POINTS)
WITH_A_HISTORY_OR_FORMAT_OF_ITS_OWN = [
    *(entry_points.tool_runner, entry_points.async_tool_runner),
    *(entry_points.automatic_function_calling, entry_points.async_automatic_function_calling_stream),
    *(entry_points.generate_content, entry_points.interactions_create, entry_points.converse),
]
HELLO = [{"role": "user", "content": "Hello"}]
IMAGE = base64.b64decode(PIXEL) + b"\xfb\xff\xfe" * 3


class UsageNoted(Engine):
    def fit_context(self, messages, **options):
        self.usages.append(options.get("usage"))
        return super().fit_context(messages, **options)


@every_entry_point
def test_it_summarises_unseen_and_passes_usage_on(agent, provider):
    with UsageNoted(":memory:") as engine:
        engine.usages = []
        finishes(agent, provider, Client(engine), rounds=9, lines=12, summarize_at_tokens=2000)

    assert (provider.summarized > 0, provider.refused) == (True, {})
    assert [bool(usage) for usage in engine.usages] == [False, *[True] * 11]


@pytest.mark.parametrize("agent", WITH_A_HISTORY_OR_FORMAT_OF_ITS_OWN)
def test_it_goes_on_when_rounds_leave_and_opens_one_from_its_chapter(agent, provider, client):
    options = {"context_window": WINDOW, "cache": {"warm": False}}

    finishes(agent, provider, client, rounds=30, lines=12, script=ChapterReader, **options)

    assert (provider.summarized, provider.refused) == (0, {})


@every_entry_point
def test_it_recovers_from_an_overflow(agent, provider, client):
    provider.window = 7000

    finishes(agent, provider, client, rounds=5, lines=150)

    assert set(provider.refused) == {"overflow"}


def test_a_stream_is_still_the_sdks_own_kind_and_closes(client, provider):
    with client.conversation().call(openai.OpenAI().responses.create, model=GPT, input="Hi", stream=True) as stream:
        assert isinstance(stream, openai.Stream)
        assert next(stream).type == "response.created"

    assert stream.response.is_closed


def test_a_host_that_asks_for_a_streams_usage_gets_it(client, provider):
    create = partial(openai.OpenAI().chat.completions.create, model=GPT, stream=True)

    *_, last = client.conversation().call(create, messages=HELLO, stream_options={"include_usage": True})

    assert last.usage.prompt_tokens


def test_a_server_that_knows_no_stream_options_is_asked_without(client, provider):
    provider.answers.append(openai_refusal("unknown", "Unrecognized request argument: stream_options", None))

    (chunk,) = client.conversation().call(
        openai.OpenAI().chat.completions.create, model=GPT, messages=HELLO, stream=True
    )

    assert chunk.choices[0].delta.content
    assert ["stream_options" in request for request in provider.requests] == [True, False]


def test_a_failure_that_comes_as_an_event_is_the_hosts_to_read_unless_it_is_an_overflow(client):
    def stream(code, messages):
        yield {"type": "response.created"}
        if len(str(messages)) > 20_000:
            yield {"type": "response.failed", "response": {"error": {"code": code}}}

    def kinds(code):
        return [event["type"] for event in client.conversation().call(partial(stream, code), history(6, lines=100))]

    assert kinds("server_error") == ["response.created", "response.failed"]
    assert kinds("context_length_exceeded") == ["response.created"]


class EitherWay:
    """As LiteLLM's streams are."""

    def __init__(self, _):
        self.events = [{"type": 7, "usage": {1}}, {"choices": [], "usage": "none"}]

    def __iter__(self):
        return self

    __aiter__ = __iter__

    def __next__(self):
        if not self.events:
            raise StopIteration
        return self.events.pop(0)

    async def __anext__(self):
        if not self.events:
            raise StopAsyncIteration
        return self.events.pop(0)


def test_a_stream_of_the_hosts_own_passes_whole_in_the_clients_mode(client):
    async def main():
        stream = await client.handle(AsyncConversation, None, {}).call(EitherWay, HELLO)
        return [event async for event in stream]

    assert list(client.conversation().call(EitherWay, HELLO)) == asyncio.run(main()) == list(EitherWay(HELLO))


def test_a_summary_is_streamed_where_the_sdk_would_refuse_it_otherwise(client, provider):
    messages = [{"role": role, "content": "word " * 800} for role in ["user", "assistant"] * 6][:-1]
    request = {"model": CLAUDE, "max_tokens": 64_000, "thinking": {"type": "enabled", "budget_tokens": 32_000}}

    chat = client.conversation(summarize_at_tokens=6000)
    events = list(chat.call(anthropic.Anthropic().messages.create, messages=messages, stream=True, **request))

    assert SUMMARY in str(provider.requests[-1]) and SUMMARY not in str(events)


class Verdict(BaseModel):
    passed: bool


def test_parse_gets_its_object_after_a_summary_that_was_cut_off(client, provider):
    provider.summaries.append(Say("So far", cut_off=True))
    provider.answers.append(Say('{"passed": true}'))
    chat = client.conversation(summarize_at_tokens=8000)
    request = {"model": GPT, "messages": talkative(10), "tools": chat.tools("openai"), "response_format": Verdict}

    completion = chat.call(lambda **given: openai.OpenAI().chat.completions.parse(**given), **request)

    assert (completion.choices[0].message.parsed, provider.summarized) == (Verdict(passed=True), 2)
    for tool in provider.requests[-1]["tools"]:
        schema = tool["function"]["parameters"]
        assert (schema["required"], schema["additionalProperties"]) == (list(schema["properties"]), False)


def test_parse_still_raises_for_an_answer_that_its_own_limit_cut_off(client, provider):
    provider.answers.append(Say("It was", cut_off=True))

    with pytest.raises(openai.LengthFinishReasonError):
        client.conversation().call(openai.OpenAI().chat.completions.parse, model=GPT, messages=HELLO)


def test_another_error_in_a_tool_runner_is_the_sdks_own(client, provider):
    provider.answers.append(anthropic_refusal("other", "Your credit balance is too low."))
    request = {"messages": HELLO, "tools": [], **TO_CLAUDE}

    with pytest.raises(anthropic.BadRequestError, match="credit balance"):
        client.conversation().call(anthropic.Anthropic().beta.messages.tool_runner, **request).until_done()


types = genai.types
PICTURE = types.Part.from_bytes(data=IMAGE, mime_type="image/png")


@pytest.mark.parametrize(
    "contents",
    [
        "Hello",
        ["Hello", "again"],
        PICTURE,
        {"text": "Hello"},
        types.UserContent("Hello"),
        {"role": "user", "parts": [{"inline_data": {"data": IMAGE, "mime_type": "image/png"}}]},
        ["What is this?", PICTURE, types.File(uri="https://example.com/f", mime_type="video/mp4")],
        [["Hello", PICTURE], types.ModelContent("Hi."), "And now?"],
    ],
)
def test_gemini_gets_contents_in_any_form_as_it_would_without_us(client, provider, contents):
    with genai.Client() as llm:
        llm.models.generate_content(model=GEMINI, contents=contents)
        client.conversation().call(llm.models.generate_content, model=GEMINI, contents=contents)

    assert provider.requests[1] == provider.requests[0]


@pytest.mark.parametrize("prompt", ["Hi", {"type": "text", "text": "Hi"}, [{"type": "text", "text": "Hi"}]])
def test_an_interactions_input_may_be_a_prompt(client, provider, prompt):
    with genai.Client() as llm:
        client.conversation().call(llm.interactions.create, model=GEMINI, input=prompt)

    assert provider.requests[0]["input"] == [{"type": "user_input", "content": [{"type": "text", "text": "Hi"}]}]


def test_an_image_in_googles_objects_is_read_back_as_it_was(client):
    blob = types.FunctionResponsePart.from_bytes(data=IMAGE, mime_type="image/png")
    result = types.Part.from_function_response(name="look", response={"output": log_page(1)}, parts=[blob])
    call = types.ModelContent(types.Part.from_function_call(name="look", args={}))
    chat, contents = client.conversation(), [types.UserContent(TASK), call, types.UserContent(result)]

    (ref,) = chat.prune_results([*contents, *contents[1:]], target_tokens=0, keep_recent=0).refs

    (image,) = chat.retrieve("read_history", {"ref": ref}).images
    assert base64.b64decode(image.data, validate=True) == IMAGE


def test_automatic_function_calling_keeps_the_sdks_limit_history_and_errors(client, provider):
    def read_log(page: int) -> str:
        """One page of the build log."""
        return log_page(page, 3) if page != 2 else 1 / 0

    histories = []
    with genai.Client() as llm:
        for call in (lambda function, **request: function(**request), client.conversation().call):
            provider.script = Reader(rounds=20)
            response = call(llm.models.generate_content, model=GEMINI, contents=TASK, config={"tools": [read_log]})
            assert response.function_calls[0].args == {"page": 10}
            histories.append([content.model_dump() for content in response.automatic_function_calling_history])

    assert all("division by zero" in str(each.pop(4)) for each in histories)
    assert histories[0] == histories[1]


def test_a_function_that_is_only_declared_leaves_all_calls_to_the_host(client, provider):
    provider.script = Reader(rounds=2)
    tools = [log_reader(3), {"function_declarations": [{"name": "ask", "parameters_json_schema": {}}]}]

    with genai.Client() as llm:
        response = client.conversation().call(
            llm.models.generate_content, model=GEMINI, contents=TASK, config={"tools": tools}
        )

    assert (response.function_calls[0].name, provider.served) == ("read_log", 1)


def test_bedrock_gets_bytes_and_a_read_back_image_is_bytes(client, provider):
    image = {"image": {"format": "png", "source": {"bytes": IMAGE}}}
    call = {"toolUse": {"toolUseId": "a", "name": "look", "input": {"source": {"bytes": "text"}}}}
    messages = [
        {"role": "user", "content": [{"text": TASK}, image]},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": log_page(1)}, image]}}]},
    ]
    chat = client.conversation()

    with bedrock_client() as llm:
        llm.converse(modelId=CLAUDE, messages=messages)
        messages.append(chat.call(llm.converse, modelId=CLAUDE, messages=messages)["output"]["message"])
    pruned = chat.prune_results([*messages[:3], *messages[1:3]], target_tokens=0, keep_recent=0)
    answer = chat.answer({"toolUse": {"toolUseId": "b", "name": "read_history", "input": {"ref": pruned.refs[0]}}})

    assert json.dumps(provider.requests[1]) == json.dumps(provider.requests[0])
    assert pruned.messages[:2] == messages[:2]
    assert answer["toolResult"]["content"][-1] == image


class McpSession:
    call_tool = None


@pytest.mark.parametrize(
    ("function", "given", "instead"),
    [
        (lambda _: openai.OpenAI().chat.completions.with_streaming_response.create, {"messages": HELLO}, "stream=True"),
        (lambda _: anthropic.Anthropic().beta.messages.thread, {"messages": HELLO}, "messages.create"),
        (lambda llm: llm.chats.create(model=GEMINI).send_message, {"message": "Hello"}, "models.generate_content"),
        (lambda llm: llm.models.generate_content, {"contents": "Hi", "config": {"tools": [McpSession()]}}, "functions"),
    ],
)
def test_what_cannot_work_is_refused_at_the_first_call(client, provider, function, given, instead):
    with genai.Client() as llm, pytest.raises(InputError, match=instead):
        client.conversation().call(function(llm), model=GPT, **given)

    assert not provider.requests
