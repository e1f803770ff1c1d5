"""A chat service for many users: `uvicorn --app-dir examples/service app:app`. docs/production.md explains it."""

import asyncio
import logging
import os
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Header
from pydantic_ai import Agent

from mcp_context import AsyncClient, ContextError
from mcp_context.adapters.pydantic_ai import ManageContext
from mcp_context.replies import FitReply

MODEL = "anthropic:claude-opus-5-6"
RETENTION = timedelta(days=30)

# This trusts a gateway in front to have checked who is calling. Put your own authentication here.
User = Annotated[str, Header(alias="X-User", min_length=1, max_length=64)]

context = AsyncClient(shadow=os.environ.get("SHADOW") == "1")
histories: dict[str, dict[int, list]] = {}
"""By user and chat. It stands for your own database: the store does not replace that."""
tokens: dict[str, Counter] = {}

reader = Agent(MODEL, instructions="Answer from the build log.", capabilities=[ManageContext(context)])
assistant = Agent(MODEL, instructions="You help with builds.")


@reader.tool_plain
def read_log() -> str:
    """The log of the last build."""
    return Path("build.log").read_text()


@assistant.tool_plain
async def ask_about_the_log(question: str) -> str:
    """Have a colleague read the build log."""
    return (await reader.run(question)).output  # its conversation gets the caller's as its parent


async def delete_old_conversations() -> None:
    while True:
        try:
            await context.delete_unused(RETENTION)
        except ContextError:
            logging.exception("Old conversations stay until the next try")
        await asyncio.sleep(3600)


@asynccontextmanager
async def lifespan(_: FastAPI):
    async with context:
        retention = asyncio.create_task(delete_old_conversations())
        yield
        retention.cancel()


app = FastAPI(lifespan=lifespan)


@app.post("/chats/{chat}")
async def say(chat: int, text: Annotated[str, Body(embed=True)], user: User) -> dict[str, str]:
    def count(reply: FitReply) -> None:
        if row := reply.ledger:
            tokens.setdefault(user, Counter()).update(before=row["tokens_before"], after=row["tokens_after"])

    # The id holds the user's, so nobody can name another's conversation.
    fitted = ManageContext(context, f"{user}/{chat}", owner=user, compaction=True, on_fit=count)
    chats = histories.setdefault(user, {})
    result = await assistant.run(text, message_history=chats.get(chat), capabilities=[fitted])
    chats[chat] = result.all_messages()
    return {"answer": result.output}


@app.get("/me/tokens")
async def tokens_used(user: User) -> dict[str, int]:
    return dict(tokens.get(user, {}))


@app.delete("/me")
async def forget(user: User) -> dict[str, int]:
    # The history goes first, or the user's next message would store all of it again.
    histories.pop(user, None)
    tokens.pop(user, None)
    return {"conversations": len(await context.delete(owner=user))}
