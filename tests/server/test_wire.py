"""What a client library would not send, on each transport."""

import json
import random
import sys

import pytest
from mcp import types

from mcp_context import limits
from mcp_context.engine import Engine
from mcp_context.server import wire
from tests.server.support import conversation, process, raw_stdio, raw_web, request


@pytest.fixture(scope="module")
def raw_on_stdio():
    with process("--store", ":memory:") as running:
        yield raw_stdio(running)


@pytest.fixture(params=["stdio", "http", "sse"])
def raw(request, raw_on_stdio, services):
    if request.param == "stdio":
        yield raw_on_stdio
    else:
        with raw_web(services[request.param]) as raw:
            yield raw


def echoed(raw, data):
    return raw.ask(data)["result"]["structuredContent"]["text"]


def short(text, id=1):
    return request("truncate_output", id, text=text, conversation="wire")


def test_a_lone_surrogate_becomes_a_replacement_character_and_all_else_stays(raw):
    assert echoed(raw, short("\ud83d 😀 \ude00 \\ud83d \\\ud83d \0")) == "� 😀 � \\ud83d \\� \0"


def test_a_lone_surrogate_that_the_python_api_stored_can_be_read(tmp_path):
    with Engine(tmp_path / "history.db") as engine:
        ref = engine.archive_output("half \ud83d", conversation="name \ud83d", tool="\ud83d").ref
    with process("--store", tmp_path / "history.db", "--search-all") as running:
        raw = raw_stdio(running)

        def ask(method, **params):
            return raw.ask(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())[
                "result"
            ]

        assert "half �" in ask("tools/call", name="read_history", arguments={"ref": ref})["content"][0]["text"]
        assert "half �" in ask("tools/call", name="grep_history", arguments={"pattern": "half"})["content"][0]["text"]
        assert ask("resources/read", uri=f"history://results/{ref}")["contents"][0]["text"] == "half �"
        listed = ask("resources/list")["resources"][1]
        assert listed["name"] == "name �"
        assert "half" in ask("resources/read", uri=listed["uri"])["contents"][0]["text"]


def test_a_reply_with_a_lone_surrogate_is_still_written():
    reply = types.JSONRPCResponse(jsonrpc="2.0", id=1, result={"text": "half \ud83d"})
    assert json.loads(wire.dump(reply)) == {"jsonrpc": "2.0", "id": 1, "result": {"text": "half �"}}


def test_text_that_looks_like_the_replys_own_json_stays_text(raw):
    text = '"structuredContent":{}'
    result = raw.ask(short(text))["result"]
    assert result["content"][0]["text"] == result["structuredContent"]["text"] == text


def test_a_byte_order_mark_and_bytes_that_are_not_utf8_do_not_lose_the_request(raw):
    assert echoed(raw, b"\xef\xbb\xbf" + short("caf?").replace(b"?", b"\xe9") + b"\r") == "caf�"


def test_mending_agrees_with_pythons_own_reading_of_surrogates():
    chance = random.Random(1)
    pieces = ["\\ud83d", "\\uDE00", "\\uDBFF", "\\udc00", "\\\\", "ud83d", "ude00", "\\ud7ff", "\\n", "é"]
    for _ in range(3000):
        text = '"' + "".join(chance.choices(pieces, k=6)) + '"'
        expected = json.loads(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert wire.load(text.encode()) == expected


def test_a_request_over_the_size_limit_is_refused_by_name_and_the_server_carries_on(raw):
    padding = limits.REQUEST_BYTES - len(short("a", 7))
    assert "64 MiB" in raw.ask(b" " * (padding + 1) + short("a", 7))["error"]["message"]
    assert echoed(raw, short("next")) == "next"


def test_a_request_of_exactly_the_size_limit_is_served(raw):
    assert echoed(raw, short("a").rjust(limits.REQUEST_BYTES)) == "a"


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 100_000])
def test_nesting_over_the_limit_is_refused_by_name(raw, depth):
    data = request("fold_history", 8, messages=[{"role": "user", "content": "hi", "x": "?"}], conversation="deep")
    reply = raw.ask(data.replace(b'"?"', b"[" * depth + b"]" * depth))
    reason = reply["error"]["message"] if "error" in reply else reply["result"]["content"][0]["text"]
    assert reply["id"] == 8 and f"{limits.NESTING} levels" in reason


@pytest.mark.parametrize(
    ("data", "code", "id"),
    [
        (b'{"jsonrpc": "2.0", "id": "a-1", "method": "tools/call", "params": {"na', -32700, "a-1"),
        (b'{"jsonrpc": "2.0", "id": 4, "method": "tools/call", "params": 5}', -32600, 4),
        (b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}', -32600, None),
        (b"[]", -32600, None),
        (b"hello", -32700, None),
    ],
)
def test_a_malformed_message_gets_an_error_with_its_id(raw, data, code, id):
    reply = raw.ask(data)
    assert (reply["error"]["code"], reply["id"]) == (code, id)
    assert echoed(raw, short("next")) == "next"


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory of another process")
def test_stdio_does_not_keep_an_endless_line_in_memory():
    import resource

    cap = 400 * 2**20
    with process("--store", ":memory:") as running:
        raw = raw_stdio(running)
        resource.prlimit(running.pid, resource.RLIMIT_DATA, (cap, cap))
        head, tail = short("?", "last").split(b"?")
        running.stdin.writelines([head, *[b"x" * 2**20] * 600])
        reply = raw.ask(tail)
        assert reply["id"] == "last" and "64 MiB" in reply["error"]["message"]
        assert echoed(raw, short("next")) == "next"


def test_a_client_too_old_for_structured_content_gets_the_json_as_text(services):
    messages = conversation(1)
    with services["http"].http() as http:
        data = request("fold_history", messages=messages, conversation="old")
        result = http.post("/mcp", content=data, headers={"MCP-Protocol-Version": "2025-03-26"}).json()["result"]
    assert json.loads(result["content"][0]["text"])["messages"] == messages
