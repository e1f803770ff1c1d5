"""One request through an adapter, to a model that only notes what it was sent."""

import asyncio

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai import messages as ai
from pydantic_ai.models.function import FunctionModel

from mcp_context.adapters.langchain import ContextMiddleware
from mcp_context.adapters.openai_agents import with_context
from mcp_context.adapters.pydantic_ai import ManageContext
from tests.client.loops import CLAUDE
from tests.client.provider import SUMMARY

UNTRACED = agents.RunConfig(tracing_disabled=True)


class ScriptedChat(BaseChatModel):
    script: object
    model_name: str = CLAUDE

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self.script(messages))])


class ScriptedModel(agents.Model):
    stream_response = None

    def __init__(self, script, model="scripted"):
        self.script, self.model = script, model

    async def get_response(self, *, input, **_):
        return agents.ModelResponse(await self.script(input), agents.Usage(), None)


def sent_by_langchain(client, messages, **options):
    sent = []

    def script(request):
        sent[:] = request
        return AIMessage(SUMMARY)

    create_agent(ScriptedChat(script=script), middleware=[ContextMiddleware(client, **options)]).invoke(
        {"messages": messages}
    )
    return sent


def sent_by_pydantic_ai(client, messages, **options):
    sent = []

    def script(request, _):
        sent[:] = request
        return ai.ModelResponse([ai.TextPart(SUMMARY)])

    agent = pydantic_ai.Agent(FunctionModel(script, model_name=CLAUDE), capabilities=[ManageContext(client, **options)])
    asyncio.run(agent.run("Go on.", message_history=messages))
    return [part for message in sent for part in message.parts]


def sent_by_the_agents_sdk(client, items, **options):
    sent = []

    async def script(request):
        sent[:] = request
        return [words(SUMMARY)]

    agent = agents.Agent(name="engineer", model=ScriptedModel(script, CLAUDE))
    asyncio.run(agents.Runner.run(with_context(agent, client, "c", **options), items, run_config=UNTRACED))
    return sent


def words(text):
    from openai.types.responses import ResponseOutputMessage

    content = [{"type": "output_text", "text": text, "annotations": []}]
    return ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=content)
