"""A proxy on a real socket, upstreams of our own, and an agent that speaks each API through them."""

import itertools
import json
import re
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2

from mcp_context import Engine
from mcp_context.hosts.launching import always_to
from mcp_context.proxy.access import Door
from mcp_context.proxy.report import Report
from mcp_context.proxy.serving import serving
from mcp_context.proxy.shaping import Rules
from tests.real_hosts.model import Say
from tests.real_hosts.provider import Provider

KEY = "made-up-key-5f1c9e"
TOOLS = ("shell", "mcp__history__grep_history", "mcp__history__read_history")
CLAUDE_CODE = {"x-claude-code-session-id": "session"}
CODEX = {"thread-id": "thread", "originator": "codex_exec"}
_calls = itertools.count()


def new_client():
    return httpx2.Client(trust_env=False, verify=False, timeout=20)  # it only ever speaks plain HTTP to loopback


@contextmanager
def proxy_to(upstream, store, **rules):
    with ExitStack() as stack:
        door, report, rules = Door(0), Report(), Rules(deadline=20, **rules)  # a busy machine is no slow store
        stack.enter_context(door.listener)
        engine = stack.enter_context(Engine(store))
        stack.enter_context(serving(door, always_to(upstream), engine, rules, report))
        client = stack.enter_context(new_client())
        yield SimpleNamespace(url=door.url, door=door, engine=engine, report=report, rules=rules, client=client)


class Thinker(Provider):
    """Every answer has signed thinking. What it says does not matter, since the agent makes up its own calls."""

    def answer(self, request):
        return Say("Go on.", thinking=True)


class Plain(ThreadingHTTPServer):
    """An upstream that keeps what it gets, and answers with `reply(handler)`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), PlainHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.seen = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}", []
        self.reply = lambda handler: handler.answer(200, b"{}")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class PlainHandler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.seen.append(self)
        self.server.reply(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any

    def answer(self, status, body=None, **headers):
        """Without a body, the caller goes on to write a stream."""
        self.send_response(status)
        length = {} if body is None else {"content_length": len(body)}
        for name, value in (length | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def output(number, lines=120):
    """All of one density, so that the provider's count keeps one ratio to ours."""
    return "\n".join(f"step {number:02} line {line} of the report is in order" for line in range(lines))


def refs_in(value):
    return re.findall(r"\bref=(r\d+)", json.dumps(value))


class Agent:
    """Holds the whole history and resends it, as the hosts do."""

    def __init__(self, api, proxy, headers=None, tools=TOOLS, **fields):
        self.api, self.proxy, self.tools, self.fields = api, proxy, tools, fields
        self.headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"} | (headers or {})
        self.history, self.signature = [api.user(f"Task {next(_calls)}.")], None

    def body(self, history=None):
        return self.api.body(history or self.history, self.tools) | self.fields

    def post(self, body=None, path=None, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body or self.body(), indent=1).encode()
        url = self.proxy.url + (path or self.api.path)
        return self.proxy.client.post(url, content=content, headers=self.headers | (headers or {}))

    def ask(self):
        reply = self.post()
        assert reply.status_code == 200 and "response.failed" not in reply.text, reply.text
        self.signature = next(iter(re.findall(r'"signature": "([^"]+)"', reply.text)), None)
        return reply

    def add(self, text):
        self.history += self.api.round(f"call_{next(_calls)}", text, self.signature)
        self.signature = None

    def work(self, rounds):
        """Ends with a request whose answer is not in the history yet."""
        for _ in range(rounds):
            if len(self.history) == 1:
                self.ask()
            self.add(output(len(self.history) // 2))
            self.ask()
        return self

    def catch_up(self, rounds):
        """A history from before the proxy, which folds at first sight since no cache is warm."""
        for number in range(rounds):
            self.add(output(number))
        return self

    def copy(self, **headers):
        other = Agent(self.api, self.proxy, self.headers | headers, self.tools, **self.fields)
        other.history, other.signature = list(self.history), self.signature
        return other


class Anthropic:
    path, key = "/v1/messages?beta=true", "messages"

    def body(self, history, tools):
        *earlier, last = history
        marked = last | {
            "content": [*last["content"][:-1], last["content"][-1] | {"cache_control": {"type": "ephemeral"}}]
        }
        declared = [{"name": name, "input_schema": {}} for name in tools]
        return {"model": "claude-opus-5-6", "system": "Work.", "tools": declared, "messages": [*earlier, marked]}

    def user(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def round(self, id, text, signature):
        thinking = [{"type": "thinking", "thinking": "", "signature": signature}] if signature else []
        call = {"type": "tool_use", "id": id, "name": "shell", "input": {"command": f"make {id}"}}
        result = {"type": "tool_result", "tool_use_id": id, "content": text}
        return [{"role": "assistant", "content": [*thinking, call]}, {"role": "user", "content": [result]}]


class Chat:
    path, key = "/v1/chat/completions", "messages"

    def body(self, history, tools):
        declared = [{"type": "function", "function": {"name": name}} for name in tools]
        return {"model": "gpt-5.5", "tools": declared, "messages": history}

    def user(self, text):
        return {"role": "user", "content": text}

    def round(self, id, text, _):
        call = {"id": id, "type": "function", "function": {"name": "shell", "arguments": f'{{"command": "make {id}"}}'}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": text}]


class Responses(Chat):
    path, key = "/v1/responses", "input"

    def body(self, history, tools):
        declared = [{"type": "function", "name": name} for name in tools]
        return {"model": "gpt-5.5", "stream": True, "tools": declared, "input": history}

    def round(self, id, text, _):
        call = {"type": "function_call", "call_id": id, "name": "shell", "arguments": f'{{"command": "make {id}"}}'}
        return [call, {"type": "function_call_output", "call_id": id, "output": text}]


class Gemini:
    path, key = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "contents"

    def body(self, history, tools):
        declared = [{"functionDeclarations": [{"name": name} for name in tools]}] if tools else []
        return {"tools": declared, "contents": history}

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def round(self, id, text, _):
        call = {"functionCall": {"id": id, "name": "shell", "args": {"command": f"make {id}"}}}
        result = {"functionResponse": {"id": id, "name": "shell", "response": {"output": text}}}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]


APIS = ANTHROPIC, CHAT, RESPONSES, GEMINI = Anthropic(), Chat(), Responses(), Gemini()
