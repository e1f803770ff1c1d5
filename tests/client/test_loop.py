"""Fit, call, recover, summarise: each way that the loop can go, with the real `openai` client."""

import asyncio
import copy

import anthropic
import httpx2
import openai
import pytest
from anthropic.types import ParsedTextBlock
from openai.types.responses import ParsedResponseFunctionToolCall, ParsedResponseOutputMessage, ParsedResponseOutputText
from pydantic import BaseModel

from mcp_context import AsyncClient, CompactionFailed, InputError
from mcp_context.client.plain import plain
from tests.client.histories import history, talkative
from tests.client.loops import CLAUDE, SCHEMA
from tests.client.provider import FACT, SUMMARY, TASK
from tests.client.wire import Responses, Say, openai_refusal

RATE_LIMIT = openai_refusal("rate", "Request too large: tokens per min (TPM).", None, "rate_limit_exceeded", 429)
HUGE_SYSTEM = {"role": "system", "content": "word " * 9000}
OVERFLOW = Responses().overflow(40_000, 32_000)


@pytest.fixture
def create(provider):
    """The SDK's method, which also notes what it raised."""
    method = openai.OpenAI().chat.completions.create

    def create(**request):
        try:
            return method(model="scripted", **request)
        except openai.APIError as error:
            create.raised.append(error)
            raise

    create.raised = []
    return create


def summarised(request):
    return SUMMARY in str(request["messages"])


def test_a_request_that_fits_reaches_the_provider_as_it_was_given(client, create, provider):
    messages = history(2)

    client.conversation(context_window=32_000).call(create, messages=messages, temperature=0.5)

    assert list(provider.requests) == [{"model": "scripted", "messages": messages, "temperature": 0.5}]


def test_with_no_window_known_an_overflow_is_pruned_and_sent_again(client, create, provider):
    provider.window, messages = 8000, history(6, lines=200)
    before = copy.deepcopy(messages)

    response = client.conversation().call(create, messages=messages)

    assert response.choices[0].finish_reason == "stop"
    assert (provider.refused, provider.served) == ({"overflow": 1}, 1)
    assert messages == before


@pytest.mark.parametrize("window", [None, 8000])
def test_with_compaction_off_an_overflow_that_nothing_can_mend_is_the_hosts_own(client, create, provider, window):
    provider.window = 8000

    with pytest.raises(openai.BadRequestError) as caught:
        client.conversation(context_window=window).call(create, messages=[HUGE_SYSTEM, *history(0)])

    assert [caught.value] == create.raised
    assert caught.value.__cause__ is None


def test_recoveries_repeat_only_while_they_shrink_the_request(client, create, provider):
    provider.answers += [OVERFLOW] * 50

    with pytest.raises(openai.BadRequestError):
        client.conversation().call(create, messages=history(8, lines=200))

    sizes = [len(str(request)) for request in provider.requests]
    assert 2 < len(sizes) < 12
    assert sizes == sorted(set(sizes), reverse=True)


@pytest.mark.parametrize("compaction", [False, True])
def test_a_rate_limit_is_the_hosts_own_and_shrinks_nothing(client, create, provider, compaction):
    provider.answers.append(RATE_LIMIT)
    chat, messages = client.conversation(compaction=compaction), history(5)

    with pytest.raises(openai.RateLimitError) as caught:
        chat.call(create, messages=messages)
    chat.call(create, messages=messages)

    assert [caught.value] == create.raised
    assert [request["messages"] for request in provider.requests] == [messages, messages]


def test_a_bug_in_the_hosts_function_is_its_own(client):
    with pytest.raises(ZeroDivisionError):
        client.conversation(compaction=True).call(lambda messages: 1 / 0, history(1))


def test_an_overflow_leads_to_a_summary_when_compaction_is_on(client, create, provider):
    provider.window = 8000

    client.conversation(compaction=True).call(create, messages=talkative(10))

    assert provider.refused["overflow"] == 1
    assert summarised(provider.requests[-1])
    assert provider.requests[-1]["messages"][0]["content"] == TASK


def test_endless_overflows_with_compaction_on_are_the_end_of_the_road(client, create, provider):
    provider.answers += [OVERFLOW] * 50

    with pytest.raises(CompactionFailed, match="Stopped") as caught:
        client.conversation(compaction=True).call(create, messages=talkative(10))

    assert caught.value.__cause__ is create.raised[-1]


def test_a_system_prompt_that_is_larger_than_the_window_fails_without_a_request(client, create, provider):
    with pytest.raises(CompactionFailed, match="Shorten the system prompt"):
        client.conversation(context_window=2000, compaction=True).call(create, messages=[HUGE_SYSTEM, *history(0)])

    assert not provider.requests


