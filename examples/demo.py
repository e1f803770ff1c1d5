"""Fold a conversation through the real server, then find a folded fact and read it back.

In conversation.json the tool results are real output of the commands shown, and the other messages are scripted.
"""

import asyncio
import json
import re
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

SERVER = StdioServerParameters(command=sys.executable, args=["-m", "mcp_context", "serve", "--store", ":memory:"])


async def call(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    if reply.is_error:
        raise RuntimeError(reply.content[0].text)
    return reply.structured_content or reply.content[0].text


async def main():
    messages = json.loads(Path(__file__).with_name("conversation.json").read_bytes())
    async with Client(SERVER) as client:
        folded = await call(client, "fold_history", messages=messages, timing="now")
        print("1. The host calls fold_history")
        print(f"Tokens before: {folded['tokens_before']:,}")
        print(f"Tokens after:  {folded['tokens_after']:,}")
        print(f"The first test run now reads:\n{folded['messages'][folded['first_changed']]['content']}")

        print(f"\n2. The user asks: {messages[-1]['content']} The model calls grep_history")
        hits = await call(client, "grep_history", pattern="^FAILED")
        print(hits)

        print("\n3. The model calls read_history")
        ref, line = re.search(r"read_history\(ref=(\w+), line=(\d+)", hits).groups()
        print(await call(client, "read_history", ref=ref, line=int(line)))


if __name__ == "__main__":
    asyncio.run(main())
