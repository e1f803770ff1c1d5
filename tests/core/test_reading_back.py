"""Rounds, queries, words, and a search page that says nothing twice."""

import json
import re

import pytest

from mcp_context import InputError
from mcp_context.conversation import tokens
from mcp_context.formats.parts import Part
from mcp_context.prompts import model_tools
from tests.core.dialects import OPENAI, RESPONSES, Use, output
from tests.core.support import pages, read_calls, refs_in

ROWS = [{"id": n, "state": "open" if n % 3 else "closed", "city": "München"} for n in range(900)]
TEXT = json.dumps(ROWS)


def stored(engine, text, **call):
    return engine.archive_output(text, conversation="c", **call).ref


def grep(engine, pattern, **options):
    return engine.grep_history(pattern, conversation="c", **options)


def hit_lines(text):
    return re.findall(r"(?m)^\d+: (.*)$", text)


def test_both_schemas_stay_within_750_tokens():
    declared = [{"name": name, "description": text, "input_schema": schema} for name, text, schema in model_tools()]
    assert 300 < tokens.count_parts([Part("text", json.dumps(declared))]) <= 750


class TestRounds:
    @pytest.fixture
    def uses(self, engine, dialect):
        write = Use(
            "a", output("a", 300), tool="write", arguments={"path": "a.py", "text": f"{output('w')}\nlast_line"}
        )
        uses = [write, Use("b", output("b"), arguments={"command": "make docs"})]
        messages = dialect.conversation(1) + dialect.round(*uses, text="Now both.") + dialect.rounds(2, 1)
        engine.fold_history(messages, conversation="c")
        return uses

    def test_the_ref_of_a_call_opens_its_round_and_no_other(self, engine, uses):
        (ref,) = refs_in(grep(engine, "last_line"))
        whole = "".join(pages(engine, ref=ref))
        assert all(text in whole for text in (uses[0].arguments["text"], "make docs", uses[0].text, uses[1].text))
        assert not re.search(r"fact_\d", whole)
        results = re.findall(r"(?m)^## Result of .*, ref=(\w+)$", whole)
        assert ["".join(pages(engine, ref=each)) for each in results] == [use.text for use in uses]

    def test_a_result_whose_call_is_shortened_gives_the_ref_of_the_call(self, engine, uses):
        long, short = (engine.read_history(refs_in(grep(engine, name))[0]).text for name in ("fact_a", "fact_b"))
        assert refs_in(long.partition("\n")[0]) == refs_in(grep(engine, "last_line"))
        assert not refs_in(short)

    def test_a_search_by_the_ref_of_a_call_covers_its_result(self, engine, uses):
        (ref,) = refs_in(grep(engine, "last_line"))
        assert hit_lines(grep(engine, "fact_a", ref=ref)) == hit_lines(grep(engine, "fact_a")) != []
        assert grep(engine, r"fact_\d", ref=ref).startswith("No matches.")

    def test_a_hit_in_a_call_names_the_tool(self, engine, uses):
        assert re.match(r"## \w+ message calling write\b", grep(engine, "last_line"))

    def test_a_query_by_the_ref_of_a_call_is_over_its_result(self, engine, dialect):
        engine.fold_history(dialect.opening() + dialect.round(Use("a", TEXT)), conversation="c")
        (ref,) = refs_in(grep(engine, "make check"))
        assert engine.read_history(ref, query="length(@)").text.splitlines()[1] == "900"

    def test_a_query_over_several_results_gives_the_ref_of_each(self, engine):
        uses = (Use(id, json.dumps(ROWS[:size]), arguments={"list": id}) for id, size in (("few", 2), ("many", 9)))
        engine.fold_history(OPENAI.opening() + OPENAI.round(*uses), conversation="c")
        (ref,) = refs_in(grep(engine, "list: few"))
        with pytest.raises(InputError, match="has 2 results") as refused:
            engine.read_history(ref, query="length(@)")
        answers = (engine.read_history(each, query="length(@)").text for each in refs_in(str(refused.value)))
        assert [text.splitlines()[1] for text in answers] == ["2", "9"]

    def test_a_call_that_is_a_message_of_its_own_opens_with_its_own_result(self, engine):
        uses = Use("a", output("a", 3000)), Use("b", "3 failed", arguments={"command": "make docs"})
        engine.fold_history(RESPONSES.opening() + RESPONSES.round(*uses), conversation="c")
        (ref,) = refs_in(grep(engine, "make docs"))
        assert "3 failed" in engine.read_history(ref, lines=10).text

    def test_a_round_has_the_results_of_the_branch_that_asks(self, engine, dialect):
        sent = [dialect.opening() + dialect.round(Use("a", text)) for text in ("40 passed", "3 failed")]
        cursors = [engine.fold_history(messages, conversation="c").cursor for messages in sent]
        (ref,) = refs_in(grep(engine, "make check"))
        found = [engine.read_history(ref, conversation="c", cursor=cursor).text for cursor in cursors]
        assert [re.findall("40 passed|3 failed", text) for text in found] == [["40 passed"], ["3 failed"]]


