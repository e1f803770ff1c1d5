import asyncio
import threading

import anthropic
import openai
import pytest

from mcp_context import AsyncClient, Client, InputError
from tests.client.histories import history
from tests.client.wire import Refusal

LONG = history(5, lines=200)


def pruned(client, llm, model="scripted", **options):
    return bool(client.conversation(model=model, discover=llm, **options).fit_context(LONG).refs)


def test_the_window_is_read_once_from_the_list(client, provider):
    provider.cards = [{"id": "other", "max_model_len": 999_000}, {"id": "scripted", "max_model_len": 8000}]

    assert [pruned(client, openai.OpenAI()) for _ in range(2)] == [True, True]
    assert provider.listings == 1


def test_an_alias_is_asked_for_by_name(client, provider):
    provider.cards = [{"id": "scripted-20261201", "max_input_tokens": 8000, "max_tokens": 64_000}]

    assert pruned(client, anthropic.Anthropic())


@pytest.mark.parametrize("cards", [[{"id": "scripted"}], []])
def test_an_answer_without_a_window_is_not_asked_for_again(client, provider, cards):
    provider.cards = cards
    assert not pruned(client, openai.OpenAI())
    asked = provider.listings

    assert not pruned(client, openai.OpenAI())
    assert provider.listings == asked


def test_a_failure_is_not_remembered(client, provider, caplog):
    def fail():
        raise Refusal("down", {"error": {"message": "Loading the model."}}, 503)

    provider.cards[0]["max_model_len"], provider.before_listing = 8000, fail
    assert not pruned(client, openai.OpenAI())
    assert "Loading the model" in caplog.text

    provider.before_listing = lambda: None
    assert pruned(client, openai.OpenAI())


def test_a_provider_that_never_answers_is_given_up_on(provider, caplog):
    released = threading.Event()
    provider.before_listing = released.wait

    with Client(store=":memory:", discovery_timeout=0.05) as client:
        assert not pruned(client, openai.OpenAI())
    released.set()

    assert "APITimeoutError" in caplog.text


def test_a_window_that_is_given_is_not_looked_up(client, provider):
    assert pruned(client, openai.OpenAI(), context_window=8000)
    assert provider.listings == 0


def test_discovery_needs_the_model(client, provider):
    with pytest.raises(InputError, match="needs the `model`"):
        pruned(client, openai.OpenAI(), model=None)


def test_an_async_provider_client_is_awaited(provider):
    provider.window = provider.cards[0]["max_model_len"] = 8000

    async def main():
        async with AsyncClient(store=":memory:") as client, openai.AsyncOpenAI() as llm:
            await client.conversation(discover=llm).call(llm.chat.completions.create, model="scripted", messages=LONG)

    asyncio.run(main())

    assert (provider.served, provider.refused) == (1, {})
