import random
import re

import pytest

from tests.core.dialects import output
from tests.core.support import original_text, pages, read_calls

_GAP = re.compile(r"\[[^\[\]\n]*read_history\([^)]*\)\]\n")
_PIECES = [
    "word ",
    "é",
    "日本語",
    "😀",
    "\n",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "12",
    "error: bad ",
    "FAILED ",
    "x" * 300,
    "\u2028",
]


def test_a_text_that_fits_comes_back_as_it_is(engine):
    reply = engine.truncate_output("é" * 10_000)
    assert (reply.text, reply.truncated, reply.ref) == ("é" * 10_000, False, None)


def test_one_byte_more_is_cut_and_its_size_is_given(engine):
    text = "é" * 10_000 + "!"
    reply = engine.truncate_output(text)
    assert reply.truncated
    assert "20001" in reply.text
    assert original_text(engine, reply.ref) == text


def test_head_and_tail_are_whole_lines_and_fill_most_of_the_room(engine):
    text = output("log", 2000)
    cut = engine.truncate_output(text, max_bytes=4000).text
    head, tail = _GAP.split(cut)
    assert text.startswith(head)
    assert head.endswith("\n")
    assert text.endswith(f"\n{tail}")
    assert 3600 < len(cut) <= 4000


@pytest.mark.parametrize(
    "line", ["src/a.c:12: error: no such member", "FAILED test_a.py::test_b", "Traceback (most recent call last):"]
)
def test_an_error_line_survives_among_lines_that_only_mention_errors(engine, line):
    noise = "\n".join(f"compiled error_{n}/handler.c with 0 errors" for n in range(1500))
    assert f"\n{line}\n" in engine.truncate_output(f"{noise}\n{line}\n{noise}", max_bytes=2000).text


def test_an_inline_image_is_never_cut_in_two(engine):
    image = "data:image/png;base64," + "QUJD" * 2000
    assert "QUJD" not in engine.truncate_output(f"see {image} and {image} there", max_bytes=3000).text


@pytest.mark.parametrize("seed", range(120))
def test_any_text_fits_and_is_rebuilt_from_what_is_kept_and_what_the_markers_read(engine, seed):
    rng = random.Random(seed)
    pieces = rng.sample(_PIECES, rng.randint(1, len(_PIECES)))
    max_bytes = rng.choice([256, 300, 1000, 5000])
    text = "".join(rng.choices(pieces, k=rng.choice([300, 1200, 6000] if len(max(pieces, key=len)) < 99 else [300])))
    reply = engine.truncate_output(text, max_bytes=max_bytes)
    assert len(reply.text.encode()) <= max_bytes
    assert reply.truncated == (len(text.encode()) > max_bytes)

    position = 0
    kept, markers = _GAP.split(reply.text), _GAP.findall(reply.text)
    for piece, marker in zip(kept, markers, strict=False):
        (call,) = read_calls(marker)
        piece = piece[:-1] if "offset" in call else piece
        assert text.startswith(piece, position)
        position += len(piece)
        size = int(re.search(r"\d+", marker)[0])
        gap = text[position:].encode()[:size].decode()
        read = ""
        for page in pages(engine, **call):
            read += page
            if len(read) >= len(gap):
                break
        assert (read + "\n").startswith(gap)
        if gap.endswith("\n") and "lines" in call:
            assert call["lines"] == gap.count("\n")
        position += len(gap)
    assert text[position:] == kept[-1]


def test_a_markers_call_gives_exactly_the_missing_lines(engine):
    text = output("log", 100)
    cut = engine.truncate_output(text, max_bytes=1000).text
    head, tail = _GAP.split(cut)
    assert head + next(pages(engine, **read_calls(cut)[0])) + tail == text


@pytest.mark.parametrize("tool", ["read_history", "mcp__context__grep_history", "context_read_history"])
def test_what_the_model_read_back_is_not_cut(engine, tool):
    assert not engine.truncate_output(output(1), max_bytes=256, tool=tool).truncated
