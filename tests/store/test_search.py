"""The index must never change what a search finds, or the order."""

import random
import re
from contextlib import closing

import pytest

from benchmarks.stress import talk
from mcp_context import Engine, InputError
from mcp_context.search import index
from mcp_context.search.pattern import Pattern
from mcp_context.search.reach import Reach
from mcp_context.search.search import search
from mcp_context.store.store import open_store
from tests.store.support import count, fold, output

WORDS = "alpha Alpha BETA beta_2 gamma self ſelf kelvin Kelvin straße STRAẞE ΟΔΟΣ οδος 日本語 404 x1 AND 100%".split()  # noqa: SIM905
GAPS = [" ", " ", " ", "\n", "\n", "\r\n", "", ".", "(", '"', "\0", "\t", "*", "|"]
SYNTAX = [".", ".*", r"\b", r"\w+", r"\s", r"\d{3}", "[a-z]", "[]|(]", "[[:alpha:]]", "^", "$", r"\A", r"\z", r"\n"]
SYNTAX += [r"\x61", r"\pL", r"\p{Greek}", r"\141", r"\.", r"\(", r"\|", "(?i)", "(?-m)", r"\Qa|b\E", "{,2}", " "]


def random_text(chance):
    return "".join(chance.choice(WORDS) + chance.choice(GAPS) for _ in range(chance.randrange(8)))


def random_regex(chance, depth=2):
    def piece():
        word, roll = chance.choice(WORDS), chance.random()
        if roll < 0.25 and depth:
            word = f"{chance.choice(['(', '(?:', '(?i:', '(?P<name>'])}{random_regex(chance, depth - 1)})"
        word = chance.choice(SYNTAX) if roll > 0.65 else word
        return word + chance.choice(["", "", "", "", "", "?", "*", "+", "{0}", "{1,2}", "*?"])

    return "|".join("".join(piece() for _ in range(chance.randint(1, 2))) for _ in range(chance.choice([1, 1, 2])))


def random_patterns(chance, texts, number):
    for _ in range(number):
        text = chance.choice(texts) or "nothing"
        literal = text[(start := chance.randrange(len(text))) : start + chance.randint(1, 14)]
        yield Pattern(chance.choice([literal, literal.lower()]), literal=True), literal
        try:
            yield Pattern(regex := random_regex(chance)), regex
        except InputError:
            continue


def plain_scan(records, pattern):
    """Each text on its own, and one hit for each line on which a match starts."""
    for record in records:
        text, start = record.body.encode(), 0
        for number, line in enumerate(re.findall(rb"[^\n]*\n|[^\n]+", text), 1):
            match = pattern.regex.search(text, start)
            start += len(line)
            if match and match.start() < start + (not line.endswith(b"\n")):
                yield record.ref, number, line.removesuffix(b"\n").decode()


def test_a_search_finds_what_a_plain_scan_finds_however_much_is_indexed(store, monkeypatch):
    monkeypatch.setattr(index, "SEGMENT_BYTES", 60)
    monkeypatch.setattr("mcp_context.search.candidates._BATCH", 3)
    chance, stored = random.Random(0), []
    for stage in ("unindexed", "indexed", "partly indexed", "indexed"):
        for _ in range(15):
            record = output(random_text(chance), at=float(chance.randrange(10)))
            owner = store.add("default", f"talk{chance.randrange(3)}", [record])
            stored.append(((record.at, owner.id, owner.length), owner.name, record))
        if stage == "indexed":
            index.update(store, "default")
        assert bool(count(store, "segments")) == (stage != "unindexed")
        for pattern, source in random_patterns(chance, [record.body for _, _, record in stored], 30):
            name = chance.choice([None, None, None, owner.name])
            records = [record for _, held_by, record in sorted(stored, reverse=True) if name in (None, held_by)]
            hits = search(Reach(store, "default", name), pattern)
            assert [(h.record.ref, h.line, h.text) for h in hits] == list(plain_scan(records, pattern)), source


def test_a_text_that_matches_holds_the_patterns_required_words():
    chance, checked = random.Random(1), 0
    texts = [random_text(chance) for _ in range(60)]
    for pattern, source in random_patterns(chance, texts, 1000):
        for text in map(str.encode, texts if pattern.required_words else ()):
            if pattern.regex.search(text):
                words, checked = index.spaced_words(text).decode(), checked + 1
                assert all(any(word in words for word in choices) for choices in pattern.required_words), (source, text)
    assert checked > 1000


@pytest.mark.parametrize("pattern", ["rare_word", "RARE_wor[a-z]|missing", r"(?i)(rare_word|other)\b", "珍しい言葉"])
def test_a_rare_word_opens_only_the_segments_that_may_hold_it(pattern):
    with closing(open_store(":memory:")) as store:
        for number in range(5):
            store.add("default", f"talk{number}", [output(talk.output(number))])
        rare = store.add("default", "rare", [output("a rare_word, 珍しい言葉")])
        noise = store.add("default", "noise", [output(random.Random(0).randbytes(50_000).hex() + "rare_word")])
        index.update(store, "default")
        found = index.places(store, "default", None, Pattern(pattern).required_words)
        assert sorted(place.conversation for place in found) == [rare.id, noise.id]


def test_indexing_can_be_stopped_and_goes_on_from_there(store, monkeypatch):
    monkeypatch.setattr(index, "SEGMENT_BYTES", 60)
    store.add("default", "talk", [output(talk.output(number, 2)) for number in range(10)])
    index.update(store, "default", lambda: count(store, "segments") == 3)
    assert count(store, "segments") == 3 and len(list(search(Reach(store, "default"), Pattern(" 1: ")))) == 10
    index.update(store, "default")
    assert count(store, "segments") == 10 and store.conversations("default", unindexed=True) == []


def test_a_search_survives_indexing_and_deletion_by_another_process(store, monkeypatch):
    monkeypatch.setattr(index, "SEGMENT_BYTES", 60)
    monkeypatch.setattr("mcp_context.search.candidates._UNINDEXED_BYTES", 10**9)
    held = [store.add("default", f"talk{at}", [output("indexed match", at)]) for at in (1.0, 2.0, 3.0)]
    index.update(store, "default")
    for each in held:
        store.add("default", each.name, [output("unindexed match " * 5, each.used) for _ in range(2)])
    hits = search(Reach(store, "default"), Pattern("match"))
    first = next(hits)
    index.update(store, "default")
    store.delete("default", [held[1].name])
    assert [(hit.record.at, hit.record.seq) for hit in [first, *hits]] == [(at, n) for at in (3, 1) for n in (2, 1, 0)]


def test_an_output_that_came_again_as_a_result_is_found_once_and_equal_results_each():
    text = talk.output("same")
    with Engine(":memory:") as engine:
        engine.archive_output(text, conversation="talk")
        reply = fold(engine, talk.with_results([text, text, "done"]))
        assert re.findall(r"ref=(\w+)", engine.grep_history("same 7:")) == reply.refs[::-1]
