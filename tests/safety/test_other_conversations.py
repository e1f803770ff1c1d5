"""What a model is shown of a conversation that is not its own."""

import json
import re

import pytest

from mcp_context import Engine, NotFound
from tests.core.dialects import OPENAI, Use, output
from tests.core.support import read_calls, refs_in

KEY = "ghp_" + "a1B2" * 9


@pytest.fixture
def engine(clock):
    with Engine(":memory:", search_all=True, clock=clock) as engine:
        yield engine


def store(engine, text, name="old", **call):
    engine.fold_history(OPENAI.opening() + OPENAI.round(Use("a", text, **call)), conversation=name)


def test_a_hit_and_its_page_give_their_date_and_origin(engine, clock):
    store(engine, "order 1042 is on its way")
    clock.now += 90 * 86400
    found = engine.grep_history("order 1042")
    for text in (found, engine.read_history(refs_in(found)[0]).text):
        assert '90 days ago (2027-01-15), in conversation "old"' in text
        assert "left behind" not in text


def test_what_its_conversation_left_behind_is_found_and_says_so(engine):
    store(engine, "40 passed")
    store(engine, "3 failed")
    found = engine.grep_history("40 passed")
    assert "left behind" in found
    assert "left behind" in engine.read_history(refs_in(found)[0]).text
    assert "left behind" not in engine.grep_history("3 failed")


@pytest.mark.parametrize("padding", [0, 900], ids=["scanned", "indexed"])
@pytest.mark.parametrize("written", [str, lambda text: json.dumps({"log": json.dumps({"text": text})})])
def test_a_secret_is_masked_and_cannot_be_guessed(engine, padding, written):
    store(engine, written(f"{output(1, padding)}\npushed with {KEY}\ndone"), arguments={"command": f"push {KEY}"})
    found = engine.grep_history("pushed", context=1)
    assert "pushed with ****" in found
    page = engine.read_history(**read_calls(found)[0]).text
    assert KEY[:8] not in found + page
    assert "with * in place of secrets" in page
    for guess in ("{}", r"{}|\*\*\*\*", r"(?:{}|with \*)"):
        assert engine.grep_history(guess.format(KEY[:9])) == engine.grep_history(guess.format("ghp_wrong"))
    assert "pushed" in engine.grep_history(r"with \*\*\*")
    assert KEY in engine.grep_history("pushed", conversation="old")


def test_a_label_that_is_cut_in_a_secret_shows_none_of_it(engine):
    store(engine, "pushed", arguments={"command": f"{'x' * 165} {KEY}"})
    assert KEY[:8] in engine.grep_history("pushed", conversation="old")
    assert KEY[:8] not in engine.grep_history("pushed")


def test_a_query_cannot_guess_a_secret(engine):
    store(engine, json.dumps([{"user": "ann", "password": "hunter22", "note": f"has {KEY}"}]))
    (ref,) = refs_in(engine.grep_history("ann"))
    asked = "[?password=='hunter22' || contains(note, 'ghp_a1')].user"
    assert "ann" not in engine.read_history(ref, query=asked).text
    assert "ann" in engine.read_history(ref, query=asked, conversation="old").text


def test_a_ref_that_a_fork_has_a_copy_of_is_found_once(engine):
    store(engine, "the needle")
    engine.store.add("default", "fork", list(engine.store.records(engine.store.existing("default", "old"))))
    assert len(re.findall("ref=", engine.grep_history("needle"))) == 1


def test_a_conversation_reads_and_finds_the_originals_whose_placeholders_it_carries(engine):
    folded = engine.fold_history(OPENAI.conversation(4), conversation="old", keep_rounds=1, timing="now")
    carried, *_, other = folded.refs
    engine.fold_history(folded.messages[:4], conversation="new")
    assert output(0) in engine.read_history(carried, conversation="new").text
    line = output(0).splitlines()[20]
    assert line in engine.grep_history(line, conversation="new")
    assert line in engine.grep_history(line, conversation="new", ref=carried)
    assert "No matches" in engine.grep_history("fact_2", conversation="new")
    with pytest.raises(NotFound, match="Unknown ref"):
        engine.read_history(other, conversation="new")


def test_a_conversation_reads_the_original_whose_gap_marker_it_carries(engine):
    messages = OPENAI.opening() + OPENAI.round(Use("a", f"{output(1, 900)}\nthe middle\n{output(2, 900)}"))
    cut = engine.fit_context(messages, conversation="old", context_window=10**6)
    engine.fit_context(cut.messages, conversation="new", context_window=10**6)
    (call,) = read_calls(engine.grep_history("^the middle$", conversation="new"))
    assert "the middle" in engine.read_history(**call, conversation="new").text


def test_naming_a_ref_does_not_open_it(engine):
    (ref,) = engine.fold_history(OPENAI.conversation(2), conversation="old", keep_rounds=1, timing="now").refs
    store(engine, f"[Folded bash: read_history(ref={ref})]", name="new")
    with pytest.raises(NotFound, match="Unknown ref"):
        engine.read_history(ref, conversation="new")
