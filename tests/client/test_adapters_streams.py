"""What a user's stream shows of a summary: nothing."""

import asyncio

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI

from mcp_context.adapters.langchain import ContextMiddleware
from mcp_context.adapters.openai_agents import with_context
from mcp_context.adapters.pydantic_ai import ManageContext
from tests.client.loops import CLAUDE, GPT, log_reader
from tests.client.provider import FACT, SUMMARY, TASK, Reader

SUMMARIZING = {"summarize_at_tokens": 1800}
INPUT = {"messages": [TASK]}


@pytest.fixture(autouse=True)
def long_enough_for_a_summary(provider):
    provider.script = Reader(rounds=9)


def on_langchain(client, model=None):
    model = model or ChatAnthropic(model=CLAUDE, max_tokens=2000)
    return create_agent(model, [log_reader(12)], middleware=[ContextMiddleware(client, **SUMMARIZING)])


async def langchain_events(client):
    # The event that starts a model call holds its request, where an earlier summary belongs.
    events = on_langchain(client).astream_events(INPUT, version="v2")
    return [{**event["data"], "input": None} async for event in events]


async def langchain_modes(client):
    return [each async for each in on_langchain(client).astream(INPUT, stream_mode=["messages", "updates", "values"])]


async def langchain_without_a_loop(client):
    return list(on_langchain(client).stream(INPUT, stream_mode="messages"))


async def langchain_tokens(client):
    class Typing(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            tokens.append(token)

    tokens = []
    await on_langchain(client, ChatOpenAI(model=GPT, streaming=True)).ainvoke(INPUT, {"callbacks": [Typing()]})
    return tokens


async def pydantic_ai_events(client):
    async def watch(_, events):
        seen.extend([event async for event in events])

    seen, capability = [], ManageContext(client, **SUMMARIZING)
    agent = pydantic_ai.Agent(f"anthropic:{CLAUDE}", tools=[log_reader(12)], capabilities=[capability])
    result = await agent.run(TASK, event_stream_handler=watch)
    return seen, result.all_messages()


async def agents_sdk_events(client):
    agent = agents.Agent(name="engineer", model=GPT, tools=[agents.function_tool(log_reader(12))])
    result = agents.Runner.run_streamed(with_context(agent, client, "c", **SUMMARIZING), TASK, max_turns=20)
    return [getattr(event, "data", None) async for event in result.stream_events()], result.to_input_list()


@pytest.mark.parametrize(
    "stream",
    [
        langchain_events,
        langchain_modes,
        langchain_without_a_loop,
        langchain_tokens,
        pydantic_ai_events,
        agents_sdk_events,
    ],
)
def test_no_stream_shows_a_summary(stream, provider, client):
    shown = str(asyncio.run(stream(client)))

    assert provider.summarized > 0
    assert f"The passphrase is {FACT}." in shown
    assert SUMMARY not in shown


def test_langchains_tracers_and_counters_still_see_a_summary(provider, client):
    class Counting(BaseCallbackHandler):
        def on_llm_end(self, response, **_):
            answers.append(response.generations[0][0].text)

    async def run():
        async for _ in on_langchain(client).astream_events(INPUT, {"callbacks": [Counting()]}, version="v2"):
            pass

    answers = []
    asyncio.run(run())

    assert len(answers) == provider.served
    assert answers.count(SUMMARY) == provider.summarized > 0
