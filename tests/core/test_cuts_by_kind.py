"""A cut follows its text's kind, and each gap's call opens the place that it stands for."""

import base64
import json
import random
import re

import pytest

from tests.core.dialects import GEMINI, Use, output
from tests.core.support import pages, read_calls

ROWS = [{"id": f"row-{number}", "city": 'Mü "nchen" 😀', "tags": [number, None]} for number in range(2000)]
BLOB = base64.b64encode(random.Random(0).randbytes(30_000)).decode()


def cut(engine, text, max_bytes=4000):
    shorter = engine.truncate_output(text, max_bytes=max_bytes).text
    assert len(shorter.encode()) <= max_bytes
    return shorter


def opened(engine, text):
    return [next(pages(engine, **call)) for call in read_calls(text)]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_is_cut_between_rows_and_keeps_the_fields_around_them(engine, indent):
    shorter = cut(engine, json.dumps({"total": 2000, "items": ROWS, "next": "abc"}, indent=indent))
    value = json.loads(shorter)
    (at,) = [index for index, row in enumerate(value["items"]) if isinstance(row, str)]
    head, gap, tail = value["items"][:at], value["items"][at], value["items"][at + 1 :]
    assert (value["total"], value["next"], head, tail) == (2000, "abc", ROWS[:at], ROWS[-len(tail) :])
    assert f"{2000 - len(head) - len(tail)} of 2000 items cut" in gap and len(shorter) > 3400
    assert json.JSONDecoder().raw_decode(opened(engine, gap)[0])[0] == ROWS[at]


def test_json_inside_a_json_string_stays_valid_at_both_levels(engine):
    shorter = cut(engine, json.dumps({"type": "text", "text": json.dumps(ROWS, ensure_ascii=False)}))
    rows = json.loads(json.loads(shorter)["text"])
    at = [type(row) for row in rows].index(str)
    assert at and opened(engine, shorter)[0].startswith(f'{{\\"id\\": \\"row-{at}\\"')


def test_a_log_inside_json_keeps_its_error(engine):
    log = f"{output(1, 900)}\nerror: no currency\n{output(2, 900)}"
    value = json.loads(cut(engine, json.dumps({"stdout": log, "exit_code": 1})))
    assert value["exit_code"] == 1 and "\nerror: no currency\n" in value["stdout"]
    first_gap = opened(engine, value["stdout"])[0]
    assert log[value["stdout"].index("[... ") :].startswith(first_gap.partition("\\n")[0])


def test_json_after_an_exit_code_is_cut_as_json(engine):
    frame, _, rest = cut(engine, f"Process exited with code 0\nOutput:\n{json.dumps(ROWS)}\n").partition("Output:\n")
    assert frame == "Process exited with code 0\n" and json.loads(rest)[0] == ROWS[0]


def test_a_result_that_came_as_a_value_is_cut_as_json(engine):
    messages = [*GEMINI.opening(), *GEMINI.round(Use("1", "x"))]
    messages[-1]["parts"][0]["functionResponse"]["response"] = {"items": ROWS, "total": 2000}
    (shorter,) = GEMINI.texts(engine.fit_context(messages, max_bytes=4000).messages)
    at = [type(row) for row in json.loads(shorter)["items"]].index(str)
    assert re.match(rf'{{\s*"id": "row-{at}"', opened(engine, shorter)[0])


def any_value(rng, depth):
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return [
            rng.random(),
            rng.choice([None, True]),
            rng.choice(['é\n"😀', "word ", BLOB[:9]]) * rng.choice([1, 400]),
        ][kind]
    items = [any_value(rng, depth - 1) for _ in range(rng.choice([0, 1, 3, 50 // depth]))]
    return items if kind == 3 else {f"k{index}": item for index, item in enumerate(items)}


@pytest.mark.parametrize("seed", range(60))
def test_any_json_fits_stays_valid_and_shows_that_it_is_cut(engine, seed):
    rng = random.Random(seed)
    value = [any_value(rng, 3) for _ in range(rng.choice([1, 2, 30]))]
    text = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
    shorter = cut(engine, text, rng.choice([256, 1000, 5000]))
    json.loads(shorter)
    assert shorter == text or (all(opened(engine, shorter)) and read_calls(shorter))


def page_of(paragraphs):
    body = "".join(f'<p class="a b c">Paragraph {number} &amp; <b>more</b></p>\n' for number in range(paragraphs))
    return (
        f"<!DOCTYPE html><html><head><title>Fares</title><style>{'.a { color: red }' * 900}</style></head><body>"
        f'<script>let a = "<p>";</script><h2>Bags</h2><a href="/rules">Rules</a>{body}'
        "<table><tr><td>One</td><td>30</td></tr></table></body></html>"
    )


def test_html_keeps_its_text_and_not_its_styles(engine):
    note, *lines = cut(engine, page_of(2)).split("\n")
    assert lines == ["Fares", "## Bags", "Rules (/rules)", "Paragraph 0 & more", "Paragraph 1 & more", "One | 30"]
    assert opened(engine, note)[0].startswith("<!DOCTYPE html>")


def test_a_gap_in_the_text_of_a_page_opens_its_markup(engine):
    shorter = cut(engine, page_of(3000))
    last_shown = int(re.search(r"(\d+) & more\n\[\.\.\.", shorter)[1])
    assert f"Paragraph {last_shown + 1} " in opened(engine, shorter)[1][:100]


def diff_of(files, lines):
    hunk = "@@ -1 +1 @@\n" + "+a line that was added\n" * lines
    return "".join(f"diff --git a/f{n}.py b/f{n}.py\n--- a/f{n}.py\n+++ b/f{n}.py\n{hunk}" for n in range(files))


@pytest.mark.parametrize("files", [2, 12, 100])
def test_a_diff_keeps_the_header_of_every_file(engine, files):
    shorter = cut(engine, "commit 1\n\n" + diff_of(files, 300))
    assert re.findall(r"(?m)^diff --git a/f(\d+)", shorter) == [str(number) for number in range(files)]
    assert len(read_calls(shorter)) == (files if files < 100 else 1)


def test_a_diff_of_more_files_than_fit_says_how_many_there_are(engine):
    shorter = cut(engine, diff_of(1000, 2))
    shown = shorter.partition("\n")[2].partition("[... ")[0].count("\n")
    assert "1000 files" in shorter and opened(engine, shorter)[1].startswith(f"diff --git a/f{shown}.py")


@pytest.mark.parametrize("blob", [BLOB, "\n".join(re.findall(".{1,76}", BLOB)), BLOB.replace("+", "-")])
@pytest.mark.parametrize("frame", ["before\n{0}\nbetween them\n{0}\nafter it", '{{"before": "{0}", "after it": 1}}'])
def test_base64_gives_way_to_the_text_around_it(engine, frame, blob):
    shorter = cut(engine, frame.format(blob if "{{" not in frame else json.dumps(blob)[1:-1]))
    assert not re.search(r"[\w+/-]{25}", shorter) and "before" in shorter and "after it" in shorter
    assert opened(engine, shorter)[0].startswith(blob[:70])


@pytest.mark.parametrize("max_bytes", range(300, 3000, 170))
def test_short_base64_is_whole_or_gone(engine, max_bytes):
    shorter = cut(engine, f"key {BLOB[:400]} and {BLOB[:1500]} then " * 50, max_bytes)
    assert set(re.findall(r"[\w+/]{25,}", shorter)) <= {BLOB[:400]}
