"""When the store or our own code fails or is slow, the request still goes out, and is valid."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from mcp_context import Engine
from mcp_context.proxy.last_sent import Sent
from mcp_context.proxy.report import LATE
from tests.core.provider import signatures
from tests.proxy.support import ANTHROPIC, CHAT, CLAUDE_CODE, KEY, Agent, output, proxy_to, refs_in
from tests.proxy.test_folding import extends

BOTH_WAYS = pytest.mark.parametrize("headers", [CLAUDE_CODE, {}], ids=["named", "by the array"])


@contextmanager
def locked(store, proxy, deadline=0.2):
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        usual, proxy.rules.deadline = proxy.rules.deadline, deadline
        yield
        proxy.rules.deadline = usual


def folded_agent(proxy, headers):
    agent = Agent(ANTHROPIC, proxy, headers).catch_up(12)
    agent.ask()
    return agent.work(1)


@BOTH_WAYS
def test_a_locked_store_delays_one_request_and_the_folds_stay(provider, start, store, headers):
    proxy = start(provider.url)
    agent = folded_agent(proxy, headers)
    before = provider.seen[-1]
    with locked(store, agent.proxy):
        agent.work(6)
        assert extends(provider.seen[-1], before) and provider.seen[-1].results[-1] == output(
            len(agent.history) // 2 - 1
        )
    assert [each for each in proxy.report.troubles() if LATE in each and "(6 requests)" in each]
    agent.work(3)
    assert not provider.refusals


@BOTH_WAYS
def test_a_cut_that_comes_too_late_leaves_the_thinking_valid_also_after_a_restart(provider, store, headers):
    with proxy_to(provider.url, store) as proxy:
        agent = folded_agent(proxy, headers)
        with locked(store, proxy):
            agent.add(long := output(99, lines=1000))
            agent.ask()
            agent.work(1)
        assert long in provider.seen[-1].results
    with proxy_to(provider.url, store) as agent.proxy:
        agent.work(2)
    assert long not in provider.seen[-1].results
    assert not provider.refusals and signatures(provider.seen[-1].history)


def test_after_a_restart_a_locked_store_still_gives_its_folds(provider, start, store):
    agent = folded_agent(start(provider.url), CLAUDE_CODE)
    before, agent.proxy = provider.seen[-1], start(provider.url)
    with locked(store, agent.proxy, deadline=1):
        agent.work(1)
    assert extends(provider.seen[-1], before) and not provider.refusals


@BOTH_WAYS
def test_a_fault_in_our_code_is_reported_without_its_text(provider, proxy, monkeypatch, headers):
    def faulty(*_, **__):
        raise RuntimeError(KEY)

    agent = folded_agent(proxy, headers)
    before = provider.seen[-1]
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "fit_context", faulty)
        agent.work(6)
        assert extends(provider.seen[-1], before)
    agent.work(2)
    (trouble,) = proxy.report.troubles()
    assert "RuntimeError" in trouble and KEY not in trouble and not provider.refusals


def test_without_memory_or_store_the_request_goes_out_whole_and_loses_only_its_thinking(provider, proxy, start, store):
    agent = folded_agent(proxy, CLAUDE_CODE)
    agent.proxy = start(provider.url)
    with closing(sqlite3.connect(store)) as vandal:
        vandal.execute("DROP TABLE records")
    agent.work(3)
    assert not refs_in(provider.seen[-1].history) and len(provider.refusals) == 1
    assert agent.proxy.report.troubles()


def test_an_array_that_the_engine_cannot_read_passes_as_it_is(upstream, relay):
    agent = Agent(CHAT, relay)
    agent.history.append({"from": "a gateway's own dialect"})
    sent = agent.post().request.content
    assert upstream.seen[-1].body == sent and "unknown format" in relay.report.troubles()[0]


def test_earlier_edits_apply_as_far_as_the_history_is_the_same():
    a, b, c, d, e, card, new = ({"role": "user", "content": text} for text in "abcdeXN")
    sent = Sent([a, b, c, d, e], [a, card, d, card], 0, None, 0)
    assert sent.applied_to([a, b, c, d, e, new]) == [a, card, d, card, new]
    assert sent.applied_to([a, b, c, d, new]) == [a, card, d, new]
    assert sent.applied_to([a, b, new]) == [a, b, new]
