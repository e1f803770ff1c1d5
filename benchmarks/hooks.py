"""What a hook adds to a tool call: `python -m benchmarks.hooks`. It needs no host."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time

from mcp import Client, StdioServerParameters

from mcp_context.hosts.gemini.setup import hook_command
from mcp_context.hosts.setup.recipe import SERVE

RUNS = 60


def output(size, run):
    return "".join(f"step {run}.{line:04} of the build went as it does any day\n" for line in range(size // 50))


def milliseconds(command, **options):
    start = time.perf_counter()
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True, **options)
    assert "systemMessage" not in done.stdout, done.stdout
    return (time.perf_counter() - start) * 1000


async def main(folder):
    env = {"MCP_CONTEXT_STORE": f"{folder}/history.db"}
    event = {"session_id": "s", "transcript_path": f"{folder}/chats/s", "tool_name": "Bash", "tool_input": {}}
    server = StdioServerParameters(command=sys.executable, args=[*SERVE, "--hooks"], env=env)
    for size in (2_000, 200_000):
        bare, process, call = [], [], []
        for run in range(RUNS):
            given = json.dumps(event | {"cwd": folder, "tool_response": {"llmContent": output(size, run)}})
            bare.append(milliseconds(f'"{sys.executable}" -c pass || exit 1', env=env))
            process.append(milliseconds(hook_command(sys.executable), env=env, input=given))
        async with Client(server) as client:
            for run in range(RUNS, 2 * RUNS):
                given = event | {"tool_input": "{}", "error": "", "tool_response": output(size, run)}
                start = time.perf_counter()
                assert not (await client.call_tool("hook", {"hook": "claude-code/after-tool", "event": given})).is_error
                call.append((time.perf_counter() - start) * 1000)
        bare, process, call = map(statistics.median, (bare, process, call))
        print(f"{size} B: python {bare:.0f} ms, hook {process:.0f} ms ({process / bare:.1f}x), call {call:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
