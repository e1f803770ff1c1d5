import random
import re

import pytest

from mcp_context import Client, Engine
from mcp_context.savings.totals import total_line
from tests.cli.billing import SYSTEM, Provider, work
from tests.cli.example import rounds_of_work
from tests.cli.test_replay import Parsed
from tests.core.dialects import ANTHROPIC, OPENAI, Use, output
from tests.core.provider import unmarked
from tests.core.support import Clock

CLAUDE, GPT = "claude-opus-4-6", "gpt-5.5"
ROUNDS = [
    Use(f"call_{number}", text, tool=tool, arguments=arguments)
    for number, (tool, arguments, text) in enumerate(rounds_of_work(random.Random(1)))
]


def run_with_us(dialect, model, rounds, *, seconds=300, name="c", options=(), start=0, shows_system=True, **events):
    """Into the default store. Returns the provider."""
    clock = Clock()
    clock.now += start
    provider, replies = Provider(dialect, model, clock, seconds), []
    options = {
        "conversation": name,
        "system": SYSTEM if shows_system else None,
        "model": model,
        "context_window": 10**6,
        **dict(options),
    }
    with Engine(clock=clock) as engine:

        def fit(messages, usage):
            if dialect is ANTHROPIC:  # as hosts do, move the cache marker to the end
                messages = unmarked(messages)
                *rest, last = dialect.marked(messages[-1])["content"]
                last["cache_control"] = {"type": "ephemeral", "ttl": "1h" if seconds == 3600 else "5m"}
                messages = [*messages[:-1], messages[-1] | {"content": [*rest, last]}]
            replies.append(engine.fit_context(messages, usage=usage, **options))
            return replies[-1].messages

        usage = work(provider, clock, rounds, fit, **events)
        engine.record_usage(name, replies[-1].cursor, usage)
    return provider


def run_without_us(dialect, model, rounds, *, seconds=300, read_back_at=(), shows_system=True, **events):
    provider = Provider(dialect, model, clock := Clock(), seconds)
    work(provider, clock, rounds, **events)
    return provider


@pytest.mark.parametrize(("dialect", "model"), [(ANTHROPIC, CLAUDE), (OPENAI, GPT)], ids=["anthropic", "openai"])
@pytest.mark.parametrize(
    "events",
    [
        {},
        {"read_back_at": (30, 31, 55, 70, 90)},
        {"shows_system": False},
        {"keeps": True},
        {"idle_at": (25, 60), "idle": 100_000},
        {"idle_at": (25, 60, 80), "idle": 900, "read_back_at": (40, 75)},
        {"seconds": 3600, "idle_at": (50,), "idle": 900},
    ],
    ids=[
        "plain",
        "read-backs",
        "an unseen system prompt",
        "a host that keeps replies",
        "a day idle",
        "an expiry that only the usage shows",
        "an hour's cache",
    ],
)
def test_the_saving_is_what_the_provider_bills_less(run, dialect, model, events):
    ours, theirs = run_with_us(dialect, model, ROUNDS, **events), run_without_us(dialect, model, ROUNDS, **events)
    savings = run("stats", "--json").json["savings"]
    assert savings["saved_usd"] == pytest.approx(theirs.dollars - ours.dollars, rel=0.03)
    assert savings["tokens_after"] == ours.input_tokens
    assert savings["tokens_before"] == pytest.approx(theirs.input_tokens, rel=0.02)
    assert savings["read_backs"] == len(events.get("read_back_at", ()))
    assert savings["cache_misses"] == len(events.get("idle_at", ())) * (
        events.get("idle", 0) > events.get("seconds", 0)
    )


def test_the_saving_holds_past_the_long_context_tier(run):
    rounds = [Use(f"call_{n}", output(n, 330)) for n in range(60)]
    ours, theirs = run_with_us(OPENAI, GPT, rounds), run_without_us(OPENAI, GPT, rounds)
    assert theirs.input_tokens / 60 > 272_000 * 0.6
    assert run("stats", "--json").json["savings"]["saved_usd"] == pytest.approx(theirs.dollars - ours.dollars, rel=0.03)


@pytest.mark.parametrize(("dialect", "model"), [(ANTHROPIC, CLAUDE), (OPENAI, GPT)], ids=["anthropic", "openai"])
def test_shadow_mode_foretells_the_saving_and_is_kept_apart_from_it(run, dialect, model):
    theirs = run_with_us(dialect, model, ROUNDS, name="shadow", options={"shadow": True})
    assert theirs.dollars == run_without_us(dialect, model, ROUNDS).dollars
    assert "would have saved an estimated $" in run("stats").out and "in shadow" in run("list").out
    foretold = run("stats", "--json").json["savings"]
    saved = theirs.dollars - run_with_us(dialect, model, ROUNDS).dollars
    assert foretold["shadow"] and foretold["saved_usd"] == pytest.approx(saved, abs=0.04 * theirs.dollars)
    both = run("stats", "--json").json
    assert both["shadow_savings"] == foretold and both["savings"]["requests"] == len(ROUNDS)


