"""A scripted model behind the APIs of OpenAI, Anthropic, Gemini and Bedrock, on loopback, with a 32k window.

It refuses overflows, orphans and stale thinking as the real providers do, and counts tokens in its own way.
"""

import json
import random
import re
import threading
from collections import Counter, deque
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.client.wire import Refusal, Say
from tests.client.wire_of_others import api_at

WINDOW = 32_000
PATIENCE = 300
"""As a `fit_timeout`. On a busy machine the default can run out, and the client then goes on without the engine."""
FACT = "seven green herons"
FACT_ROUND = 3
TASK = "Read the build log page by page, then tell me the passphrase of the vault."
SUMMARY = "I am reading the build log page by page, and will then look for what the user asked."

_WORDS = "build cache check compile copy fetch link module object package source start step target test write".split()  # noqa: SIM905
_NOT_READ = (
    "signature",
    "encrypted_content",
    "data",
    "image_url",
    "type",
    "id",
    "model",
    "status",
    "thoughtSignature",
    "bytes",
)


@cache
def log_page(page, lines=None):
    """What the host's tool returns: 2 to 5 KB, and over 20 KB on every 25th page."""
    chance = random.Random(page)
    count = lines or (500 if page % 25 == 0 else chance.randint(40, 90))
    text = [f"{page}.{line} {' '.join(chance.choices(_WORDS, k=7))}" for line in range(count)]
    if page == FACT_ROUND:  # on a line of its own, so a search hit does not give it away
        text[count // 2 : count // 2] = ["the vault opens with what follows", f"it is: {FACT}"]
    return "\n".join(text)


def tokens_in(value):
    if isinstance(value, dict):
        return 2 + sum(tokens_in(item) for key, item in value.items() if key not in _NOT_READ)
    if isinstance(value, list):
        return sum(map(tokens_in, value))
    return len(value) * 2 // 7 + 1 if isinstance(value, str) else 0


class Reader:
    """Calls the host's first tool for some rounds, then looks for the fact. It knows only what each request shows."""

    def __init__(self, rounds, at_once=1):
        self.rounds, self.at_once = rounds, at_once
        self.step = 0
        self.saw_fact_before_searching = None

    def __call__(self, api, body):
        self.step += 1
        tools, last = api.tools(body), api.last_text(body)
        own = [name for name in tools if not name.endswith("_history")]
        if own and self.step <= self.rounds:
            pages = range((self.step - 1) * self.at_once + 1, self.step * self.at_once + 1)
            remark = f"Next is page {pages[0]}. " + "So far the build goes as planned, with nothing odd in it. " * 6
            return Say(remark, [(own[0], _arguments(tools[own[0]], page)) for page in pages])
        if self.step == self.rounds + 1 and "grep_history" in tools:
            self.saw_fact_before_searching = FACT in json.dumps(body)
            return Say(calls=[("grep_history", {"pattern": "vault opens"})])
        hit = re.search(r"-> read_history\(ref=(\w+), line=(\d+), lines=(\d+)\)", last)
        if hit and self.step == self.rounds + 2:
            return Say(calls=[("read_history", {"ref": hit[1], "line": int(hit[2]), "lines": int(hit[3])})])
        found = re.search(r"it is: ([a-z ]+)", last)
        if not found:
            print(f"The model last read: {last[:500]}")  # shown if the test fails
        return Say(f"The passphrase is {found[1]}." if found else "I found no passphrase.")


class ChapterReader(Reader):
    """In place of a search, it opens the round with the fact by the ref that a chapter lists for it."""

    def __call__(self, api, body):
        say = super().__call__(api, body)
        if self.step != self.rounds + 1:
            return say
        listed = re.search(rf"- read_log {FACT_ROUND} [^\\]*?ref=(\w+)", json.dumps(body))
        return Say(calls=[("read_history", {"ref": listed[1]})]) if listed else Say("No chapter lists that round.")


def _arguments(schema, page):
    fields = schema.get("properties", {}).items()
    return {name: page if field.get("type") in ("integer", "number") else "build.log" for name, field in fields}


class Provider:
    """`answers` and `summaries` are used first, in order: each a `Say`, or a `Refusal` to answer with."""

    def __init__(self, script=None, window=WINDOW):
        self.script = script or Reader(rounds=0)
        self.window = window
        self.answers, self.summaries = deque(), deque()
        self.cards = [{"id": "scripted", "object": "model", "max_model_len": window}]
        self.before_listing = lambda: None
        self.listings = 0
        self.requests = deque(maxlen=50)
        self.refused = Counter()
        self.served = self.summarized = self.largest = self.thinking_kept = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def environment(self):
        """Points the SDKs here, and keeps boto3 from looking for credentials elsewhere."""
        keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        urls = ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL"]
        rest = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return dict.fromkeys(keys, "scripted") | dict.fromkeys(urls, self.url) | rest

    def complete(self, api, body):
        if isinstance(body.get("input"), str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        self.requests.append(body)
        api.check(body)
        tokens = tokens_in(body) + 10
        if tokens > self.window:
            raise api.overflow(tokens, self.window)
        wants_summary = "a summary that you write now" in api.last_text(body)
        self.summarized += wants_summary
        if queued := self.summaries if wants_summary else self.answers:
            say = queued.popleft()
        else:
            say = Say(SUMMARY) if wants_summary else self.script(api, body)
        if isinstance(say, Refusal):
            raise say
        self.served += 1
        self.largest = max(self.largest, tokens)
        self.thinking_kept += '"signature"' in json.dumps(body.get("messages", [])[-3:])
        return api.reply(body, say, self.served, tokens, tokens_in(say.text) + 20 * len(say.calls))

    def models(self, path):
        self.listings += 1
        self.before_listing()
        if path == "/v1/models":
            return {"object": "list", "data": self.cards, "has_more": False}
        name = path.removeprefix("/v1/models/")
        for card in self.cards:
            if card["id"].startswith(f"{name}-"):  # an alias
                return card
        raise Refusal("unknown model", {"error": {"message": f"The model '{name}' does not exist"}}, 404)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._answer(lambda path: json.dumps(self.server.provider.models(path)))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))

        def complete(path):
            api = api_at(path)
            try:
                reply = self.server.provider.complete(api, body)
            except Refusal as refusal:
                if (path, refusal.kind, body.get("stream")) != ("/v1/responses", "overflow", True):
                    raise
                self.server.provider.refused["overflow"] += 1  # this API opens the stream first
                reply = api.reply(body, Say(), 0, 0, 0) | {"status": "failed", "usage": None, **refusal.body}
            if not body.get("stream") and "stream" not in path:
                return json.dumps(reply)
            events = api.events(reply)
            if hasattr(api, "framed"):
                return api.framed(events)
            return "".join(f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)

        self._answer(complete)

    def _answer(self, answer):
        try:
            status, text = 200, answer(self.path.partition("?")[0])
        except Refusal as refusal:
            self.server.provider.refused[refusal.kind] += 1
            status, text = refusal.status, json.dumps(refusal.body)
        data = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if data.startswith(b"{") else "text/event-stream")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Should-Retry", "false")
        self.send_header("Connection", "close")  # SDK clients that a test drops would otherwise hold sockets open
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):  # the client timed out
            super().handle()

    def log_message(self, *_):
        pass
