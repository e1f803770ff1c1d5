"""What each adapter adds to its framework, and what it leaves alone."""

import asyncio
import json
from base64 import b64decode

import agents
import pydantic_ai
import pytest
from agents.models.chatcmpl_converter import Converter
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

from mcp_context.adapters.langchain import ContextMiddleware, conversation_of
from mcp_context.adapters.openai_agents import with_context
from mcp_context.adapters.pydantic_ai import ManageContext
from tests.client import loops
from tests.client.histories import PIXEL, round_of
from tests.client.loops import CLAUDE, FRAMEWORKS, GPT, THINKING, log_reader
from tests.client.provider import FACT, SUMMARY, TASK, Reader, log_page
from tests.client.wire import Say, openai_refusal

every_framework = pytest.mark.parametrize("agent", FRAMEWORKS)
SMALL = {"lines": 12, "summarize_at_tokens": 1800}
SEARCH = Say(calls=[("grep_history", {"pattern": "it is:"})])


def pydantic_ai_on_responses(client, **options):
    return loops.pydantic_ai_agent(client, model=f"openai-responses:{GPT}", **options)


def langchain_on_responses(client, **options):
    return loops.langchain_agent(client, model=ChatOpenAI(model=GPT, use_responses_api=True), **options)


@pytest.mark.parametrize("agent", [*FRAMEWORKS, pydantic_ai_on_responses, langchain_on_responses])
def test_a_streamed_run_recovers_from_an_overflow(agent, provider, client):
    provider.script, provider.window = Reader(rounds=5), 7000

    assert agent(client, lines=150, stream=True).endswith(f"The passphrase is {FACT}.")
    assert set(provider.refused) == {"overflow"}


@every_framework
def test_a_summary_is_not_streamed_to_the_user(agent, provider, client):
    provider.script = Reader(rounds=9)

    shown = agent(client, stream=True, **SMALL)

    assert provider.summarized > 0
    assert shown.endswith(f"The passphrase is {FACT}.")
    assert SUMMARY not in shown


@every_framework
@pytest.mark.parametrize("stream", [False, True])
def test_usage_is_passed_on(agent, stream, provider, client, monkeypatch):
    monkeypatch.setattr(loops, "SYSTEM", "word " * 8000)  # which only the usage shows
    provider.script, provider.window = Reader(rounds=7), 20_000

    assert agent(client, lines=120, stream=stream, context_window=20_000).endswith(f"{FACT}.")
    assert not provider.refused


@every_framework
def test_another_error_is_the_frameworks_own(agent, provider, client):
    provider.answers.append(openai_refusal("key", "Incorrect API key provided.", None, status=401))

    with pytest.raises(Exception, match="Incorrect API key") as caught:
        agent(client, compaction=True)

    assert caught.value.status_code == 401
    assert len(provider.requests) == 1


@every_framework
def test_a_retrieval_error_goes_to_the_model(agent, provider, client):
    provider.answers += [Say(calls=[("read_history", {"ref": "nothing", "conversation": "theirs"})])] * 3

    assert agent(client) == "I found no passphrase."
    assert "Error: " in json.dumps(provider.requests[-1])


@pytest.mark.parametrize(
    ("agent", "model"),
    [
        (loops.pydantic_ai_agent, lambda: f"openai-chat:{GPT}"),
        (loops.pydantic_ai_agent, lambda: f"openai-responses:{GPT}"),
        (loops.langchain_agent, lambda: ChatOpenAI(model=GPT, use_responses_api=False)),
        (loops.langchain_agent, lambda: ChatOpenAI(model=GPT, use_responses_api=True)),
        (loops.langchain_agent, lambda: ChatAnthropic(model=CLAUDE, thinking=THINKING, output_version="v1")),
    ],
)
def test_other_models_finish_too(agent, model, provider, client):
    provider.script = Reader(rounds=9)

    assert agent(client, model=model(), **SMALL) == f"The passphrase is {FACT}."
    assert (provider.summarized > 0, provider.refused) == (True, {})


class Verdict(BaseModel):
    passed: bool


