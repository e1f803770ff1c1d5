"""How large a request is, how large it may be, and which refusals say that it is too large."""

import base64
import io
import wave
import zlib

import pytest

from mcp_context import Engine
from mcp_context.formats import models
from mcp_context.formats.overflow import overflow_in
from tests.core.dialects import ANTHROPIC, OPENAI

REFUSALS = [
    (400, "prompt token count of 6100 exceeds the limit of 4096", "tokens", 4096),
    (400, "Your request exceeded model token limit: 4096 (requested: 6100)", "tokens", 4096),
    (400, "The input (6100 tokens) is longer than the model's context length (4096 tokens).", "tokens", 4096),
    (400, "invalid params, context window exceeds limit", "tokens", None),
    (400, "The number of tokens to keep from the initial prompt is greater than the context length", "tokens", None),
    (400, "Please shorten it. Current length is 6100 while limit is 4096", "tokens", 4096),
    (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 6100 `inputs` tokens", "tokens", 4096),
    (400, "Range of input length should be [1, 4096]", "tokens", 4096),
    (400, "Too many input tokens.", "tokens", None),
    (413, "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000", "tokens", 6000),
    (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 3000, Requested 9000.", "tokens", 3000),
    (413, {"error": {"type": "request_too_large", "message": "Request exceeds the maximum size"}}, "bytes", None),
    (413, "", "bytes", None),
    (None, "<html><title>413 Request Entity Too Large</title></html>", "bytes", None),
    (400, "Request payload size exceeds the limit: 20971520 bytes.", "bytes", 20_971_520),
    (400, "image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes", "bytes", 5_242_880),
    (400, "Invalid 'input[9].output': string too long. Expected a string with maximum length 2000", "bytes", 2000),
    (400, "too many images and documents: 120 + 0 > 100", "images", 100),
    (400, "Too much media: 0 document pages + 107 images > 100", "images", 100),
    (400, "At most 4 image(s) may be provided in one request.", "images", 4),
    (400, "Exceeded limit on max data-uri per request: 250", "images", 250),
    (400, "An image's dimensions exceed max allowed size for many-image requests: 2000 pixels", "images", 20),
    (400, "A maximum of 100 PDF pages may be provided.", "pages", 100),
    (400, "Too much media: 130 document pages + 0 images > 100", "pages", 100),
    (400, "The document contains 1200 pages which exceeds the supported page limit of 1000.", "pages", 1000),
]


@pytest.fixture
def engine():
    with Engine(":memory:") as engine:
        yield engine


@pytest.mark.parametrize(("status", "body", "unit", "most"), REFUSALS, ids=lambda value: str(value)[:30])
def test_a_refusal_that_less_content_would_mend_is_seen_with_its_limit(engine, status, body, unit, most):
    assert engine.fit_context(OPENAI.conversation(12), error={"status": status, "body": body}).overflow
    found = overflow_in(status, body)
    assert (found.of, found.most) == (unit, most)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000."),
        (429, "Rate limit reached on requests per min (RPM): Limit 3, Used 3, Requested 1."),
        (400, "input token limit exceeded for this minute"),
        (400, "Invalid 'user': string too long. Expected a string with maximum length 64 (string_above_max_length)"),
        (400, "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64"),
        (400, "Could not process image"),
    ],
)
def test_other_refusals_are_not(status, body):
    assert overflow_in(status, body) is None


@pytest.mark.parametrize("last", ["message", "fallback_message"])
def test_a_usage_that_sums_several_samplings_counts_as_the_last(engine, last):
    messages = ANTHROPIC.opening() + ANTHROPIC.talk(12)
    one = {"input_tokens": engine.fit_context(messages, conversation="measure").tokens_before, "output_tokens": 9}
    iterations = [*[{"type": "message"} | one] * 3, {"type": last} | one, {"type": "compaction", "input_tokens": 5}]
    usage = {"input_tokens": 4 * one["input_tokens"], "output_tokens": 36, "iterations": iterations}
    for name, given in (("anthropic", usage), ("ai-sdk", {"inputTokens": usage["input_tokens"], "raw": usage})):
        assert engine.fit_context(messages, conversation=name, context_window=20_000, usage=given).action == "send"


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("gpt-5", 272_000),
        ("openai:gpt-5.4-mini", 272_000),
        ("openai/gpt-6.2-sol", 922_000),
        ("gpt-4.1", 1_000_000),
        ("gemini-2.5-pro", 1_048_576),
        ("models/gemini-3.1-pro-preview", 1_048_576),
        ("claude-sonnet-4-5", 200_000),
        ("claude-sonnet-4-5[1m]", 1_000_000),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", 1_000_000),
        ("opus[1m]", 1_000_000),
    ],
)
def test_a_models_window_is_what_a_request_may_hold(model, window):
    assert models.facts(model).window == window


