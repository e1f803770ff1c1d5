"""The CPU time that each adapter adds to a turn, against what LangChain's `ContextEditingMiddleware` adds.

Each agent goes on from a long history, with a model that answers at once and does not read its request. A turn runs
from one model call to the next. What is added is the median turn, less that of the same agent with no context manager.
"""

import argparse
import asyncio
import gc
import json
import random
import statistics
import tempfile
import time
from itertools import pairwise, product
from pathlib import Path

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import ContextEditingMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage
from pydantic_ai import messages as ai
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.table import show
from mcp_context import Client
from mcp_context.adapters.langchain import ContextMiddleware
from mcp_context.adapters.openai_agents import with_context
from mcp_context.adapters.pydantic_ai import ManageContext

TASK = "Read the build log."
WORDS = ["build", "cache", "check", "compile", "copy", "fetch", "link", "module", "object", "source", "target", "test"]


def read_log(page: int) -> str:
    """One page of the build log, of about 2 KB."""
    chance = random.Random(page)
    return "\n".join(f"{page}.{line} {' '.join(chance.choices(WORDS, k=7))}" for line in range(40))


class Script:
    """Says which page the model asks for next, and notes the time."""

    def __init__(self, rounds, turns):
        self.history = [(f"call_{page}", page, read_log(page)) for page in range(rounds)]
        self._pages = iter(range(rounds, rounds + turns))
        self._times = []

    def next_page(self):
        self._times.append(time.process_time())
        return next(self._pages, None)

    def median_turn(self):
        return 1000 * statistics.median(after - before for before, after in pairwise(self._times))


def on_langchain(script, middleware):
    def asking(page):
        """With the blocks and the metadata that `ChatAnthropic` gives an answer."""
        call, usage = {"id": f"call_{page}", "name": "read_log"}, {"input_tokens": 0, "output_tokens": 30}
        return AIMessage(
            [{"type": "text", "text": "Next page."}, {"type": "tool_use", **call, "input": {"page": page}}],
            tool_calls=[{**call, "args": {"page": page}}],
            response_metadata={"id": f"msg_{page}", "stop_reason": "tool_use", "usage": usage},
            usage_metadata={**usage, "total_tokens": 30, "input_token_details": {"cache_read": 0}},
        )

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, *_, **__):
            return self

        def _generate(self, *_, **__):
            page = script.next_page()
            return ChatResult(generations=[ChatGeneration(message=asking(page) if page else AIMessage("Done."))])

    rounds = ((asking(page), ToolMessage(text, tool_call_id=id)) for id, page, text in script.history)
    messages = [HumanMessage(TASK), *(message for pair in rounds for message in pair)]
    create_agent(Model(), [read_log], middleware=middleware).invoke({"messages": messages})


def context_editing(script):
    on_langchain(script, [ContextEditingMiddleware()])


def langchain(script, client=None, **options):
    on_langchain(script, [ContextMiddleware(client, **options)] if client else [])


def pydantic(script, client=None, **options):
    def asking(page):
        part = ai.ToolCallPart("read_log", {"page": page}, f"call_{page}") if page else ai.TextPart("Done.")
        return ai.ModelResponse([part], usage=RequestUsage(output_tokens=1))  # or `FunctionModel` counts the request

    async def answer(*_):
        return asking(script.next_page())

    messages = [ai.ModelRequest.user_text_prompt(TASK)]
    for id, page, text in script.history:
        call = ai.ToolCallPart("read_log", {"page": page}, id)
        messages += ai.ModelResponse([call]), ai.ModelRequest([ai.ToolReturnPart("read_log", text, id)])
    capabilities = [ManageContext(client, **options)] if client else []
    agent = pydantic_ai.Agent(FunctionModel(answer), tools=[read_log], capabilities=capabilities)
    asyncio.run(agent.run(message_history=messages, usage_limits=pydantic_ai.UsageLimits(request_limit=None)))


def agents_sdk(script, client=None, **options):
    def asking(page):
        arguments = json.dumps({"page": page})
        return {"type": "function_call", "call_id": f"call_{page}", "name": "read_log", "arguments": arguments}

    class Model(agents.Model):
        stream_response = None

        async def get_response(self, **_):
            page, words = script.next_page(), [{"type": "output_text", "text": "Done.", "annotations": []}]
            last = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=words)
            output = ResponseFunctionToolCall(**asking(page)) if page else last
            return agents.ModelResponse([output], agents.Usage(), None)

    items = [{"role": "user", "content": TASK}]
    for id, page, text in script.history:
        items += asking(page), {"type": "function_call_output", "call_id": id, "output": text}
    agent = agents.Agent(name="reader", model=Model(), tools=[agents.function_tool(read_log)])
    agent = with_context(agent, client, "build", **options) if client else agent
    asyncio.run(agents.Runner.run(agent, items, max_turns=None, run_config=agents.RunConfig(tracing_disabled=True)))


def measure(rounds, turns, repeats):
    def turn(agent, options):
        script = Script(rounds, turns)
        gc.collect()
        if options is None:
            agent(script)
        else:
            with tempfile.TemporaryDirectory() as folder, Client(store=Path(folder) / "history.db") as client:
                agent(script, client, context_window=1_000_000, **options)
        return script.median_turn()

    adapters = {"LangChain": langchain, "Pydantic AI": pydantic, "OpenAI Agents SDK": agents_sdk}
    ways = {"bare": None, "fitted": {}, "keeping": {"keep_messages": True}}
    runs = [(context_editing, "bare"), *product(adapters.values(), ways)]
    # In rotation, and the least of each, since other work on the machine only ever adds.
    times = [[turn(agent, ways[way]) for agent, way in runs] for _ in range(repeats)]
    least = dict(zip(runs, map(min, zip(*times, strict=True)), strict=True))
    peer = least[context_editing, "bare"] - least[langchain, "bare"]
    yield rounds, "LangChain's `ContextEditingMiddleware`", least[langchain, "bare"], peer, 1.0, "", ""
    for name, agent in adapters.items():
        bare = least[agent, "bare"]
        added, keeping = least[agent, "fitted"] - bare, least[agent, "keeping"] - bare
        yield rounds, name, bare, added, added / peer, keeping, keeping / peer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adapters", description=__doc__)
    parser.add_argument("--rounds", type=int, nargs="+", default=[300, 3000], help="the lengths of the histories")
    parser.add_argument("--turns", type=int, default=15, help="how many turns to time for each agent")
    parser.add_argument("--repeats", type=int, default=3, help="how many runs of each agent")
    given = parser.parse_args()
    show(
        "CPU milliseconds for a turn",
        ["Rounds", "Adapter", "Bare turn", "Added", "To LangChain's", "Added with `keep_messages`", "To LangChain's"],
        (row for rounds in given.rounds for row in measure(rounds, given.turns, given.repeats)),
    )
