import json
import re

import pytest

from mcp_context import InputError, NotFound
from tests.core.dialects import ANTHROPIC, OPENAI, Use, output, png
from tests.core.support import pages, read_calls, refs_in


def stored(engine, text):
    return engine.archive_output(text, conversation="c").ref


def hit_lines(text):
    return re.findall(r"(?m)^\d+: (.*)$", text)


class TestGrep:
    def test_an_empty_store_says_how_to_fill_it(self, engine):
        assert "fold_history" in engine.grep_history("anything")

    def test_folded_and_whole_results_are_found_newest_first(self, engine, dialect):
        engine.fold_history(dialect.conversation(9), timing="now")
        assert hit_lines(engine.grep_history(r"fact_\d")) == [f"report fact_{n}" for n in reversed(range(9))]

    def test_a_hit_shows_its_call_its_age_and_the_call_that_reads_it(self, engine, dialect):
        old = dialect.round(Use("a", f"{output(1, 100)}\nthe needle\n{output(2)}", arguments={"command": "cat hay"}))
        engine.fold_history(dialect.opening() + old + dialect.rounds(3))
        found = engine.grep_history("needle")
        assert "cat hay" in found
        assert "3 rounds ago" in found
        assert "the needle" in engine.read_history(**read_calls(found)[0]).text

    @pytest.mark.parametrize("pattern", ["make check", "call_1", "Fix the build"])
    def test_calls_their_ids_and_messages_are_found(self, engine, dialect, pattern):
        engine.fold_history(dialect.conversation(2))
        found = engine.grep_history(pattern)
        assert pattern in engine.read_history(**read_calls(found)[0]).text

    def test_decoded_text_is_searched_and_not_its_json(self, engine, dialect):
        text = 'first\nsaid "héllo" in C:\\temp'
        engine.fold_history(dialect.opening() + dialect.round(Use("a", text, "json", arguments={"body": text})))
        assert len(set(refs_in(engine.grep_history('said "héllo" in C:\\temp', mode="literal")))) == 2

    @pytest.mark.parametrize(
        ("pattern", "mode", "count"),
        [("a.c", "regex", 3), ("a.c", "literal", 1), ("ABC", "regex", 1), (r"\Sbc", "regex", 2), ("^b", "regex", 0)],
    )
    def test_modes_and_smart_case(self, engine, pattern, mode, count):
        ref = stored(engine, "abc\nABC\na.c")
        assert len(hit_lines(engine.grep_history(pattern, mode=mode, ref=ref))) == count

    def test_ref_tool_and_context_narrow_and_widen(self, engine):
        batch = OPENAI.round(Use("a", "above\nneedle one\nbelow"), Use("b", "needle two", tool="fetch"))
        engine.fold_history(OPENAI.opening() + batch)
        by_tool = engine.grep_history("needle", tool="fetch")
        assert hit_lines(by_tool) == hit_lines(engine.grep_history("needle", ref=refs_in(by_tool)[0])) == ["needle two"]
        assert "above" not in engine.grep_history("one")
        assert all(word in engine.grep_history("one", context=1) for word in ("above", "below"))

    def test_a_long_line_gives_one_clipped_hit_per_match(self, engine):
        ref = stored(engine, "".join(f"{'é' * 30_000} needle{n} " for n in range(3)))
        found = engine.grep_history(r"needle\d", ref=ref)
        assert len(found) < 2000
        assert len(read_calls(found)) == 3
        assert all(f"needle{n}" in engine.read_history(**call).text for n, call in enumerate(read_calls(found)))

    def test_following_the_printed_calls_gives_every_hit_once(self, engine):
        lines = [f'needle "{n}" {"ü" * 100}' for n in range(200)]
        stored(engine, "\n".join(lines))
        call, hits = {"pattern": 'needle "', "conversation": "c", "mode": "literal"}, []
        while call:
            found = engine.grep_history(**call)
            assert len(found.encode()) <= 10_000
            hits += hit_lines(found)
            printed = re.findall(r'(\w+)=("(?:\\.|[^"\\])*"|\d+)', found.rpartition("\n")[2])
            call = {name: json.loads(value) for name, value in printed}
        assert hits == lines


class TestRead:
    def test_an_original_comes_with_its_call_and_without_a_gutter(self, engine, dialect):
        text = "\n".join(f"{n:6}\tline of code number {n}" for n in range(100, 130))
        old = dialect.round(Use("a", text, tool="read", arguments={"path": "src/app.py"}))
        (ref,) = engine.fold_history(dialect.opening() + old + dialect.rounds(1), keep_rounds=1).refs
        page = engine.read_history(ref).text
        assert "src/app.py" in page
        assert f"\n{text}\n" in page

    @pytest.mark.parametrize(
        "text",
        [output(1, 900), "😀é" * 9000, "\n" * 700 + "x", "a\r\n" * 600 + "b", f"short\n{'x' * 25_000}\nshort"],
        ids=["lines", "one line", "blank lines", "crlf", "one long line"],
    )
    def test_following_the_printed_calls_gives_back_the_original(self, engine, text):
        read = list(pages(engine, ref=stored(engine, text)))
        assert len(read) > 1
        assert "".join(read) == text

    def test_line_lines_and_offset_pick_a_part(self, engine):
        ref = stored(engine, "één\ntwo\nthree\nfour")
        assert next(pages(engine, ref=ref, line=2, lines=2)) == "two\nthree\n"
        assert next(pages(engine, ref=ref, offset=5)) == "wo\nthree\nfour"

    @pytest.mark.parametrize(("options", "valid"), [({"line": 3}, "1 to 2"), ({"offset": 7}, "0 to 6")])
    def test_a_range_error_states_the_valid_range(self, engine, options, valid):
        with pytest.raises(InputError, match=valid):
            engine.read_history(stored(engine, "one\ntwo"), **options)

    def test_an_image_comes_back_as_an_image(self, engine):
        (ref,) = engine.fold_history(ANTHROPIC.conversation(2, kind="image"), keep_rounds=1).refs
        assert [(image.mime, image.data) for image in engine.read_history(ref).images] == [("image/png", png(560, 420))]

    def test_with_a_conversation_anothers_ref_is_unknown(self, engine):
        ref = stored(engine, "private")
        engine.fold_history(OPENAI.opening(), conversation="other")
        with pytest.raises(NotFound, match="Unknown ref"):
            engine.read_history(ref, conversation="other")
        with pytest.raises(NotFound, match="Unknown ref"):
            engine.grep_history("private", ref=ref, conversation="other")