class TestQuery:
    @pytest.mark.parametrize(
        "text",
        [
            TEXT,
            json.dumps(ROWS, indent=2),
            "\r\n".join(map(json.dumps, ROWS)) + "\r\n",
            json.dumps({"result": TEXT}),
            json.dumps({"type": "text", "text": TEXT}),
            json.dumps({"content": [{"type": "text", "text": TEXT}], "isError": False}),
            f"Process exited with code 0\nOutput:\n{TEXT}\n",
            f"\ufeff{TEXT}",
        ],
        ids=["one line", "indented", "lines", "wrapper", "block", "mcp", "shell", "bom"],
    )
    def test_a_count_is_one_call(self, engine, text):
        assert list(pages(engine, ref=stored(engine, text), query="length([?state=='closed'])")) == ["300"]

    def test_json_in_one_of_several_strings(self, engine):
        ref = stored(engine, json.dumps({"status": 200, "body": TEXT}))
        assert "body: string for from_json()" in engine.read_history(ref, query="body[0]").text
        assert list(pages(engine, ref=ref, query="from_json(body)[-1].id")) == ["899"]

    @pytest.mark.parametrize("kind", ["text", "parts"])
    def test_in_every_format(self, engine, dialect, kind):
        engine.fold_history(dialect.opening() + dialect.round(Use("a", TEXT, kind)), conversation="c")
        ref = refs_in(grep(engine, "closed"))[0]
        answers = [next(pages(engine, ref=ref, query=query)) for query in ("[0].city", "length(@)")]
        assert answers == ["München", "900"]

    def test_following_the_printed_calls_gives_the_whole_answer(self, engine):
        call, rows = {"ref": stored(engine, TEXT), "query": "[?state=='open']"}, []
        while call:
            heading, *lines, footer = engine.read_history(**call).text.split("\n")
            assert "600 selected" in heading
            rows += map(json.loads, lines)
            more = re.fullmatch(r'\[More: read_history\(ref=(\w+), query=(".*"), line=(\d+)\)\]', footer)
            call = more and {"ref": more[1], "query": json.loads(more[2]), "line": int(more[3])}
        assert rows == [row for row in ROWS if row["state"] == "open"]

    @pytest.mark.parametrize("query", [".[] | .id", "sum([].city)", "count(@)", "[::0]", "[?id > city]", "(" * 900])
    def test_an_error_teaches(self, engine, query):
        with pytest.raises(
            InputError, match=r"(?s)900 × \{id: number, state: string.*JMESPath|nested too deeply"
        ) as error:
            engine.read_history(stored(engine, TEXT), query=query)
        assert len(str(error.value)) < 1500

    def test_an_empty_answer_shows_the_shape(self, engine):
        assert "[900 × {id: number" in engine.read_history(stored(engine, TEXT), query="items").text

    @pytest.mark.parametrize(
        "text", ["plain words", TEXT[:5000], json.dumps(ROWS, indent=0)[:5000], '{"a": 1}\n[cut]\n{"a": 2}']
    )
    def test_what_is_not_whole_json_is_refused(self, engine, text):
        with pytest.raises(InputError, match="not JSON, or not whole"):
            engine.read_history(stored(engine, text), query="length(@)")

    @pytest.mark.parametrize("query", ["@" + " | [@, @]" * 60, "@" + " | [@, @][]" * 60, "join(to_string(@), [].city)"])
    def test_a_query_that_would_not_end_is_refused(self, engine, query):
        with pytest.raises(InputError, match="too much time or memory"):
            engine.read_history(stored(engine, TEXT), query=query)


