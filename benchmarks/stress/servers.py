"""HTTP servers in processes of their own, and a blocking client for them."""

import http.client
import json
import multiprocessing
import os
import socket
import time
from contextlib import closing

from mcp_context.cli import main

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["benchmarks.stress.warm"])

GONE = (OSError, http.client.HTTPException)
"""What a call raises when its server dies."""
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}


class ToolError(Exception):
    pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Caller:
    def __init__(self, port):
        self.port = port

    def send(self, method, **params):
        """Returns the connection on which the answer will come."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, ensure_ascii=False)
        connection.request("POST", "/mcp", body.encode(), _HEADERS)
        return connection

    def ask(self, method, **params):
        with closing(self.send(method, **params)) as connection:
            answer = json.loads(connection.getresponse().read())
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["result"]

    def call(self, tool, /, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            raise ToolError(result["content"][0]["text"])
        return result.get("structuredContent") or result["content"][0]["text"]

    def original(self, ref):
        return self.ask("resources/read", uri=f"history://results/{ref}")["contents"][0]["text"]


class Server(Caller):
    """`mcp-context serve --transport http`, which is killed when the block ends."""

    def __init__(self, store, *options):
        super().__init__(free_port())
        arguments = ["serve", "--transport", "http", "--no-auth", "--port", str(self.port), "--store", str(store)]
        self.process = processes.Process(target=_serve, args=([*arguments, *options],), daemon=True)

    def __enter__(self):
        self.process.start()
        while True:
            try:
                self.ask("ping")
                return self
            except GONE:
                if not self.process.is_alive():
                    raise RuntimeError("The server did not start.") from None
                time.sleep(0.01)

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.join()


def _serve(arguments):
    for name in [name for name in os.environ if name.startswith("MCP_CONTEXT_")]:
        del os.environ[name]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    main(arguments)
