import json
import logging
import signal
import socket
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from mcp_context import cli
from mcp_context.config.settings import Settings
from mcp_context.errors import InputError, StoreError
from mcp_context.server import logs, run
from mcp_context.server.web import listen
from tests.server.support import TOKENS, conversation, process, raw_stdio, raw_web, request, web

FOLD = request("fold_history", messages=conversation(), conversation="c", timing="now")
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")


@contextmanager
def write_lock(store):
    """Keeps the server's next write in progress."""
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("stop", ["end of input", pytest.param("signal", marks=posix)])
def test_stdio_answers_the_call_in_progress_before_it_stops(tmp_path, stop):
    store = tmp_path / "history.db"
    with process("--store", store) as running:
        raw = raw_stdio(running)
        with write_lock(store):
            raw.send(FOLD)
            raw.send(FOLD.replace(b'"id": 1}', b'"id": 2}'))
            raw.send(b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}\n')
            assert raw.ask(b'{"jsonrpc": "2.0", "id": 3, "method": "ping"}')["id"] == 3
            running.stdin.close() if stop == "end of input" else running.send_signal(signal.SIGTERM)
        [reply] = map(json.loads, running.stdout)
        assert reply["id"] == 1 and reply["result"]["structuredContent"]["messages"] != conversation()
        assert (running.wait(20), running.stderr.read()) == (0, b"")
    assert [path.name for path in tmp_path.iterdir()] == ["history.db"]


@posix
@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_web_server_answers_the_call_in_progress_and_logs_nothing_it_was_sent(tmp_path, transport):
    store, token = tmp_path / "history.db", TOKENS["red"]
    with web(transport, store, token=token) as server, raw_web(server) as raw, ThreadPoolExecutor() as threads:
        raw.ask(b'{"jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": {"name": ["hunter2"]}}')
        raw.ask(b'{"jsonrpc": "2.0", "id": 6, "hunter2')
        raw.send(b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"reason": ["hunter2"]}}')
        with server.http("hunter2") as stranger:
            assert stranger.get("/mcp?token=hunter2").status_code == 401

        with write_lock(store):
            reply = threads.submit(raw.ask, FOLD)
            time.sleep(0.5)  # nothing tells a client that its request has arrived
            server.process.send_signal(signal.SIGTERM)
            with suppress(ConnectionError):
                while True:
                    socket.create_connection(("127.0.0.1", urlsplit(server.url).port)).close()
                    time.sleep(0.05)
        assert len(reply.result()["result"]["structuredContent"]["refs"]) == 3
        assert server.process.wait(20) == 0
        log = server.banner + (server.process.stderr.read() + server.process.stdout.read()).decode()
    assert "hunter2" not in log and token not in log and "all is well" not in log


def test_the_log_has_an_errors_place_and_type_but_not_its_text(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.log_to_stderr()
    secret = "hunter2"
    try:
        raise ExceptionGroup(secret, [KeyError(secret)])
    except ExceptionGroup:
        logging.getLogger("mcp.server").exception("could not parse %r", secret)
    log = capsys.readouterr().err
    assert "KeyError" in log and "test_lifecycle.py" in log and secret not in log


def test_health_fails_while_the_store_does(tmp_path):
    store = tmp_path / "history.db"
    with web("http", store, "--no-auth") as server, server.http(None) as http, closing(sqlite3.connect(store)) as db:
        assert http.post("/mcp", content=FOLD).json()["result"]["isError"] is False
        db.execute("ALTER TABLE conversations RENAME TO away")
        assert http.get("/health").status_code == 503
        db.execute("ALTER TABLE away RENAME TO conversations")
        assert http.get("/health").status_code == 200


def test_a_store_that_cannot_be_opened_stops_the_start_with_one_line(tmp_path):
    store = tmp_path / "notes.txt"
    store.write_text("These are my notes. " * 50)
    with process("--store", store) as running:
        out, err = running.communicate()
    assert (running.returncode, out) == (2, b"")
    assert err.decode().count("\n") == 1 and str(store) in err.decode()
    assert store.read_text() == "These are my notes. " * 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--transport", "pigeon"], "--transport or MCP_CONTEXT_TRANSPORT"),
        (["--keep-rounds", "-1"], "--keep-rounds or MCP_CONTEXT_KEEP_ROUNDS"),
        (["--transport", "http", "--hooks"], "stdio only"),
    ],
)
def test_a_bad_option_stops_the_start_and_is_named(options, cause, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    with pytest.raises(SystemExit, match="2"):
        cli.main(["serve", "--store", ":memory:", *options])
    assert cause in capsys.readouterr().err


def test_a_port_in_use_is_named():
    with listen("127.0.0.1", 0) as taken, pytest.raises(InputError, match=f"port {taken.getsockname()[1]}"):
        listen(*taken.getsockname())


def test_settings_do_not_show_their_secrets():
    assert "hunter2" not in repr(Settings(store="postgresql://a:hunter2@b/c", token="hunter2", tokens="a=hunter2"))


def test_indexing_goes_on_in_the_background_after_a_failure(engine, monkeypatch):
    indexed = threading.Event()

    def update(store, namespace, stop):
        if namespace == "failing":
            raise StoreError("The disk is full.")
        indexed.set()

    monkeypatch.setattr(run, "INDEX_SECONDS", 0.01)
    monkeypatch.setattr(run.index, "update", update)
    with run.indexing(engine.store, ["failing", "working"]):
        assert indexed.wait(20)
