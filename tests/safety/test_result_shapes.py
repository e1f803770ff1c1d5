"""A result shrinks within the shape that its reader checks, and is known again when the host sends it back."""

import base64
import zlib

import pytest

from mcp_context import Engine
from tests.core.dialects import AI_SDK, ANTHROPIC, BINDING_MODEL, RESPONSES, Use, all_text, output, png
from tests.core.support import original_media, refs_in

SCREEN = f"data:image/png;base64,{png(1280, 800)}"


@pytest.fixture
def engine():
    with Engine(":memory:") as engine:
        yield engine


def fold(engine, messages, **options):
    """Also checks that a host which keeps the reply gets it back as it is, and can still have the originals."""
    options |= {"keep_rounds": 1, "timing": "now", "conversation": "c"}
    reply = engine.fold_history(messages, **options)
    again = engine.fold_history(reply.messages, **options)
    assert (again.messages, again.refs) == (reply.messages, [])
    if "model" not in options:
        assert engine.fold_history(reply.messages, **options | {"keep_rounds": 0}).messages == messages
    return reply


def with_ai_sdk_output(value):
    messages = AI_SDK.conversation(2)
    AI_SDK.envelopes(messages)[0]["output"] = {"type": "json", "value": value}
    return messages


def shell(text, errors=""):
    outcomes = [{"type": "exit", "exitCode": 1}, {"type": "timeout"}]
    return {
        "output": [
            {"stdout": out, "stderr": errors, "outcome": each} for out, each in zip((text, ""), outcomes, strict=True)
        ]
    }


@pytest.mark.parametrize(
    "shape",
    [shell, lambda text: {"status": "failed", "output": text}, lambda text: {"output": text}],
    ids=["shell", "apply_patch", "local_shell"],
)
def test_an_output_that_the_ai_sdk_validates_keeps_its_shape(engine, shape):
    reply = fold(engine, with_ai_sdk_output(shape(output("old"))))
    value = AI_SDK.envelopes(reply.messages)[0]["output"]["value"]
    (card,) = [line for line in all_text(value).splitlines() if "ref=" in line]
    assert value == shape(card)


def text_in_png(url):
    data, at, chunks = base64.b64decode(url.removeprefix("data:image/png;base64,")), 8, {}
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        assert zlib.crc32(data[at + 4 : end]).to_bytes(4) == data[end : end + 4]
        chunks[data[at + 4 : at + 8]], at = data[at + 8 : end], end + 4
    assert list(chunks) == [b"IHDR", b"iTXt", b"IDAT", b"IEND"]
    assert len(zlib.decompress(chunks[b"IDAT"])) == 32 * 33
    return chunks[b"iTXt"].decode()


def screenshots(count, **source):
    items = RESPONSES.opening()
    for n in range(count):
        items += [
            {"type": "computer_call", "call_id": f"c{n}", "action": {"type": "screenshot"}},
            {"type": "computer_call_output", "call_id": f"c{n}", "output": {"type": "computer_screenshot"} | source},
        ]
    return items


@pytest.mark.parametrize("source", [{"image_url": SCREEN}, {"file_id": "file-1"}], ids=["inline", "uploaded"])
def test_an_old_screenshot_becomes_a_blank_image(engine, source):
    reply = fold(engine, screenshots(2, **source))
    old, new = (item["output"] for item in RESPONSES.envelopes(reply.messages))
    assert (old.keys(), new) == ({"type", "image_url"}, {"type": "computer_screenshot"} | source)
    assert refs_in(text_in_png(old["image_url"])) == reply.refs


def test_a_hundred_screenshots_fit(engine):
    reply = engine.fit_context(screenshots(100, image_url=SCREEN), context_window=32_000)
    assert reply.action == "send"
    assert original_media(engine, reply.refs[0]) == [png(1280, 800)]


def test_so_does_one_of_the_ai_sdks(engine):
    checks = {"acknowledgedSafetyChecks": [{"id": "s"}]}
    reply = fold(engine, with_ai_sdk_output({"output": {"type": "computer_screenshot", "imageUrl": SCREEN}} | checks))
    value = AI_SDK.envelopes(reply.messages)[0]["output"]["value"]
    assert refs_in(text_in_png(value.pop("output")["imageUrl"])) == reply.refs
    assert (value, original_media(engine, reply.refs[0])) == (checks, [png(1280, 800)])


def test_a_page_shrinks_around_the_browsers_state(engine):
    messages = ANTHROPIC.conversation(2, kind="image")
    state = {"type": "browser_state", "tabs": [{"tab_id": "1", "title": "Quarterly figures", "active": True}]}
    ANTHROPIC.envelopes(messages)[0]["content"].append(state)
    reply = fold(engine, messages)
    card, kept = ANTHROPIC.envelopes(reply.messages)[0]["content"]
    assert (refs_in(card), kept) == (reply.refs, state)
    assert reply.refs[0] in engine.grep_history("Quarterly")


def test_a_list_of_tabs_alone_stays(engine):
    messages = ANTHROPIC.conversation(2)
    ANTHROPIC.envelopes(messages)[0]["content"] = [{"type": "browser_state", "tabs": [{"title": output(0)}]}]
    assert fold(engine, messages).messages == messages


@pytest.mark.parametrize("kind", ["program_output", "an_item_to_come"])
def test_an_item_that_stays_whole_can_be_searched(engine, kind):
    messages = [*RESPONSES.conversation(1), {"type": kind, "call_id": "p", "result": "the total is 300000"}]
    assert engine.fold_history(messages).messages == messages
    assert "300000" in engine.grep_history("the total is")


def through_openrouter(message, detail):
    options = {"providerOptions": {"openrouter": {"reasoning_details": [detail]}}}
    content = [{"type": "reasoning", "text": "Hmm."} | options, *(block | options for block in message["content"])]
    return message | options | {"content": content}


def through_bedrock(message, detail):
    thinking = {"type": "reasoning_content", "reasoning_content": {"text": "Hmm.", "signature": detail["signature"]}}
    return message | {"content": [thinking, *message["content"]]}


@pytest.mark.parametrize(
    ("dialect", "route", "format", "stays"),
    [
        (AI_SDK, through_openrouter, {"format": "anthropic-claude-v1"}, False),
        (AI_SDK, through_openrouter, {}, False),
        (AI_SDK, through_openrouter, {"format": "google-gemini-v1"}, True),
        (ANTHROPIC, through_bedrock, {}, False),
    ],
)
def test_only_claudes_thinking_goes_after_a_fold_whatever_gateway_carries_it(engine, dialect, route, format, stays):
    (call, result), detail = dialect.round(Use("b", "ok")), {"type": "reasoning.text", "signature": "c2ln"} | format
    messages = [*dialect.conversation(1), route(call, detail), result]
    reply = fold(engine, messages, model=BINDING_MODEL)
    assert reply.refs
    assert reply.messages[-2] == (messages[-2] if stays else call)