def reads_then(provider, rounds, *last):
    provider.answers += [Say("word " * 200, [("read_log", {"page": page})]) for page in range(1, rounds + 1)]
    provider.answers += last


def look_at_an_image(provider):
    """The model takes a screenshot, reads on until it is folded, and opens it again."""

    def script(api, body):
        text = json.dumps(body)
        if "read_history(ref=" in text and PIXEL not in text:
            return Say(calls=[("read_history", {"ref": text.split("read_history(ref=")[1].split(")")[0]})])
        return Say("Seen.") if "read_history(ref=" in text else Say(calls=[("read_log", {"page": 1})])

    provider.answers.append(Say(calls=[("screenshot", {})]))
    provider.script = script


def test_pydantic_ai_keeps_its_history_and_its_fields(provider, client):
    def read_log(page: int):
        return pydantic_ai.ToolReturn({"text": log_page(page)}, metadata={"page": page})

    sent = []

    class Watched(pydantic_ai.models.wrapper.WrapperModel):
        async def request(self, messages, *rest):
            sent[:] = messages
            return await super().request(messages, *rest)

    def results(messages):
        return [part for message in messages for part in message.parts if part.part_kind == "tool-return"]

    provider.script = Reader(rounds=6)
    capability = ManageContext(client, context_window=10_000)
    agent = pydantic_ai.Agent(Watched(f"openai-chat:{GPT}"), tools=[read_log], capabilities=[capability])
    kept = results(asyncio.run(agent.run(TASK)).all_messages())[0]

    folded = results(sent)[0]
    assert kept.content == {"text": log_page(1)}
    assert "ref=" in folded.content
    assert vars(folded) | {"content": kept.content} == vars(kept)
    assert folded.metadata == {"page": 1}


def test_pydantic_ai_keeps_conversations_apart_and_follows_one_across_runs(provider, client):
    agent = pydantic_ai.Agent(f"openai-chat:{GPT}", tools=[log_reader(None)], capabilities=[ManageContext(client)])
    reads_then(provider, 3, Say("Done."), SEARCH, Say("Done."), SEARCH)

    first = asyncio.run(agent.run(TASK))
    asyncio.run(agent.run("Search."))
    assert FACT not in provider.requests[-1]["messages"][-1]["content"]

    asyncio.run(agent.run("Search.", message_history=first.all_messages()))
    assert FACT in provider.requests[-1]["messages"][-1]["content"]
    assert FACT in client.conversation(first.conversation_id).retrieve("grep_history", {"pattern": "it is:"}).text


def test_pydantic_ai_summarises_under_a_structured_output_and_keeps_the_system_prompt(provider, client):
    reads_then(provider, 10, Say(calls=[("final_result", {"passed": True})]))
    capability = ManageContext(client, summarize_at_tokens=2500)
    agent = pydantic_ai.Agent(
        f"openai-chat:{GPT}",
        system_prompt="Be brief.",
        model_settings={"stop_sequences": ["END"]},
        output_type=Verdict,
        tools=[log_reader(1)],
        capabilities=[capability],
    )

    assert asyncio.run(agent.run(TASK)).output == Verdict(passed=True)

    assert provider.summarized == sum(request["tool_choice"] == "auto" for request in provider.requests) > 0
    assert provider.summarized == sum("stop" not in request for request in provider.requests)
    system, task, summary = (message["content"] for message in provider.requests[-1]["messages"][:3])
    assert (system, task, SUMMARY in summary) == ("Be brief.", TASK, True)


def test_pydantic_ai_gets_an_image_back(provider, client):
    def screenshot():
        return [log_page(1), pydantic_ai.BinaryContent(b64decode(PIXEL), media_type="image/png")]

    look_at_an_image(provider)
    capability = ManageContext(client, context_window=10_000)
    agent = pydantic_ai.Agent(f"anthropic:{CLAUDE}", tools=[log_reader(None), screenshot], capabilities=[capability])

    assert asyncio.run(agent.run(TASK)).output == "Seen."
    assert PIXEL in json.dumps(provider.requests[-1]["messages"][-1])


