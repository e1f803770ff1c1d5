"""Through `chat.call` and the adapters, a conversation that can be sent goes on."""

import base64
import json

import anthropic
import openai
import pytest

from mcp_context import Client, CompactionFailed
from tests.client import loops
from tests.client.conftest import client as client
from tests.client.conftest import provider as provider
from tests.client.histories import PIXEL, talkative
from tests.client.loops import CLAUDE, FRAMEWORKS, SDKS
from tests.client.provider import FACT, TASK, Reader
from tests.client.wire import Refusal, Say, openai_refusal

ANSWER = f"The passphrase is {FACT}."
every_route = pytest.mark.parametrize("agent", SDKS + FRAMEWORKS)


def test_one_turn_whose_system_prompt_overflows_does_not_end_the_conversation(provider, tmp_path):
    create = anthropic.Anthropic().messages.create
    request = {"model": CLAUDE, "max_tokens": 100, "messages": [{"role": "user", "content": TASK}]}

    def call(system):
        with Client(store=tmp_path / "history.db") as client:
            return client.conversation("c", compaction=True).call(create, system=system, **request)

    with pytest.raises(CompactionFailed):
        call("word " * 40_000)

    assert call("Be brief.").stop_reason == "end_turn"


@every_route
def test_a_long_system_prompt_is_counted_before_any_usage_shows_it(agent, provider, client, monkeypatch):
    monkeypatch.setattr(loops, "SYSTEM", "word " * 8000)

    with pytest.raises(CompactionFailed, match="system prompt"):
        agent(client, context_window=6000, compaction=True)

    assert not provider.requests


@every_route
def test_a_run_that_fits_outlasts_a_model_that_cannot_summarise(agent, provider, client):
    provider.script = Reader(rounds=9)
    provider.summaries += [Say("So far", cut_off=True), Say(calls=[("read_log", {"page": 1})]), Say("")] * 20

    assert agent(client, lines=12, summarize_at_tokens=1800) == ANSWER
    assert provider.summarized >= 3


def test_a_run_that_fits_outlasts_a_provider_that_refuses_the_request_for_a_summary(provider, client):
    provider.summaries += [openai_refusal("other", "Unsupported value.", None)] * 3
    chat = client.conversation(summarize_at_tokens=8000)

    response = chat.call(openai.OpenAI().chat.completions.create, model="scripted", messages=talkative(10))

    assert response.choices[0].finish_reason == "stop"


def test_a_refusal_for_bytes_is_mended_by_sending_fewer_screenshots(client):
    class TooLarge(Exception):
        status_code = 413

    def send(messages):
        if len(json.dumps(messages)) > 1_000_000:
            raise TooLarge("request_too_large")
        return messages

    messages = [{"role": "user", "content": TASK}]
    for number in range(13):
        data = base64.b64encode(base64.b64decode(PIXEL) + bytes([number]) * 100_000).decode()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        messages += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": f"s{number}", "name": "look", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"s{number}", "content": [image]}]},
        ]

    assert client.conversation(model=CLAUDE).call(send, messages)[-1] == messages[-1]


@every_route
@pytest.mark.parametrize(
    "refusal",
    [
        Refusal("large", {"error": {"type": "request_too_large", "message": "Request exceeds the maximum size"}}, 413),
        openai_refusal("large", "prompt token count of 13000 exceeds the limit of 12288", None),
    ],
    ids=["bytes", "tokens"],
)
def test_any_refusal_that_less_would_mend_starts_a_recovery(agent, refusal, provider, client):
    provider.answers += [*(Say(calls=[("read_log", {"page": page})]) for page in range(5)), refusal, Say("Done.")]

    assert agent(client, lines=150) == "Done."

    *_, refused, mended = provider.requests
    assert len(str(mended)) < len(str(refused))


def test_a_provider_that_compacts_by_itself_is_asked_for_no_summary(provider, client):
    messages = [{"role": role, "content": "word " * 800} for role in ["user", "assistant"] * 6][:-1]
    request = {"model": CLAUDE, "max_tokens": 99, "context_management": {"edits": [{"type": "compact_20260112"}]}}

    client.conversation(summarize_at_tokens=6000).call(
        anthropic.Anthropic().beta.messages.create, messages=messages, **request
    )

    assert provider.summarized == 0