BAD_SUMMARIES = [Say(""), Say("<think>Hm.</think>"), Say("So far we", cut_off=True), Say("Wait.", [("read_log", {})])]


@pytest.mark.parametrize("bad", [*BAD_SUMMARIES, OVERFLOW])
def test_a_summary_that_went_wrong_is_asked_for_again(client, create, provider, bad):
    provider.summaries.append(bad)

    client.conversation(summarize_at_tokens=8000).call(create, messages=talkative(10))

    assert provider.summarized >= 2
    assert summarised(provider.requests[-1])


def test_a_rate_limit_on_the_summary_request_is_the_hosts_own(client, create, provider):
    provider.summaries.append(RATE_LIMIT)

    with pytest.raises(openai.RateLimitError):
        client.conversation(summarize_at_tokens=8000).call(create, messages=talkative(10))

    assert provider.summarized == 1


def test_a_summary_request_asks_for_free_text_with_the_same_tools(client, create, provider):
    tools = [{"type": "function", "function": {"name": "read_log", "parameters": SCHEMA}}]
    forced = {"tool_choice": "required", "response_format": {"type": "json_object"}, "stream": True}

    chat = client.conversation(summarize_at_tokens=8000)
    list(chat.call(create, messages=talkative(10), tools=tools, max_completion_tokens=9000, **forced))

    summary, following = provider.requests
    assert summary.keys() == {"model", "messages", "tools", "max_completion_tokens"}
    assert summary["tools"] == tools
    assert summary["max_completion_tokens"] < 9000
    assert following.items() >= (forced | {"max_completion_tokens": 9000}).items()


def test_a_summary_is_not_ended_by_the_hosts_stop_sequences(client, provider):
    messages = [{"role": role, "content": "word " * 800} for role in ["user", "assistant"] * 6][:-1]

    chat = client.conversation(summarize_at_tokens=6000)
    chat.call(
        anthropic.Anthropic().messages.create, messages=messages, model=CLAUDE, max_tokens=99, stop_sequences=["."]
    )

    assert [request.get("stop_sequences") for request in provider.requests] == [None, ["."]]


class GeminiConfig(BaseModel, extra="allow"):
    """Google's SDK takes its options as such a model, or as a dict."""

    seed: int | None = None


@pytest.mark.parametrize("kind", [dict, GeminiConfig])
def test_a_summary_request_to_gemini_asks_for_free_text_in_its_config(client, kind):
    contents = [{"role": role, "parts": [{"text": "word " * 800}]} for role in ["user", "model"] * 6][:-1]
    forced = {"tool_config": {"function_calling_config": {"mode": "ANY"}}, "response_mime_type": "application/json"}
    config, configs = kind(tools=[{"google_search": {}}], max_output_tokens=50, stop_sequences=["."], **forced), []

    def generate_content(contents, config):
        configs.append(config)
        return SUMMARY

    client.conversation(summarize_at_tokens=6000).call(generate_content, contents=contents, config=config)

    summary, following = configs
    assert summary.keys() == {"tools", "max_output_tokens"} and summary["max_output_tokens"] > 50
    assert summary["tools"] == [{"google_search": {}}] and following is config


def test_a_summary_request_leaves_room_for_a_thinking_budget(client, provider):
    messages = [{"role": role, "content": "word " * 800} for role in ["user", "assistant"] * 6][:-1]
    request = {"model": CLAUDE, "max_tokens": 5000, "thinking": {"type": "enabled", "budget_tokens": 4000}}

    chat = client.conversation(summarize_at_tokens=6000)
    chat.call(anthropic.Anthropic().messages.create, messages=messages, **request)

    assert provider.summarized == 1
    assert provider.requests[0]["max_tokens"] == 5000


def test_an_answer_that_its_own_limit_cut_off_is_returned(client, create, provider):
    provider.answers.append(Say("It was", cut_off=True))

    response = client.conversation(context_window=32_000, compaction=True).call(create, messages=history(2))

    assert (response.choices[0].message.content, provider.served) == ("It was", 1)


@pytest.mark.parametrize(("cut_off", "last"), [(1, "stop"), (2, "length")])
def test_an_answer_cut_off_at_the_threshold_is_asked_for_once_more(client, create, provider, cut_off, last):
    provider.answers += [Say("word " * 9000, cut_off=True)] * cut_off

    response = client.conversation(context_window=32_000).call(create, messages=history(6, lines=150))

    first, second = provider.requests
    assert len(str(second)) < len(str(first))
    assert response.choices[0].finish_reason == last