def test_langchain_keeps_its_state_and_its_fields(provider, client):
    @tool(response_format="content_and_artifact")
    def read_log(page: int):
        """One page."""
        return log_page(page), {page}

    class Watched(ChatOpenAI):
        def _generate(self, messages, *args, **kwargs):
            sent[:] = messages
            return super()._generate(messages, *args, **kwargs)

    sent, provider.script = [], Reader(rounds=6)
    middleware = ContextMiddleware(client, context_window=10_000)
    agent = create_agent(Watched(model=GPT, use_responses_api=False), [read_log], middleware=[middleware])
    state = agent.invoke({"messages": [TASK]})["messages"]

    assert state[2].content == log_page(1)
    assert "ref=" in sent[2].content
    assert sent[2].model_copy(update={"content": log_page(1)}) == state[2]
    assert (sent[2].artifact, sent[1]) == ({1}, state[1])


def test_langchain_keeps_conversations_apart_and_follows_one_across_runs(provider, client):
    agent = create_agent(ChatOpenAI(model=GPT), [log_reader(None)], middleware=[ContextMiddleware(client)])
    reads_then(provider, 3, Say("Done."), SEARCH, Say("Done."), SEARCH, Say("Done."))

    first = agent.invoke({"messages": [TASK]})["messages"]
    other = agent.invoke({"messages": [TASK]})["messages"]
    resumed = agent.invoke({"messages": [*first, "Search."]})["messages"]

    assert FACT not in other[-2].content
    assert FACT in resumed[-2].content
    assert conversation_of(resumed) == conversation_of(first) != conversation_of(other)


@pytest.mark.filterwarnings("ignore:tool_choice is forced")
@pytest.mark.parametrize("response_format", [ToolStrategy(Verdict), Verdict])
def test_langchain_summarises_under_a_structured_output_without_staling_the_thinking(provider, client, response_format):
    reads_then(provider, 10, Say(calls=[("Verdict", {"passed": True})]))
    model = ChatAnthropic(model=CLAUDE, max_tokens=2000, thinking=THINKING, profile={"tool_calling": True})
    middleware = ContextMiddleware(client, summarize_at_tokens=2500)
    agent = create_agent(model, [log_reader(1)], response_format=response_format, middleware=[middleware])

    assert agent.invoke({"messages": [TASK]})["structured_response"] == Verdict(passed=True)
    assert provider.summarized > 0


def test_langchain_gets_an_image_back(provider, client):
    def screenshot():
        """The screen."""
        return [{"type": "text", "text": log_page(1)}, {"type": "image", "base64": PIXEL, "mime_type": "image/png"}]

    look_at_an_image(provider)
    middleware = ContextMiddleware(client, context_window=10_000)
    agent = create_agent(ChatAnthropic(model=CLAUDE), [log_reader(None), screenshot], middleware=[middleware])

    assert agent.invoke({"messages": [TASK]})["messages"][-1].text == "Seen."
    assert PIXEL in json.dumps(provider.requests[-1]["messages"][-1])


@pytest.mark.parametrize("model", [None, GPT, "gpt-4.1"])
def test_the_agents_sdk_sends_what_it_would_without_the_adapter(provider, client, model):
    agent = agents.Agent(
        name="engineer", instructions="Be brief.", model=model, tools=[agents.function_tool(log_reader(3))]
    )

    for each in (agent, with_context(with_context(agent, client, "first"), client, "second")):
        reads_then(provider, 1, Say("Done."))
        provider.served = 0
        asyncio.run(agents.Runner.run(each, TASK))

    bare, fitted = provider.requests[1], provider.requests[3]
    assert [tool["name"] for tool in fitted["tools"]] == ["read_log", "grep_history", "read_history"]
    assert fitted | {"tools": fitted["tools"][:1]} == bare


