"""examples/service, through its HTTP routes."""

import json
import runpy
import time
from datetime import timedelta
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from mcp_context import Engine, StoreError
from tests.client.provider import FACT, FACT_ROUND, log_page
from tests.client.wire import Say

APP = Path(__file__).parents[2] / "examples" / "service" / "app.py"
ANN, BOB = {"X-User": "ann"}, {"X-User": "bob"}
LOG = log_page(FACT_ROUND, 900)


@pytest.fixture
def store(tmp_path, monkeypatch, provider):
    (tmp_path / "build.log").write_text(LOG)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MCP_CONTEXT_STORE", str(path := tmp_path / "data" / "history.db"))
    return path


def service():
    return TestClient(runpy.run_path(str(APP))["app"])


def say(web, user, text):
    return web.post("/chats/1", json={"text": text}, headers=user).raise_for_status().json()["answer"]


def delegates(provider):
    provider.answers += [Say(calls=[("ask_about_the_log", {"question": "Why?"})]), Say(calls=[("read_log", {})])]
    provider.answers += [Say("The linker."), Say("It is the linker.")]


def stored(store):
    with Engine(store) as engine:
        return {each.name for each in engine.conversations()}


def test_a_model_finds_its_own_users_words_and_no_others(store, provider):
    search = Say(calls=[("grep_history", {"pattern": "heron"})])
    with service() as web:
        say(web, ANN, f"Remember: {FACT}")
        for user, finds in ((BOB, False), (ANN, True)):
            provider.answers += [search, Say("Done.")]
            say(web, user, "What was it?")

            assert (FACT in json.dumps(provider.requests[-1]["messages"][-1])) == finds


def test_deleting_a_user_takes_their_sub_agents_conversations_and_nobody_elses(store, provider):
    with service() as web:
        delegates(provider)
        assert say(web, ANN, "Why does my secret project fail?") == "It is the linker."
        say(web, BOB, "Hello")
        assert len(stored(store)) == 3

        assert web.delete("/me", headers=ANN).json() == {"conversations": 2}
        assert stored(store) == {"bob/1"}
        say(web, ANN, "Hello again")
        assert "secret" not in json.dumps(provider.requests[-1])


def test_old_conversations_are_deleted(store):
    for name, age in (("old", 31), ("recent", 29)):
        with Engine(store, clock=lambda age=age: time.time() - timedelta(days=age).total_seconds()) as engine:
            engine.fit_context([{"role": "user", "content": name}], conversation=name, context_window=32_000)

    with service():
        deadline = time.monotonic() + 30
        while "old" in stored(store) and time.monotonic() < deadline:
            time.sleep(0.05)

    assert stored(store) == {"recent"}


def test_each_users_tokens_are_counted(store):
    with service() as web:
        say(web, ANN, "word " * 1000)

        assert web.get("/me/tokens", headers=ANN).json()["after"] > 1000
        assert web.get("/me/tokens", headers=BOB).json() == {}


@pytest.mark.parametrize("shadow", [False, True])
def test_in_shadow_the_model_gets_everything(store, provider, monkeypatch, shadow):
    monkeypatch.setenv("SHADOW", str(int(shadow)))
    delegates(provider)
    with service() as web:
        say(web, ANN, "Why?")

    assert (json.dumps(LOG) in json.dumps(provider.requests[2])) == shadow
    assert len(stored(store)) == 2


def test_users_get_answers_while_the_store_is_down_but_a_deletion_fails(store, provider, caplog):
    store.parent.write_text("a file where the folder should be")
    delegates(provider)
    with service() as web:
        assert say(web, ANN, "Why?") == "It is the linker."
        with pytest.raises(StoreError):
            web.delete("/me", headers=ANN)

    assert "goes on without shrinking" in caplog.text
