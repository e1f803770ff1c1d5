import json
import re
from html.parser import HTMLParser

import pytest

from mcp_context import Engine
from mcp_context.replay.blocks import Block
from mcp_context.replay.meter import Meter, Needs, Prices, bill, score
from mcp_context.replay.simulate import Recording
from mcp_context.savings.changes import Changes
from tests.cli.example import session
from tests.cli.logs import ClaudeLog, claude_session, codex_session, one_round, write_lines


def block(word):
    """Ten tokens, with its envelope."""
    return Block("user", " ".join([word] * 6))


def test_the_bill_charges_reading_for_the_shared_prefix_and_writing_for_the_rest():
    meter, (a, b, c) = Meter(Prices(0.1, 1.25)), map(block, "abc")
    readings = [meter.send(request, Needs()) for request in ([a], [a, b], [a, c, b])]
    assert [(r.tokens, r.bill, r.edited) for r in readings] == [(10, 12.5, False), (20, 13.5, False), (30, 26, True)]


@pytest.mark.parametrize(("depth", "strict"), [(20, 1 + 12.5), (21, 25)])
def test_under_strict_a_deep_edit_loses_the_whole_prefix(depth, strict):
    meter = Meter()
    meter.send([block("a"), *[block("b")] * depth], Needs())
    assert meter.send([block("a"), block("c")], Needs()).strict == strict


def test_any_function_can_be_scored_and_what_it_hides_is_counted():
    line = "return the total of all the things"
    messages = one_round(f"see load_cart and known_name\n  12\t    {line}", prompt="Fix known_name.")
    reply = one_round("done")[1:]
    reply[0]["tool_calls"][0]["function"]["arguments"] = json.dumps({"a": f"-{line}\nload_cart known_name new_name"})
    recording = Recording("openai", [(messages + reply, 0)])

    def showing(text):
        meter = recording.replay(lambda given: [m | {"content": text} if m["role"] == "tool" else m for m in given])
        assert meter.readings[1].needed == ({"load_cart"}, {line})
        found = score([(meter, recording.whole())])
        return found.names_lost, found.lines_lost, found.recalls_per_100, found.with_recalls > found.bill

    assert showing("gone") == (1, 1, 50, True)
    assert showing("load_cart") == (0, 1, 50, True)
    assert showing(f"load_cart\n{line}") == (0, 0, 0, False)
    assert score([(recording.replay(list), recording.whole())]).bill == 1


def test_a_name_from_a_call_that_left_is_lost_and_the_call_is_listed():
    writes, reads, uses = (one_round(f"output {n} " * 50)[1:] for n in range(3))
    for (call, result), command in zip((writes, reads, uses), ("touch new_name", "ls", "cat new_name"), strict=True):
        call["tool_calls"][0] |= {"id": command, "function": {"name": "shell", "arguments": json.dumps([command])}}
        result["tool_call_id"] = command
    opening = one_round("first")
    recording, changes = Recording("openai", [(opening + writes + reads + uses, 0)]), Changes()

    def with_a_chapter(given):
        return given if len(given) < 7 else [*given[:2], given[2] | {"content": "first, and then one more"}, *given[5:]]

    meter = recording.replay(with_a_chapter, changes.watch)
    assert [reading.lost.names for reading in meter.readings] == [set(), set(), set(), {"new_name"}]
    assert score([(meter, recording.whole())]).names_lost == 1
    (step,) = changes.steps
    assert [each.call.id for each in step.left] == ["touch new_name"]
    assert [(each.original.text, each.shown.text) for each in step.changes] == [("first", "first, and then one more")]
    assert step.tokens_out == recording.whole().readings[3].tokens - meter.readings[3].tokens


def test_a_provider_that_caches_at_marks_finds_only_where_a_request_ended():
    meter, (a, b, c, d) = Meter(), map(block, "abcd")
    readings = [meter.send(request, Needs()) for request in ([a], [a, b, c], [a, b, d], [a, b, d, c])]
    assert [(each.cached, each.cached_at_marks) for each in readings] == [(0, 0), (10, 10), (20, 10), (30, 30)]


def test_the_whole_bill_adds_the_system_prompt_and_the_output(run, save):
    talk = [{"role": "user", "content": "a a a a a a"}, {"role": "assistant", "content": "b b b b b b"}]
    body = {"model": "claude-opus-4-6", "messages": talk * 2}
    assumed = run("replay", save("talk.json", body), "--json").json["whole"]["usd"] * 1e6
    assert assumed == pytest.approx((15_000 + 30) * 6.25 + (15_000 + 10) * 0.5 + 20 * 25, abs=1)
    given = run("replay", save("talk.json", body | {"system": " ".join("c" * 100)}), "--json").json["whole"]["usd"]
    assert given * 1e6 == pytest.approx((100 + 30) * 6.25 + (100 + 10) * 0.5 + 20 * 25, abs=1)


