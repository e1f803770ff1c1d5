import json
import re

import pytest
from mcp import MCPError, types

from mcp_context.config.settings import Settings
from mcp_context.errors import InputError
from mcp_context.server import access
from tests.server.support import TOKENS, call, conversation, error_of, raw_web, request, resource, web

pytestmark = pytest.mark.anyio

PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


@pytest.mark.parametrize("token", [None, "wrong", "red-token-", "red"])
def test_a_request_without_a_known_token_is_refused(service, token):
    with service.http(token) as http:
        for response in (http.get(service.url), http.post(service.url, content=PING), http.post("/messages")):
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_health_needs_no_token(service):
    with service.http(None) as http:
        assert http.get("/health").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "localhost:1234", 200),
        ("Host", "[::1]:1234", 200),
        ("Host", "Context.Example", 200),
        ("Host", "other.example", 421),
        ("Host", "localhost.other.example", 421),
        ("Host", "[", 421),
        ("Origin", "http://localhost:6274", 200),
        ("Origin", "https://app.example", 200),
        ("Origin", "http://app.example", 403),
        ("Origin", "http://localhost.other.example", 403),
        ("Origin", "null", 403),
    ],
)
def test_only_known_hosts_and_origins_are_served(service, header, value, status):
    method, body = ("GET", None) if service.url.endswith("/sse") else ("POST", PING)
    with service.http() as http, http.stream(method, service.url, content=body, headers={header: value}) as response:
        assert response.status_code == status


def test_a_server_on_every_address_makes_a_token_and_still_checks_host_and_origin():
    with web("http", ":memory:", "--host", "0.0.0.0") as server:
        token = re.search(r"token is: (\S{40,})", server.banner)[1]
        with server.http(token) as http:
            variants = [{}, {"Host": "other.example"}, {"Origin": "http://other.example"}, {"Authorization": "x"}]
            statuses = [http.post("/mcp", content=PING, headers=headers).status_code for headers in variants]
    assert statuses == [200, 421, 403, 401]


@pytest.mark.parametrize(
    ("settings", "address", "cause"),
    [
        ({"no_auth": True}, "0.0.0.0", "loopback only"),
        ({"no_auth": True}, "::", "loopback only"),
        ({"no_auth": True, "tokens": "a=secret"}, "127.0.0.1", "namespaces"),
        ({"tokens": "secret"}, "127.0.0.1", "namespace=token"),
        ({"tokens": "secret=="}, "127.0.0.1", "namespace=token"),
        ({"tokens": "a=secret,b=secret"}, "127.0.0.1", "same bearer token"),
        ({"token": " "}, "127.0.0.1", "printable"),
    ],
)
def test_unsafe_token_settings_are_refused_without_quoting_a_token(settings, address, cause):
    with pytest.raises(InputError, match=cause) as raised:
        access.tokens(Settings(**settings), address)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("token", [TOKENS["blue"], "red-token-2"])
def test_an_sse_session_cannot_be_used_with_another_token(services, token):
    with raw_web(services["sse"]) as raw, services["sse"].http(token) as other:
        assert other.post(raw.path, content=PING).status_code == 404
        assert raw.ask(PING)["result"] == {}


def test_a_trailing_slash_is_ignored_and_a_wrong_method_or_path_is_refused(service):
    with service.http(TOKENS["blue"]) as http:
        assert http.get("/health/").status_code == 200
        assert [http.put(f"{service.url}/").status_code, http.head("/health").status_code] == [405, 200]
        assert "This server speaks" in http.get("/").text


def test_only_a_get_opens_an_sse_session(services):
    with services["sse"].http(TOKENS["blue"]) as http:
        assert http.head("/sse").status_code == 405


async def test_a_shared_server_wants_the_conversation_named(service):
    async with service.client() as client:
        assert "conversation" in await error_of(client, "fold_history", messages=conversation(1))
        assert "conversation" in await error_of(client, "truncate_output", text="a")


async def test_without_search_all_a_shared_server_lists_and_searches_nothing_unnamed(services):
    async with services["sse"].client() as client:
        await call(client, "fold_history", messages=conversation(1), conversation="private")
        assert json.loads(await resource(client, "history://conversations")) == []
        assert "conversation" in await error_of(client, "grep_history", pattern="round")


async def test_a_namespace_looks_the_same_from_another_before_and_after_it_holds_something(service):
    name = f"plans{service.url[-3:]}"

    async def seen_by_blue(ref):
        async with service.client(TOKENS["blue"]) as blue:
            calls = [
                ("read_history", {"ref": ref}),
                ("grep_history", {"pattern": "round"}),
                ("grep_history", {"pattern": "round", "ref": ref}),
                ("grep_history", {"pattern": "round", "conversation": name}),
                ("delete_conversation", {"conversation": name}),
            ]
            seen = [await blue.call_tool(tool, arguments) for tool, arguments in calls]
            for uri in (f"history://results/{ref}", f"history://conversations/{name}"):
                with pytest.raises(MCPError) as raised:
                    await blue.read_resource(uri)
                seen.append(raised.value.message)
            template = types.ResourceTemplateReference(uri="history://conversations/{conversation}")
            seen.append(await blue.complete(template, {"name": "conversation", "value": ""}))
            seen += [await blue.list_resources(), await resource(blue, "history://conversations")]
            return repr(seen).replace(ref, "REF")

    before = await seen_by_blue("nonesuch")
    async with service.client() as red, service.client("red-token-2") as also_red:
        ref = (await call(red, "fold_history", messages=conversation(), conversation=name, timing="now"))["refs"][0]
        assert await seen_by_blue(ref) == before
        assert "round 0" in await call(also_red, "read_history", ref=ref)
        await call(red, "delete_conversation", conversation=name)
    assert await seen_by_blue(ref) == before


def test_each_transport_says_where_it_is_to_a_client_of_the_other(services):
    with services["http"].http() as http, services["sse"].http() as sse:
        assert "/mcp" in http.get("/sse").text
        assert "/sse" in sse.post("/mcp", content=request("grep_history")).text
