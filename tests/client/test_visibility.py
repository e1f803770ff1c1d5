"""`on_fit`, log lines, spans and counters, and shadow mode."""

import asyncio
import json
import logging
import subprocess
import sys

import openai
import pytest

from mcp_context import AsyncClient, Client, InputError
from tests.client.histories import history, talkative
from tests.client.provider import TASK

FOLDING = {"context_window": 10_000}


def test_on_fit_gets_each_reply_with_its_row(provider):
    replies = []
    with Client(store=":memory:", on_fit=replies.append) as client:
        chat = client.conversation(summarize_at_tokens=8000)
        chat.call(openai.OpenAI().chat.completions.create, model="scripted", messages=talkative(10))

    assert [(reply.action, reply.ledger["summary"]) for reply in replies] == [("summarize", True), ("send", False)]
    assert replies[-1].messages == provider.requests[-1]["messages"]
    assert replies[-1].ledger["tokens_after"] < replies[-1].ledger["tokens_before"]


def test_tokens_before_are_always_those_of_the_hosts_array(client):
    replies = []
    chat = client.conversation(on_fit=replies.append, **FOLDING)

    for rounds in (8, 9, 10):
        chat.call(list, history(rounds))

    assert replies[-1].tokens_before == client.conversation().fit_context(history(10)).tokens_before


def test_an_on_fit_that_scribbles_and_fails_changes_nothing(caplog):
    async def on_fit(reply):
        reply.messages[0]["content"] = "scribbled"
        raise ValueError("The dashboard is down.")

    async def main():
        async with AsyncClient(store=":memory:") as client:
            return await client.conversation(on_fit=on_fit).call(list, history(1))

    assert asyncio.run(main()) == history(1)
    assert "The dashboard is down." in caplog.text


def test_only_a_change_is_logged(client, caplog):
    caplog.set_level(logging.INFO, "mcp_context")
    chat = client.conversation("c", **FOLDING)

    for rounds in (1, 8, 8):
        chat.call(list, history(rounds))

    (line,) = caplog.messages
    assert line.startswith("fit_context of 'c': ") and "taken out" in line


WITH_EXPORTERS = """
import json
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from mcp_context import Client, InputError
from tests.client.histories import history

chat = Client(store=":memory:").conversation("c", context_window=10_000, model="scripted")
chat.call(list, history(7))

exporter, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(tracing)
metrics.set_meter_provider(MeterProvider([reader]))
with tracing.get_tracer("app").start_as_current_span("request"):
    chat.call(list, history(8))
try:
    chat.call(list, [{"role": "vault", "content": ""}])
except InputError:
    pass
spans = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
print(json.dumps([spans, json.loads(reader.get_metrics_data().to_json())]))
"""


def test_spans_and_counters_are_silent_until_there_is_an_exporter_and_hold_no_content(pytestconfig):
    """In a process of its own, since a provider can be set only once."""
    done = subprocess.run([sys.executable, "-c", WITH_EXPORTERS], capture_output=True, cwd=pytestconfig.rootpath)
    assert done.stderr == b""
    (fit, request, failed), counted = json.loads(done.stdout)

    assert (fit["name"], fit["parent_id"]) == ("mcp_context.fit_context", request["context"]["span_id"])
    assert failed["attributes"]["error.type"] == "InputError"
    (scope,) = counted["resource_metrics"][0]["scope_metrics"]
    sums = {metric["name"]: metric["data"]["data_points"][0]["value"] for metric in scope["metrics"]}
    assert sums["mcp_context.requests"] == 1
    assert 0 < sums["mcp_context.tokens_after"] == fit["attributes"]["mcp_context.tokens_after"]
    assert sums["mcp_context.tokens_after"] < sums["mcp_context.tokens_before"]
    assert "vault" in TASK and b"vault" not in done.stdout


def test_in_shadow_mode_the_provider_gets_the_hosts_array_and_the_row_says_what_would_be_saved(provider):
    replies, create = [], openai.OpenAI().chat.completions.create
    with Client(store=":memory:", shadow=True, on_fit=replies.append) as client:
        chat = client.conversation(compaction=True, **FOLDING)
        for rounds in (8, 9):
            chat.call(create, model="scripted", messages=history(rounds))
        provider.window = 5000
        with pytest.raises(openai.BadRequestError):
            chat.call(create, model="scripted", messages=history(10))

    assert [request["messages"] for request in provider.requests] == [history(8), history(9), history(10)]
    assert replies[1].ledger["shadow"]
    assert replies[1].ledger["tokens_after"] < replies[1].ledger["tokens_before"]


@pytest.mark.parametrize(("text", "is_on"), [("0", False), ("false", False), ("1", True)])
def test_a_switch_from_the_environment_means_the_same_to_the_client_and_the_engine(text, is_on):
    with Client(store=":memory:", shadow=text) as client:
        chat = client.conversation(**FOLDING)
        assert chat.in_shadow == (chat.call(list, history(9)) == history(9)) == is_on


def test_a_bad_value_is_not_told_as_if_its_name_were_wrong(client):
    with pytest.raises(InputError, match=r"^`context_window`: [^.]+\.$"):
        client.conversation(context_window=-1)
    with pytest.raises(InputError, match=r"'window'. The options are: .*context_window"):
        client.conversation(window=1)


def test_in_shadow_mode_not_even_a_message_that_we_cannot_read_is_refused(client):
    assert client.conversation(shadow=True).call(list, [{"speaker": "me"}]) == [{"speaker": "me"}]