def test_a_loss_is_shown_as_a_loss(run):
    events = {"read_back_at": range(3, 12)}
    ours, theirs = run_with_us(OPENAI, GPT, ROUNDS[:12], **events), run_without_us(OPENAI, GPT, ROUNDS[:12])
    assert run("stats", "--json").json["savings"]["saved_usd"] == pytest.approx(theirs.dollars - ours.dollars, rel=0.03)
    assert re.search(r"cost an estimated \$[\d.]+ more", run("stats").out) and " -$0." in run("list").out


def test_a_subscription_has_shares_and_no_dollars(run, home):
    run_with_us(OPENAI, GPT, ROUNDS[:40], options={"subscription": True})
    ran, savings = run("stats", "--html", "page.html"), run("stats", "--json").json["savings"]
    assert savings["saved_usd"] is None and f"saved an estimated {savings['saved_share']:.0%} of your usage" in ran.out
    assert "$" not in ran.out + run("list").out + (home / "page.html").read_text("utf-8")


def test_a_call_that_failed_counts_only_once_it_is_made_again(run):
    def limited(**_):
        raise RuntimeError("Too many requests.")

    request = {"model": GPT, "messages": OPENAI.conversation(20)}
    with Client() as client:
        chat = client.conversation()
        with pytest.raises(RuntimeError):
            chat.call(limited, **request)
        assert run("stats", "--json").json["savings"]["requests"] == 0
        chat.call(lambda **_: "Done.", **request)
    assert run("stats", "--json").json["savings"]["requests"] == 1


def test_a_model_without_a_price_has_tokens_alone(run):
    with Engine() as engine:
        reply = engine.fit_context(OPENAI.conversation(20), conversation="c", model="home-made")
    savings = run("stats", "--json").json["savings"]
    assert (savings["tokens_before"], savings["tokens_after"]) == (reply.tokens_before, reply.tokens_after)
    assert savings["saved_usd"] is None and "No price is known" in run("stats").out


def test_a_request_is_not_priced_beyond_the_window(run):
    with Engine() as engine:
        engine.fit_context(OPENAI.conversation(40, lines=300), conversation="c", model="gpt-4o")
    savings = run("stats", "--json").json["savings"]
    assert (savings["tokens_before"], savings["over_window"]) == (128_000, 1)


def test_cuts_alone_are_told_in_tokens_and_not_in_money(run):
    text = output("long", 3000)
    cut = run("truncate", stdin=text).out
    found = run("stats", "--json").json
    assert found["cut_on_arrival"] == {"results": 1, "tokens": (len(text) - len(cut)) // 4}
    assert (found["savings"]["requests"], found["savings"]["saved_usd"]) == (0, None)
    assert "$" not in run("stats").out and "tokens cut" in run("list").out


def test_days_models_and_conversations_each_add_up_to_the_total(run, home):
    hostile = "<script>alert(1)</script>\x1b[31m"
    run_with_us(OPENAI, GPT, ROUNDS[:30], name=hostile)
    run_with_us(ANTHROPIC, CLAUDE, ROUNDS[:40], name="second", start=3 * 86_400)
    savings = run("stats", "--json", "--html", "page.html").json["savings"]
    for grouping in ("by_day", "by_model", "by_conversation"):
        assert sorted(each["requests"] for each in savings[grouping]) == [30, 40]
        assert sum(each["saved_usd"] for each in savings[grouping]) == pytest.approx(savings["saved_usd"], abs=1e-5)
    assert [each["savings"]["requests"] for each in run("list", "--json").json] == [40, 30]
    tags = [tag for tag, _ in Parsed((home / "page.html").read_text("utf-8")).elements]
    assert tags.count("rect") == 4 and "script" not in tags and "\x1b" not in run("stats").out


def test_one_line_gives_the_total_of_some_conversations_or_a_span_of_time():
    run_with_us(OPENAI, GPT, ROUNDS[:30], name="first")
    run_with_us(OPENAI, GPT, ROUNDS[:40], name="second", start=1000)
    with Engine() as engine:
        lines = [
            total_line(engine.store, "default", **span)
            for span in ({}, {"names": ["second", "unknown"]}, {"since": Clock().now + 1000}, {"until": 5})
        ]
    assert re.fullmatch(r"mcp-context saved an estimated \$[\d.]+ \([\d.]+%\): .* in 70 requests\.", lines[0])
    assert lines[1] == lines[2] and "in 40 requests" in lines[1] and lines[3] == "mcp-context shaped no request."
