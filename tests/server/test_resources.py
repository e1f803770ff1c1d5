import json

import pytest
from mcp import MCPError, types

from mcp_context import prompts
from tests.server.support import call, conversation, output, resource

pytestmark = pytest.mark.anyio

CONVERSATION = types.ResourceTemplateReference(uri="history://conversations/{conversation}")


@pytest.mark.parametrize("name", ["plain", "../a/b?page=2#c", "100% 'é' \0"])
async def test_a_listed_conversation_reads_back_as_its_originals(client, name):
    messages = conversation()
    await call(client, "fold_history", messages=messages, conversation=name, timing="now")
    [row] = json.loads(await resource(client, "history://conversations"))
    assert (row["conversation"], row["rounds"]) == (name, 10)
    assert [listed.uri for listed in (await client.list_resources()).resources][1:] == [row["uri"]]
    assert [json.loads(line) for line in (await resource(client, row["uri"])).splitlines()] == messages


async def test_a_long_conversation_comes_in_pages_that_name_the_next(client):
    messages = conversation(12, lines=2000)
    await call(client, "fold_history", messages=messages, conversation="c")
    pages, uris = [], ["history://conversations/c"]
    while uris:
        page, *more = (await client.read_resource(uris[0])).contents
        pages.append(page.text)
        uris = [link.text for link in more]
    assert len(pages) > 1
    assert [json.loads(line) for line in "".join(pages).splitlines()] == messages


async def test_the_listing_is_paged(client, engine):
    for number in range(150):
        engine.archive_messages([{"role": "user", "content": "hi"}], conversation=f"c{number}")
    first = await client.list_resources()
    second = await client.list_resources(cursor=first.next_cursor)
    assert len({listed.uri for listed in first.resources + second.resources}) == 151
    assert second.next_cursor is None
    with pytest.raises(MCPError, match="cursor"):
        await client.list_resources(cursor="-1")


async def test_a_json_result_comes_back_as_json(client):
    value = {"rows": output(0).splitlines(), "next": None}
    messages = [{"role": "user", "parts": [{"text": "Go."}]}]
    for _ in range(2):
        messages.append({"role": "model", "parts": [{"functionCall": {"name": "query", "args": {}}}]})
        messages.append({"role": "user", "parts": [{"functionResponse": {"name": "query", "response": value}}]})
    [ref] = (await call(client, "fold_history", messages=messages, keep_rounds=1, timing="now"))["refs"]
    [content] = (await client.read_resource(f"history://results/{ref}")).contents
    assert (content.mime_type, json.loads(content.text)) == ("application/json", value)


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("history://results/nonsense", "Unknown ref"),
        ("history://conversations/nobody", "Unknown conversation"),
        ("history://conversations/c?page=9", "out of range"),
        ("history://conversations/c?page=0", "No such resource"),
        ("history://conversations/%ff", "UTF-8"),
        ("other://thing", "No such resource"),
    ],
)
async def test_a_resource_that_is_not_there_is_an_error_with_its_uri(client, uri, cause):
    await call(client, "fold_history", messages=conversation(1), conversation="c")
    with pytest.raises(MCPError, match=cause) as raised:
        await client.read_resource(uri)
    assert (raised.value.code, raised.value.data) == (types.INVALID_PARAMS, {"uri": uri})


async def test_completion_offers_conversations_in_reach_and_never_refs(client, engine):
    engine.store.claim(engine.namespace, "chat-of-another-process", 0)
    await call(client, "fold_history", messages=conversation(), conversation="chat", timing="now")
    names = await client.complete(CONVERSATION, {"name": "conversation", "value": "ch"})
    assert names.completion.values == ["chat"]
    result = types.ResourceTemplateReference(uri="history://results/{ref}")
    assert (await client.complete(result, {"name": "ref", "value": ""})).completion.values == []


async def test_the_notice_is_empty_when_folding_is_off(client, engine):
    [message] = (await client.get_prompt("history_notice")).messages
    assert message.content.text == prompts.history_notice()
    assert (await client.get_prompt("history_notice", {"keep_rounds": "0"})).messages == []
    engine.keep_rounds = 0
    assert (await client.get_prompt("history_notice")).messages == []


@pytest.mark.parametrize(
    ("name", "arguments"), [("notice", {}), ("history_notice", {"keep_rounds": "-1"}), ("history_notice", {"k": "1"})]
)
async def test_a_bad_prompt_request_is_refused(client, name, arguments):
    with pytest.raises(MCPError, match="only"):
        await client.get_prompt(name, arguments)