def test_usage_reveals_what_the_array_does_not_show(client, create, provider):
    provider.window = 20_000
    tools = [{"type": "function", "function": {"name": "f", "description": "word " * 8000, "parameters": SCHEMA}}]

    for rounds in range(7):  # a new handle each time, as in a web request
        client.conversation("c", context_window=20_000).call(create, messages=history(rounds, lines=120), tools=tools)

    assert not provider.refused
    assert "ref=" in str(provider.requests[-1]["messages"])


def test_a_function_of_the_hosts_own_may_return_text_and_raise_an_http_error(client, provider):
    provider.window = 8000

    def ask(messages):
        reply = httpx2.post(f"{provider.url}/v1/chat/completions", json={"model": "scripted", "messages": messages})
        return reply.raise_for_status().json()["choices"][0]["message"]["content"]

    assert client.conversation(compaction=True).call(ask, talkative(10)) == "I found no passphrase."
    assert summarised(provider.requests[-1])


def test_a_summary_in_no_known_form_is_refused(client):
    with pytest.raises(InputError, match="whole reply or its text, not a list_iterator"):
        client.conversation(summarize_at_tokens=8000).call(iter, talkative(10))


def test_the_async_client_recovers_summarises_and_fails_alike(provider):
    provider.window = 8000

    async def main():
        async with AsyncClient(store=":memory:") as client, openai.AsyncOpenAI() as llm:
            request = {"model": "scripted", "messages": talkative(10)}
            chat = client.conversation(compaction=True)
            await chat.call(llm.chat.completions.create, **request)
            assert summarised(provider.requests[-1])
            assert FACT in (await chat.retrieve("grep_history", {"pattern": "it is:"})).text
            with pytest.raises(openai.BadRequestError):
                await client.conversation().call(llm.chat.completions.create, model="scripted", messages=[HUGE_SYSTEM])

    asyncio.run(main())


def test_the_sync_client_refuses_an_async_function(client):
    with pytest.raises(InputError, match="Use `AsyncClient`"):
        client.conversation().call(asyncio.sleep, history(1))


def test_the_input_of_responses_may_be_a_string(client, provider):
    assert client.conversation().call(openai.OpenAI().responses.create, model="scripted", input="Hi").output_text


def test_sdk_objects_are_sent_as_the_sdk_would_send_them(client, provider):
    completions = openai.OpenAI().chat.completions
    provider.answers.append(Say(calls=[("read_log", {"page": 1})]))
    tools = [{"type": "function", "function": {"name": "read_log", "parameters": SCHEMA, "strict": True}}]
    message = completions.parse(model="scripted", messages=history(0), tools=tools).choices[0].message
    messages = (*history(0), message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "ok"})

    completions.create(model="scripted", messages=messages)
    client.conversation().call(completions.create, model="scripted", messages=iter(messages))

    assert provider.requests[-1] == provider.requests[-2]


@pytest.mark.parametrize(
    ("use", "text"),
    [
        (lambda client: client.conversation(window=9), "unknown argument 'window'"),
        (lambda client: client.conversation(context_window=0), "context_window"),
        (lambda client: client.conversation(""), "conversation"),
        (lambda client: client.conversation().call(print), "Pass the array"),
        (lambda client: client.conversation().call(print, "Hello"), "must be a list, not a str"),
        (lambda client: client.conversation().call(print, [{"role": "user", "content": {1}}]), "holds a set"),
        (lambda client: client.conversation().fit_context([], cursor="c"), "keeps the `cursor` itself"),
        (lambda client: client.conversation().tools(), "Name the format"),
        (lambda client: client.conversation(discover="yes"), "OpenAI or Anthropic client"),
    ],
)
def test_a_mistake_is_named(client, use, text):
    with pytest.raises(InputError, match=text):
        use(client)


def test_what_an_sdk_parsed_for_the_host_is_not_sent():
    said = {"type": "output_text", "text": "1", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    call = {"type": "function_call", "call_id": "c", "name": "count", "arguments": "1"}
    text = {"type": "text", "text": "1"}
    part = ParsedResponseOutputText[int](**said, parsed=1)
    objects = [
        part,
        ParsedResponseOutputMessage[int](**message, content=[part]),
        ParsedResponseFunctionToolCall(**call, parsed_arguments=1),
        ParsedTextBlock[int](**text, parsed_output=1),
    ]

    assert plain(objects) == [said, message | {"content": [said]}, call, text]