def test_replay_compares_three_ways_and_stores_nothing(run, home, save):
    path = save("talk.json", session(60))
    found = run("replay", path, "--json").json
    whole, sliding, ours = found["whole"], found["sliding"], found["ours"]
    assert found["requests"] == len(ours["tokens_per_request"]) == 61
    assert whole["bill"] == whole["sent"] == 1 and sliding["sent"] < 0.5 and sliding["edits_per_100"] > 50
    assert ours["bill"] < min(sliding["bill"], 1) and found["folds_at"]
    table = run("replay", path).out
    assert re.search(rf"mcp-context \(fit_context\) +[\d,]+ +{ours['whole_bill']:.0%} +{ours['tokens']:,}", table)
    assert run("replay", path, "--tool", "fold_history", "--keep-rounds", 99, "--json").json["ours"]["bill"] == 1
    assert list(home.iterdir()) == [path]


@pytest.mark.parametrize("log_of", [claude_session, codex_session])
def test_a_log_is_replayed_across_its_compaction(run, home, log_of):
    found = run("replay", write_lines(home / "log.jsonl", log_of()), "--json", "--html", "page.html").json
    assert found["requests"] == (4 if log_of is claude_session else 3)
    assert '<path class="restart"' in (home / "page.html").read_text("utf-8")


def test_a_log_also_says_what_its_hosts_hooks_alone_would_save(run, home):
    def bills(command):
        log = ClaudeLog()
        log.user("go")
        log.call("a1", "t1", command)
        log.result("t1", "".join(f"line {number}\n" for number in range(10_000)))
        log.say("a2", "done")
        return run("replay", write_lines(home / "log.jsonl", log.records), "--json").json["hooks"]["bill"]

    assert bills("make") < 0.3 and bills("cat notes.txt") == 1
    assert "Hooks alone would lower the whole bill by 0%" in run("replay", "log.jsonl").out


def test_answers_that_a_compaction_kept_are_not_replayed_twice(run, home):
    log = ClaudeLog()
    log.user("go")
    original = log.say("a1", "kept")
    log.compact("Summary.")
    log.say("a1", "kept")
    log.records[-1]["copyOf"] = original
    log.user("more")
    log.say("a2", "new")
    assert run("replay", write_lines(home / "log.jsonl", log.records), "--json").json["requests"] == 2


def test_replay_bills_what_a_host_that_resends_whole_arrays_would_send(run, home):
    first = session(30)
    rewound = [*first[:21], {"role": "user", "content": "Start over."}, *first[21:]]
    ran = run("replay", write_lines(home / "requests.jsonl", [{"messages": first}, {"messages": rewound}]), "--json")
    recording, options = (
        Recording("openai", [(first, 0), (rewound, 21)]),
        {"context_window": 10**6, "conversation": "c"},
    )
    with Engine(":memory:") as engine:
        meter = recording.replay(lambda messages: engine.fit_context(messages, **options).messages)
    assert ran.json["folds_at"] and ran.json["ours"]["bill_tokens"] == round(bill(meter.readings))


def test_a_file_without_an_answer_says_so(run, save):
    ran = run("replay", save("talk.json", one_round("out")[:1]))
    assert ran.status == 2 and "no request to replay" in ran.err


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.elements and self.elements[-1][0] == "pre":
            self.texts.append(data.removeprefix("\n"))


def test_the_page_is_self_contained_marks_each_fold_and_shows_stored_text_as_text(run, home, save):
    hostile = '</pre></details><script>alert(1)</script><img src=x onerror="alert(2)"> &amp; <!--'
    messages = session(60)
    messages[1]["tool_calls"][0]["function"] = {"name": hostile, "arguments": json.dumps({"path": hostile})}
    messages[2]["content"] = f"{hostile}\n{messages[2]['content']}\n{hostile}"
    path = save("talk.json", {"model": hostile, "messages": messages})
    folds = run("replay", path, "--html", "page.html", "--json").json["folds_at"]
    page = Parsed((home / "page.html").read_text("utf-8"))
    assert {tag for tag, _ in page.elements}.isdisjoint({"script", "img", "link", "iframe"})
    targets = {f"#{attributes['id']}" for _, attributes in page.elements if "id" in attributes}
    assert {attributes["href"] for _, attributes in page.elements if "href" in attributes} == targets
    assert sum(element == "circle" and found["class"] == "fold" for element, found in page.elements) == len(folds) > 0
    assert "ref=" in page.texts[page.texts.index(messages[2]["content"]) + 1]


def test_the_page_is_not_written_over_the_transcript(run, save):
    path = save("talk.json", session(2))
    assert run("replay", path, "--html", path).status == 2 and json.loads(path.read_text()) == session(2)
