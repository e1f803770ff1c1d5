"""What the client offers reaches each framework, streamed or not."""

import socket
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from mcp_context import Client, Engine
from mcp_context.adapters.langchain import ContextMiddleware, conversation_of
from tests.client.loops import FRAMEWORKS, GPT, log_reader
from tests.client.provider import FACT, TASK, Reader, log_page
from tests.client.wire import Say

every_framework = pytest.mark.parametrize("agent", FRAMEWORKS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def engine():
    with Engine(":memory:") as own:
        yield own


def holds_whole(request, page):
    return repr(log_page(page))[1:-1] in str(request)


@every_framework
@streamed_or_not
def test_on_fit_gets_each_requests_row_and_the_owner_is_stored(agent, stream, provider, engine):
    provider.script, replies = Reader(rounds=6), []

    said = agent(Client(engine), stream=stream, context_window=6000, on_fit=replies.append, owner="ann")

    assert said.endswith(f"{FACT}.")
    assert len(replies) == provider.served
    assert replies[5].ledger["tokens_after"] < replies[5].ledger["tokens_before"]
    assert [each.name for each in engine.conversations(owner="ann")] == [replies[0].conversation]


@every_framework
@streamed_or_not
def test_in_shadow_a_request_has_every_result_and_no_tool_of_ours(agent, stream, provider, engine):
    provider.script, replies = Reader(rounds=6), []

    agent(Client(engine, shadow=True), stream=stream, context_window=6000, compaction=True, on_fit=replies.append)

    assert all(holds_whole(provider.requests[-1], page) for page in range(1, 7))
    assert "_history" not in str(provider.requests[-1]["tools"])
    assert (provider.summarized, provider.refused) == (0, {})
    assert replies[-1].ledger["tokens_after"] < replies[-1].ledger["tokens_before"]


@every_framework
@streamed_or_not
def test_a_run_finishes_while_the_server_is_down(agent, stream, provider, caplog):
    provider.script = Reader(rounds=3)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        with Client(f"http://127.0.0.1:{refusing.getsockname()[1]}/mcp") as client:
            assert agent(client, stream=stream).endswith("I found no passphrase.")

    assert holds_whole(provider.requests[-1], 3)
    assert "Error: " in str(provider.requests[-1])  # the answer to its search
    assert "goes on without shrinking" in caplog.text


def test_one_langchain_agent_gives_each_run_its_own_options(provider, engine):
    @dataclass
    class Caller:
        user: str

    def options(runtime):
        return {"owner": runtime.context.user, "shadow": runtime.context.user == "bob"}

    middleware = ContextMiddleware(Client(engine), per_run=options)
    agent = create_agent(ChatOpenAI(model=GPT), [log_reader(3)], middleware=[middleware], context_schema=Caller)
    provider.answers.append(Say(calls=[("grep_history", {"pattern": "vault"})]))

    for user, tools in (("ann", 3), ("bob", 1)):
        messages = agent.invoke({"messages": [TASK]}, context=Caller(user))["messages"]

        assert [each.name for each in engine.conversations(owner=user)] == [conversation_of(messages)]
        assert len(provider.requests[-1]["tools"]) == tools
