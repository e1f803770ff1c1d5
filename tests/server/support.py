"""Real server processes, clients for them, and a conversation to send."""

import base64
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

SERVE = [sys.executable, "-m", "mcp_context", "serve"]
TOKENS = {"red": "red-token-1", "blue": "blue-token=="}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x06\0\0\0" + b"\xfb\xff" * 30).decode()


def output(number, lines=80):
    return "".join(f"round {number} line {line}: all is well here\n" for line in range(1, lines + 1))


def conversation(rounds=10, lines=80):
    messages = [{"role": "user", "content": "Look around."}]
    for number in range(rounds):
        function = {"name": "bash", "arguments": json.dumps({"command": f"step {number}"})}
        calls = [{"id": f"c{number}", "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": output(number, lines)})
    return messages


async def call(client, tool, /, **arguments):
    """A host tool's structured content, or a model tool's text."""
    reply = await client.call_tool(tool, arguments)
    assert not reply.is_error, reply.content[0].text
    return reply.structured_content or reply.content[0].text


async def error_of(client, tool, /, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert reply.is_error
    return reply.content[0].text


async def resource(client, uri):
    return (await client.read_resource(uri)).contents[0].text


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MCP_CONTEXT_")}
    return inherited | {f"MCP_CONTEXT_{name.upper()}": str(value) for name, value in settings.items()}


def stdio(store, *options, **settings):
    arguments = [*SERVE[1:], "--store", str(store), *options]
    return StdioServerParameters(command=SERVE[0], args=arguments, env=environment(**settings))


@contextmanager
def process(*options, **settings):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*SERVE, *map(str, options)], env=environment(**settings), **pipes) as running:
        try:
            yield running
        finally:
            running.kill()


class Web(NamedTuple):
    process: subprocess.Popen
    url: str
    banner: str

    @asynccontextmanager
    async def client(self, token=TOKENS["red"], mode="auto"):
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http:
            if self.url.endswith("/sse"):
                transport = sse_client(self.url, headers=headers, max_sse_event_size=None)
            else:
                transport = streamable_http_client(self.url, http_client=http)
            async with Client(transport, mode=mode) as client:
                yield client

    def http(self, token=TOKENS["red"]):
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        base = self.url.rpartition("/")[0]
        return httpx2.Client(base_url=base, headers=headers, timeout=60, trust_env=False, verify=False)


@contextmanager
def web(transport, store, *options, **settings):
    with process("--transport", transport, "--store", store, "--port", 0, *options, **settings) as running:
        banner = ""
        while not (found := re.search(r"Serving on (\S+)", banner)):
            line = running.stderr.readline().decode()
            assert line, banner
            banner += line
        yield Web(running, found[1].replace("0.0.0.0", "127.0.0.1"), banner)


def request(tool, id=1, **arguments):
    """A call as bytes, with its id last as the TypeScript SDK has it."""
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"method": "tools/call", "params": params, "jsonrpc": "2.0", "id": id}).encode()


class Raw:
    """Sends any bytes, after the handshake, and gives back the JSON-RPC replies."""

    def __init__(self, send, receive, revision="2025-11-25"):
        self.send, self.receive = send, receive
        params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.ask(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}).encode())
        self.send(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    def ask(self, data):
        self.send(data)
        return self.receive()


def raw_stdio(running, revision="2025-11-25"):
    def send(data):
        running.stdin.write(data + b"\n")
        running.stdin.flush()

    return Raw(send, lambda: json.loads(running.stdout.readline()), revision)


@contextmanager
def raw_web(server):
    with server.http() as http:
        if server.url.endswith("/mcp"):
            responses = []
            http.headers["MCP-Protocol-Version"] = "2025-11-25"
            yield Raw(lambda data: responses.append(http.post("/mcp", content=data)), lambda: responses.pop().json())
            return
        with http.stream("GET", "/sse") as stream:
            events = (line.removeprefix("data: ") for line in stream.iter_lines() if line.startswith("data: "))
            path = next(events)
            raw = Raw(lambda data: http.post(path, content=data), lambda: json.loads(next(events)))
            raw.path = path
            yield raw