def test_the_agents_sdk_shares_the_conversation_with_a_handoff(provider, client):
    model = agents.OpenAIChatCompletionsModel(GPT, AsyncOpenAI())
    clerk = agents.Agent(name="clerk", model=model)
    reader = agents.Agent(name="reader", model=model, tools=[agents.function_tool(log_reader(None))], handoffs=[clerk])
    clerk.handoffs.append(reader)
    reads_then(provider, 3, Say(calls=[("transfer_to_clerk", {})]), SEARCH)

    result = asyncio.run(agents.Runner.run(with_context(reader, client, "shared"), TASK))

    assert (result.last_agent.name, result.final_output) == ("clerk", f"The passphrase is {FACT}.")
    assert clerk.tools == []


def test_the_agents_sdk_gets_an_image_back(provider, client):
    def screenshot():
        return [
            agents.ToolOutputText(text=log_page(1)),
            agents.ToolOutputImage(image_url=f"data:image/png;base64,{PIXEL}"),
        ]

    look_at_an_image(provider)
    agent = agents.Agent(
        name="viewer", model=GPT, tools=list(map(agents.function_tool, [log_reader(None), screenshot]))
    )

    result = asyncio.run(agents.Runner.run(with_context(agent, client, "c", context_window=10_000), TASK, max_turns=20))

    assert result.final_output == "Seen."
    assert PIXEL in json.dumps(provider.requests[-1]["input"][-1])


@every_framework
def test_an_answer_cut_off_at_the_threshold_is_asked_for_again(agent, provider, client):
    provider.answers += [Say(calls=[("read_log", {"page": page})]) for page in range(5)]
    provider.answers += [Say("word " * 9000, cut_off=True), Say("Done.")]

    assert agent(client, lines=150, context_window=32_000) == "Done."


def test_the_agents_sdk_is_not_told_that_a_fitted_model_reports_when_it_sends(client):
    """A fitted model may send several requests for one turn, and each would be charged as a turn."""
    model = agents.OpenAIResponsesModel(GPT, AsyncOpenAI(api_key="none"))
    fitted = with_context(agents.Agent(name="engineer", model=model), client, "build").model

    assert (model._reports_dispatch(stream=False), fitted._reports_dispatch(stream=False)) == (True, False)


def test_the_agents_sdk_still_raises_for_an_answer_that_its_own_limit_cut_off(provider, client):
    provider.answers.append(Say("It was", cut_off=True))

    with pytest.raises(agents.ModelBehaviorError, match="max_output_tokens"):
        loops.agents_sdk_agent(client)


def test_the_agents_sdk_drops_claudes_thinking_only_once_it_is_stale(client):
    """The SDK reaches Claude through LiteLLM, whose replies its own converter turns into items."""
    requests = []

    class Claude(agents.Model):
        model = f"anthropic/{CLAUDE}"
        stream_response = None

        async def get_response(self, *, input, **_):
            requests.append(input)
            step = len(requests)
            call = round_of(step)[0]["tool_calls"] if step < 12 else None
            thinking = [{"type": "thinking", "thinking": "Hm.", "signature": f"s{step}"}]
            message = ChatCompletionMessage(role="assistant", content="On.", tool_calls=call, thinking_blocks=thinking)
            output = Converter.message_to_output_items(message, provider_data={"model": self.model})
            return agents.ModelResponse(output, agents.Usage(), None)

    agent = agents.Agent(name="reader", model=Claude(), tools=[agents.function_tool(log_reader(None))])
    fitted = with_context(agent, client, "c", context_window=12_000)
    asyncio.run(agents.Runner.run(fitted, TASK, max_turns=20, run_config=agents.RunConfig(tracing_disabled=True)))

    kept = [
        (request[:at], requests[int(item["encrypted_content"][1:]) - 1])
        for request in requests
        for at, item in enumerate(request)
        if item.get("type") == "reasoning"
    ]
    assert any("ref=" in str(before) for before, _ in kept), "thinking that was written after a fold stays"
    assert all(before_it == when_it_was_written for before_it, when_it_was_written in kept)


def test_pydantic_ai_summarises_after_an_overflow_inside_a_stream(provider, client):
    provider.script, provider.window = Reader(rounds=12), 2000

    assert pydantic_ai_on_responses(client, lines=1, stream=True, compaction=True).endswith(f"{FACT}.")
    assert provider.summarized > 0
    assert set(provider.refused) == {"overflow"}
