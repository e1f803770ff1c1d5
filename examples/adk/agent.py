"""An agent on Google's ADK that mcp-context keeps inside its window: `python agent.py FILE "What to find out"`."""

import asyncio
import sys
from contextvars import ContextVar
from pathlib import Path

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import BaseTool
from google.genai import types

from mcp_context.client import AsyncClient, AsyncConversation

client = AsyncClient()
current = ContextVar[AsyncConversation]("conversation")


def conversation_of(context) -> AsyncConversation:
    """One for each agent of a session, since each sees the history in its own way."""
    id = f"{context.user_id}/{context.session.id}/{context.agent_name}"
    return client.conversation(id, owner=context.user_id, format="gemini", context_window=32_000, compaction=True)


def name_the_conversation(callback_context, llm_request) -> None:
    """ADK does not tell a model which session it is answering."""
    current.set(conversation_of(callback_context))


class FittedGemini(Gemini):
    async def generate_content_async(self, llm_request, stream=False):
        generate = super().generate_content_async

        async def send(*, model, contents, config, stream=None):
            contents = [types.Content.model_validate(each) for each in contents]
            changes = {"contents": contents, "config": types.GenerateContentConfig.model_validate(config)}
            responses = generate(llm_request.model_copy(update=changes), bool(stream))
            if stream is not None:
                return responses
            [summary] = [each async for each in responses]  # only for a summary is `stream` left out
            candidate = types.Candidate(content=summary.content, finish_reason=summary.finish_reason)
            return types.GenerateContentResponse(candidates=[candidate], usage_metadata=summary.usage_metadata)

        request = {"model": llm_request.model, "contents": llm_request.contents, "config": llm_request.config}
        async with await current.get().call(send, **request, stream=stream) as responses:
            async for response in responses:
                yield response


class Retrieval(BaseTool):
    def __init__(self, declaration):
        self.declaration = types.FunctionDeclaration.model_validate(declaration)
        super().__init__(name=self.declaration.name, description=self.declaration.description)

    def _get_declaration(self):
        return self.declaration

    async def run_async(self, *, args, tool_context):
        return {"output": (await conversation_of(tool_context).retrieve(self.name, args)).text}


async def main(file: str, task: str, streaming: str = "") -> None:
    lines = Path(file).read_text().splitlines()

    def read_page(page: int) -> str:
        """Read 60 lines of the file. Pages count from 1."""
        return "\n".join(lines[(page - 1) * 60 : page * 60]) or "That is past the end."

    [ours] = client.conversation().tools("gemini")
    agent = Agent(
        name="reader",
        model=FittedGemini(model="gemini-3-pro"),
        tools=[read_page, *map(Retrieval, ours["functionDeclarations"])],
        before_model_callback=name_the_conversation,
    )
    config = RunConfig(streaming_mode=StreamingMode.SSE if streaming == "--stream" else StreamingMode.NONE)
    async with client, InMemoryRunner(agent) as runner:
        events = await runner.run_debug(task, run_config=config, quiet=True)
    print(events[-1].content.parts[0].text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
