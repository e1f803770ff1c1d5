import random
from importlib.resources import files

import pytest
import tiktoken
from tiktoken import load
from tiktoken_ext import openai_public

from mcp_context.conversation import tokens
from tests.core.dialects import ANTHROPIC, DIALECTS, Use, output, png
from tests.core.support import size_of


@pytest.fixture(scope="module")
def reference():
    """tiktoken's own definition of o200k_base, which checks our copy of the vocabulary in place of a download."""

    def read_our_copy(_, expected_hash):
        data = files("mcp_context").joinpath("data/o200k_base.tiktoken").read_bytes()
        assert load.check_hash(data, expected_hash)
        return data

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load, "read_file_cached", read_our_copy)
        return tiktoken.Encoding(**openai_public.o200k_base())


def test_counts_equal_tiktokens_own(reference):
    pieces = [
        "it's",
        "WE'LL",
        "camelCase",
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "12345",
        "日本語",
        "é",
        "😀",
        "/",
        "{}",
        "ǅ",
        "\0",
    ]
    rng = random.Random(0)
    texts = ["", "<|endoftext|>", *("".join(rng.choices(pieces, k=size)) for size in [30] * 200 + [100_000])]
    for text in [*texts, output("long", 6000)]:
        assert tokens.count(text) == len(reference.encode_ordinary(text))


@pytest.mark.parametrize("dialect", [each for each in DIALECTS if each.has_images], ids=repr)
def test_an_image_counts_by_its_pixels_and_not_by_its_bytes(engine, dialect):
    def size(image):
        return size_of(engine, dialect.round(Use("a", "shot", "image", image=image)))

    assert size(png(280, 280)) == size(png(280, 280, noise=100_000))
    assert size(png(560, 560)) - size(png(280, 280)) == 20 * 20 - 10 * 10


@pytest.mark.parametrize(
    "image", ["not base64 é", "QUJD" * 50_000, png(0, 0), png(9, 9)[:24]], ids=lambda data: data[:12]
)
def test_a_damaged_image_counts_as_an_ordinary_one(engine, image):
    assert 1000 < size_of(engine, ANTHROPIC.round(Use("a", "shot", "image", image=image))) < 2000


@pytest.mark.parametrize("dialect", [each for each in DIALECTS if each.format != "openai"], ids=repr)
def test_a_signature_is_not_text(engine, dialect):
    short, long = (engine.fold_history(dialect.round(Use("a", "ok"), signature="Qz9" * n)) for n in (1, 1000))
    assert short.tokens_before == long.tokens_before
