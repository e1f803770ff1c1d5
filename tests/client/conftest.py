import pytest

from mcp_context import Client
from tests.client.provider import PATIENCE, Provider


@pytest.fixture
def provider(monkeypatch):
    with Provider() as scripted:
        for name, value in scripted.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        yield scripted


@pytest.fixture
def client():
    with Client(store=":memory:", fit_timeout=PATIENCE) as in_process:
        yield in_process
