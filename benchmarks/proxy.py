"""What the proxy adds to a request, beside Headroom's: `python -m benchmarks.proxy [--headroom PROGRAM]`.

It needs Linux, `unshare` and `ip`, since both proxies run where only loopback exists, in a throwaway home.
"""

import argparse
import base64
import json
import os
import queue
import random
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

import psutil

from benchmarks.peers import keep_offline
from benchmarks.table import show
from mcp_context.conversation import tokens

MEASURED_TOKENS = range(80_000, 120_000)
RESULT_CHARS, TOOLS, PAUSE_SECONDS = 4000, 20, 0.05
LARGE_BYTES, LARGE_REQUESTS = 40 * 10**6, 12
PATHS = {"Anthropic": "/v1/messages", "Chat Completions": "/v1/chat/completions"}
EVENT = b'event: ping\ndata: {"type": "ping"}\n\n'


class Upstream(BaseHTTPRequestHandler):
    """Notes when a request has arrived, when each event leaves, and when the other side hangs up."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    times = queue.Queue()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.times.put(time.perf_counter())
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        if b"until I hang up" not in body[-2000:]:
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(EVENT), EVENT))
            return
        for _ in range(50):
            time.sleep(0.01)
            self.times.put(time.perf_counter())
            self.wfile.write(b"%x\r\n%s\r\n" % (len(EVENT), EVENT))
        with suppress(ConnectionError):
            self.rfile.read(1)
        self.times.put(time.perf_counter())

    def log_message(self, *_):
        pass


class Way:
    """To the upstream: directly, or through a proxy's process."""

    def __init__(self, name, url, process=None):
        self.name, self.base, self.process = name, urlsplit(url), process and psutil.Process(process.pid)
        self.connection = HTTPConnection(self.base.netloc, timeout=300)

    def send(self, path, body):
        """Milliseconds until the upstream had all of it, and the reply."""
        headers = {"content-type": "application/json", "x-api-key": "made-up", "anthropic-version": "2023-06-01"}
        start = time.perf_counter()
        self.connection.request("POST", self.base.path + path, body, headers | {"authorization": "Bearer made-up"})
        reply = self.connection.getresponse()
        assert reply.status == 200, (self.name, reply.read())
        return 1000 * (Upstream.times.get(timeout=60) - start), reply

    def timed(self, path, body):
        self.connection.close()  # a proxy may have closed an idle one
        self.connection.connect()
        took, reply = self.send(path, body)
        reply.read()
        time.sleep(PAUSE_SECONDS)  # for what a proxy does after a reply, while a real host would run a tool
        return took

    def cpu(self):
        return 1000 * sum(self.process.cpu_times()[:2]) if self.process else 0


def results():
    """Python's own source, as the output of commands."""
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        text = file.read_text(encoding="utf-8")
        yield from (text[start : start + RESULT_CHARS] for start in range(0, len(text) - RESULT_CHARS, RESULT_CHARS))


