"""Agents as people write them, one for each SDK and framework. Each returns the model's last words."""

import asyncio
import json
import re

from tests.client.provider import FACT, FACT_ROUND, TASK, WINDOW, ChapterReader, Reader, log_page

GPT, CLAUDE = "gpt-5.2", "claude-opus-5-6"
SYSTEM = "You are a careful build engineer."
THINKING = {"type": "adaptive"}
SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}


def log_reader(lines):
    def read_log(page: int) -> str:
        """One page of the build log."""
        return log_page(page, lines)

    return read_log


def openai_chat(client, lines=None, **options):
    from openai import OpenAI

    create, chat = OpenAI().chat.completions.create, client.conversation(**options)
    tools = [{"type": "function", "function": {"name": "read_log", "parameters": SCHEMA}}, *chat.tools("openai")]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    while True:
        message = chat.call(create, model=GPT, messages=messages, tools=tools).choices[0].message
        messages.append(message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            page = json.loads(call.function.arguments).get("page")
            messages.append(
                chat.answer(call) or {"role": "tool", "tool_call_id": call.id, "content": log_page(page, lines)}
            )


def openai_responses(client, lines=None, **options):
    from openai import OpenAI

    create, chat = OpenAI().responses.create, client.conversation(**options)
    tools = [{"type": "function", "name": "read_log", "parameters": SCHEMA}, *chat.tools("responses")]
    items = [{"role": "user", "content": TASK}]
    while True:
        response = chat.call(create, model=GPT, instructions=SYSTEM, input=items, tools=tools)
        items += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        for call in calls:
            own = {"type": "function_call_output", "call_id": call.call_id}
            items.append(chat.answer(call) or own | {"output": log_page(json.loads(call.arguments)["page"], lines)})


def anthropic_messages(client, lines=None, **options):
    from anthropic import Anthropic

    create, chat = Anthropic().messages.create, client.conversation(**options)
    tools = [{"name": "read_log", "input_schema": SCHEMA}, *chat.tools("anthropic")]
    request = {"model": CLAUDE, "max_tokens": 2000, "system": SYSTEM, "tools": tools, "thinking": THINKING}
    messages = [{"role": "user", "content": TASK}]
    while True:
        response = chat.call(create, messages=messages, cache_control={"type": "ephemeral"}, **request)
        messages.append({"role": "assistant", "content": response.content})
        results = [
            chat.answer(block)
            or {"type": "tool_result", "tool_use_id": block.id, "content": log_page(block.input["page"], lines)}
            for block in response.content
            if block.type == "tool_use"
        ]
        if not results:
            return response.content[-1].text
        messages.append({"role": "user", "content": results})


def pydantic_ai_agent(client, lines=None, *, stream=False, model=f"anthropic:{CLAUDE}", **options):
    from pydantic_ai import Agent, UsageLimits

    from mcp_context.adapters.pydantic_ai import ManageContext

    async def watch(_, events):
        async for _ in events:
            pass

    agent = Agent(
        model,
        instructions=SYSTEM,
        tools=[log_reader(lines)],
        model_settings={"max_tokens": 2000, "anthropic_thinking": THINKING},
        capabilities=[ManageContext(client, **options)],
    )
    limits = UsageLimits(request_limit=None)
    return asyncio.run(agent.run(TASK, usage_limits=limits, event_stream_handler=watch if stream else None)).output


def agents_sdk_agent(client, lines=None, *, stream=False, **options):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    from mcp_context.adapters.openai_agents import with_context

    model = OpenAIResponsesModel(GPT, AsyncOpenAI())
    agent = Agent(name="engineer", instructions=SYSTEM, model=model, tools=[function_tool(log_reader(lines))])
    agent = with_context(agent, client, "build", **options)

    async def run():
        if not stream:
            return await Runner.run(agent, TASK, max_turns=1000)
        result = Runner.run_streamed(agent, TASK, max_turns=1000)
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(run()).final_output


def langchain_agent(client, lines=None, *, stream=False, model=None, **options):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic

    from mcp_context.adapters.langchain import ContextMiddleware

    model = model or ChatAnthropic(model=CLAUDE, max_tokens=2000, thinking=THINKING)
    agent = create_agent(
        model, [log_reader(lines)], system_prompt=SYSTEM, middleware=[ContextMiddleware(client, **options)]
    )
    task = {"messages": [{"role": "user", "content": TASK}]}

    async def last_words():
        chunks = [chunk async for chunk, _ in agent.astream(task, stream_mode="messages")]
        return "".join(chunk.text for chunk in chunks if chunk.type == "AIMessageChunk")

    return asyncio.run(last_words()) if stream else agent.invoke(task)["messages"][-1].text


SDKS = [openai_chat, openai_responses, anthropic_messages]
FRAMEWORKS = [pydantic_ai_agent, agents_sdk_agent, langchain_agent]
ON_CLAUDE = [anthropic_messages, pydantic_ai_agent, langchain_agent]


def finishes(agent, provider, client, *, rounds, **options):
    """No request is refused, and the model gets back a fact that it could no longer see."""
    provider.script = Reader(rounds)

    assert agent(client, **options) == f"The passphrase is {FACT}."

    assert not provider.refused
    assert provider.script.saw_fact_before_searching is False
    assert provider.served == rounds + 3 + provider.summarized
    if agent in ON_CLAUDE:  # removing all thinking every time would also get past the provider
        assert provider.thinking_kept > rounds / 2


def reads_a_chapter(agent, provider, client):
    """The round with the fact leaves, call and all, and the model gets both back by the ref that is listed."""
    provider.script = ChapterReader(rounds=25)

    assert agent(client, lines=12, context_window=WINDOW, cache={"warm": False}) == f"The passphrase is {FACT}."

    *_, before, after = (json.dumps(request).replace('\\"', '"') for request in provider.requests)
    pages_called = set(map(int, re.findall(r'"page": ?(\d+)', before)))
    assert 25 in pages_called and FACT_ROUND not in pages_called and FACT not in before
    assert f"\\npage: {FACT_ROUND}\\n" in after
    assert (provider.summarized, provider.refused) == (0, {})