def test_claude_has_a_margin_by_its_tokenizer():
    names = [
        "claude-opus-4-7",
        "claude-fable-5",
        "claude-next",
        "claude-sonnet-4-20250514",
        "claude-3-5-haiku",
        "gpt-5",
    ]
    assert [models.token_ratio(name) for name in names] == [1.55, 1.55, 1.55, 1.2, 1.2, 1]


def size_with(engine, mime, data):
    inline = {"mimeType": mime, "data": base64.b64encode(data).decode()}
    return engine.fold_history([{"role": "user", "parts": [{"inlineData": inline}]}]).tokens_before


def pdf_with_an_object_stream(pages):
    kids = " ".join(f"{3 + n} 0 R" for n in range(pages))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {pages}/Kids[{kids}]>>"]
    objects += ["<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>"] * pages
    index = "".join(f"{n + 1} {sum(map(len, objects[:n]))} " for n in range(len(objects)))
    packed, holder = zlib.compress((index + "".join(objects)).encode()), len(objects) + 1

    def stream(number, keys, data):
        return f"{number} 0 obj\n<<{keys}/Length {len(data)}>>\nstream\n".encode() + data + b"\nendstream\nendobj\n"

    head = b"%PDF-1.5\n"
    body = head + stream(holder, f"/Type/ObjStm/N {len(objects)}/First {len(index)}/Filter/FlateDecode", packed)
    rows = [(0, 0, 0), *((2, holder, n) for n in range(len(objects))), (1, len(head), 0), (1, len(body), 0)]
    table = b"".join(bytes([kind]) + where.to_bytes(2) + bytes([n]) for kind, where, n in rows)
    references = stream(holder + 1, f"/Type/XRef/Size {len(rows)}/W[1 2 1]/Root 1 0 R", table)
    return body + references + f"startxref\n{len(body)}\n%%EOF\n".encode()


def test_a_pdf_counts_by_its_pages_however_they_are_packed(engine):
    one, eighty = (size_with(engine, "application/pdf", pdf_with_an_object_stream(pages)) for pages in (1, 80))
    assert eighty == pytest.approx(80 * one, rel=0.01)
    assert size_with(engine, "application/pdf", b"%PDF-1.5 damaged") == one


def ten_minutes_of_audio():
    with wave.open(file := io.BytesIO(), "wb") as audio:
        audio.setparams((1, 1, 100, 0, "NONE", ""))
        audio.writeframes(bytes(600 * 100))
    return file.getvalue()


def a_minute_of_video():
    def box(kind, data):
        return (8 + len(data)).to_bytes(4) + kind + data

    header = bytes(12) + (1000).to_bytes(4) + (60_000).to_bytes(4) + bytes(80)
    return box(b"ftyp", b"isom\0\0\0\0isommp42") + box(b"moov", box(b"mvhd", header))


def test_recordings_count_by_their_length(engine):
    assert size_with(engine, "audio/wav", ten_minutes_of_audio()) == pytest.approx(600 * 32, abs=10)
    assert size_with(engine, "video/mp4", a_minute_of_video()) == pytest.approx(60 * 300, abs=10)
    audio = {"format": "wav", "data": base64.b64encode(ten_minutes_of_audio()).decode()}
    message = {"role": "user", "content": [{"type": "input_audio", "input_audio": audio}]}
    assert engine.fold_history([message]).tokens_before == pytest.approx(600 * 32, abs=10)


def test_a_generated_image_does_not_count_as_text(engine):
    item = {"type": "image_generation_call", "id": "ig", "result": base64.b64encode(bytes(range(256)) * 999).decode()}
    assert engine.fold_history([item]).tokens_before < 2000