def one_round(api, number, text):
    id, arguments = f"call_{number}", {"command": f"show part {number}"}
    if api == "Anthropic":
        call = {"type": "tool_use", "id": id, "name": "Bash", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": text}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    call = {"id": id, "type": "function", "function": {"name": "Bash", "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": text}]


def body_of(api, messages):
    names = ["Bash", "read_history", *(f"tool_{number}" for number in range(TOOLS))]
    tools = [{"name": name, "description": "It does one thing well. " * 70} for name in names]
    if api == "Anthropic":
        fields = {"model": "claude-opus-4-6", "tools": [each | {"input_schema": {"type": "object"}} for each in tools]}
    else:
        fields = {"model": "gpt-5.5", "tools": [{"type": "function", "function": each} for each in tools]}
    return json.dumps(fields | {"stream": True, "max_tokens": 4000, "messages": messages}).encode()


def growing_conversation(api, ways):
    """Each request goes every way in turn, so that a busy machine slows them alike."""
    messages, size = [{"role": "user", "content": f"Read the source, in {api}."}], 0
    times, cpu, first = {way: [] for way in ways}, dict.fromkeys(ways, 0.0), {}
    for number, text in enumerate(results()):
        messages += one_round(api, number, text)
        size, body = size + tokens.count(text), body_of(api, messages)
        if size >= MEASURED_TOKENS.stop:
            break
        for way in random.Random(number).sample(ways, len(ways)):
            before, took = way.cpu(), way.timed(PATHS[api], body)
            first.setdefault(way, took)
            if size in MEASURED_TOKENS:
                times[way].append(took)
                cpu[way] += way.cpu() - before
    direct = median(times[ways[0]])
    for way in ways[1:]:
        added, ours = ([took - direct for took in times[each]] for each in (way, ways[1]))
        figures = [median(added), quantiles(added, n=10)[-1], cpu[way] / len(added), first[way] - first[ways[0]]]
        yield [api, way.name, *figures, median(added) / median(ours)]


def stream(way):
    way.connection.close()
    _, reply = way.send(
        PATHS["Anthropic"], body_of("Anthropic", [{"role": "user", "content": "Go on until I hang up."}])
    )
    delays = []
    for _ in range(50):
        assert reply.read(len(EVENT)) == EVENT
        delays.append(1000 * (time.perf_counter() - Upstream.times.get()))
    start = time.perf_counter()
    way.connection.sock.shutdown(socket.SHUT_RDWR)
    reply.close()
    try:
        cancelled = 1000 * (Upstream.times.get(timeout=10) - start)
    except queue.Empty:
        cancelled = "not in 10 s"
    return [way.name, median(delays), max(delays), cancelled]


def large_requests(way, kind):
    """A history of 40 MB that the proxy has not seen, and then more rounds."""
    messages, texts = [{"role": "user", "content": f"Look at these {kind}."}], list(results())
    for number in range(LARGE_BYTES // 200_000 if kind == "images" else LARGE_BYTES // (4 * RESULT_CHARS)):
        image = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(os.urandom(150_000)).decode()}
        text = f"{number}\n{texts[number % len(texts)] * 4}"
        messages += one_round("Anthropic", number, [{"type": "image", "source": image}] if kind == "images" else text)
    idle, times, resident = way.process.memory_info().rss / 10**6, [], []
    for number in range(LARGE_REQUESTS):
        messages += one_round("Anthropic", f"more_{number}", texts[number])
        times.append(way.timed(PATHS["Anthropic"], body_of("Anthropic", messages)))
        resident.append(way.process.memory_info().rss / 10**6)
    status = Path(f"/proc/{way.process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1000
    return [kind, times[0], median(times[1:]), idle, resident[LARGE_REQUESTS // 2 - 1], resident[-1], peak]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def our_proxy(upstream, store):
    command = [sys.executable, "-m", "mcp_context", "proxy", "--upstream", upstream, "--store", store]
    with running(*command, stdout=subprocess.PIPE) as process:
        way = Way("mcp-context", process.stdout.readline().strip(), process)
        with closing(way.connection):
            yield way


@contextmanager
def headrooms_proxy(program, upstream):
    """With its defaults, but for telemetry, polling and the limit on the rate."""
    quiet = ["--no-telemetry", "--no-subscription-tracking", "--no-rate-limit"]
    upstreams = ["--anthropic-api-url", upstream, "--openai-api-url", upstream]
    with running(program, "proxy", "--port", "8787", *quiet, *upstreams, stdout=subprocess.DEVNULL) as process:
        way = Way("Headroom", "http://127.0.0.1:8787", process)
        while not way.connection.sock:
            assert process.poll() is None, (
                "Headroom's proxy did not start. It needs `pip install 'headroom-ai[proxy]'`."
            )
            time.sleep(0.5)
            with suppress(ConnectionRefusedError):
                way.connection.connect()
        with closing(way.connection):
            yield way


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headroom", default=shutil.which("headroom"), help="Its program. By default, on the PATH.")
    headroom = parser.parse_args().headroom
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        isolated = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
        again = [sys.executable, "-m", "benchmarks.proxy", *sys.argv[1:]]
        os.execvp("unshare", [*isolated, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again])
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ["PATH"] = path
        keep_offline(home)
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Upstream))
        server.handle_error = lambda *_: None  # a proxy that is killed resets its connections
        threading.Thread(target=server.serve_forever, daemon=True).start()
        upstream = f"http://127.0.0.1:{server.server_port}"
        ways = [Way("None", upstream), stack.enter_context(our_proxy(upstream, home / "history.db"))]
        ways += [stack.enter_context(headrooms_proxy(headroom, upstream))] if headroom else []

        header = ["API", "Proxy", "Median", "90th percentile", "CPU", "First request", "Median, times ours"]
        rows = (row for api in PATHS for row in growing_conversation(api, ways))
        show("Milliseconds added before forwarding, at 80k to 120k tokens", header, rows)
        header = ["Proxy", "Median delay of a chunk", "Longest", "From hang-up to cancelled"]
        show("Streaming, in milliseconds", header, map(stream, ways))
        rows = []
        for kind in ("images", "text"):
            with our_proxy(upstream, home / f"{kind}.db") as way:
                rows.append(large_requests(way, kind))
        header = ["History", "First request, ms", "Later ones, ms", "Idle, MB", "After 6", "After 12", "Peak"]
        show("Requests of 40 MB, and the proxy's resident memory", header, rows)


if __name__ == "__main__":
    main()