class TestWords:
    def test_any_order_and_form_best_first(self, engine):
        stored(engine, "we retried the failing uploads")
        stored(engine, "def retryUpload():\nthe uploadqueue is fine")
        stored(engine, "\n".join(f"upload {n} done" for n in range(40)))
        found = hit_lines(grep(engine, "why the upload failed after retries", mode="words"))
        assert found[:3] == ["we retried the failing uploads", "def retryUpload():", "upload 0 done"]

    def test_a_script_without_spaces(self, engine):
        stored(engine, "客户要求退款并且取消订单\n其他订单")
        assert hit_lines(grep(engine, "订单 退款", mode="words"))[0] == "客户要求退款并且取消订单"

    def test_signs_alone_are_refused(self, engine):
        with pytest.raises(InputError, match="no words"):
            engine.grep_history("->", mode="words", ref=stored(engine, "a -> b"))


class TestSearchPage:
    def test_a_clip_splits_no_word(self, engine):
        words = [f"word{n}ending" for n in range(400)]
        stored(engine, " ".join(words))
        (hit,) = hit_lines(grep(engine, "word200e"))
        assert 10 < len(shown := hit.strip("…").split()) < 40
        assert set(shown) <= set(words)

    def test_equal_hits_are_shown_once_and_counted(self, engine):
        refs = [stored(engine, "ok\nwarning: old\n" * 30) for _ in range(2)]
        found = grep(engine, "warning")
        assert hit_lines(found) == ["warning: old"]
        assert "(also at line 4, 6, 8, 10, 12 and 24 more)" in found
        assert refs_in(found) == refs[::-1]

    @pytest.mark.parametrize("written", [str, lambda text: json.dumps({"pad": "x" * 500, "text": text})])
    def test_a_lone_hit_comes_with_what_follows(self, engine, written):
        stored(engine, written("before\nTotals\n12 open\n30 closed"))
        found = grep(engine, "totals")
        assert "- 30 closed" in found
        assert "before" not in found

    def test_no_line_and_no_number_is_shown_twice(self, engine):
        stored(engine, "\n".join(f"{n:6}→item {n}" for n in range(880, 990)))
        found = grep(engine, "item (895|896|980)", context=1)
        assert re.findall(r"(?m)^(\d+)→", found) == ["894", "895", "896", "897", "979", "980", "981"]
        assert [call["line"] for call in read_calls(found)] == [11, 96]

    def test_a_heading_has_the_exit_code_and_not_the_folder(self, engine):
        arguments = {"cmd": "make", "workdir": "/home/ann/" + "shop/" * 34, "yield_time_ms": 1000}
        text = "Chunk ID: 1a\nProcess exited with code 2\nOutput:\nno rule"
        engine.fold_history(OPENAI.opening() + OPENAI.round(Use("a", text, arguments=arguments)), conversation="c")
        assert grep(engine, "no rule").startswith("## bash(cmd: make), exit 2, latest round\n")

    def test_another_servers_read_history_is_searched(self, engine):
        use = Use("a", "lunch at noon", tool="read_history", arguments={"channel": "general"})
        engine.fold_history(OPENAI.opening() + OPENAI.round(use), conversation="c")
        assert hit_lines(grep(engine, "lunch")) == ["lunch at noon"]
