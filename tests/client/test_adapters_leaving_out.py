"""Through an adapter, messages may leave the request from anywhere, and a user's own may be cut."""

import json
from base64 import b64decode

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic_ai import messages as ai

from tests.client.histories import PIXEL
from tests.client.loops import FRAMEWORKS, ON_CLAUDE
from tests.client.provider import FACT, TASK, Reader, log_page
from tests.client.test_adapters import langchain_on_responses, pydantic_ai_on_responses
from tests.safety.frameworks import sent_by_langchain, sent_by_pydantic_ai, sent_by_the_agents_sdk

every_agent = pytest.mark.parametrize("agent", [*FRAMEWORKS, pydantic_ai_on_responses, langchain_on_responses])
PASTE = log_page(1, 900)
TIGHT = {"context_window": 8000}
IMAGE = ai.BinaryImage(b64decode(PIXEL), media_type="image/png")


def calls_in(request):
    return json.dumps(request.get("messages") or request["input"]).count('"read_log"')


@every_agent
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_old_rounds_leave_with_no_summary_and_the_provider_takes_what_is_left(agent, stream, provider, client):
    provider.script, notes = Reader(rounds=30), []

    said = agent(client, lines=12, stream=stream, context_window=4500, on_fit=lambda reply: notes.append(reply.note))

    assert said.endswith(f"The passphrase is {FACT}.")
    assert (provider.summarized, provider.refused) == (0, {})
    assert provider.script.saw_fact_before_searching is False
    assert calls_in(provider.requests[-1]) < 25
    assert any("Left" in note for note in notes)
    if agent in ON_CLAUDE:
        assert provider.thinking_kept > 15


@pytest.mark.parametrize("agent", FRAMEWORKS)
def test_with_keep_messages_every_round_stays(agent, provider, client):
    provider.script = Reader(rounds=30)

    assert agent(client, lines=12, context_window=4500, keep_messages=True) == f"The passphrase is {FACT}."
    assert calls_in(provider.requests[-1]) == 30


@pytest.mark.parametrize("as_blocks", [False, True])
def test_langchain_cuts_a_paste_and_keeps_the_messages_id_and_image(client, as_blocks):
    image = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}
    content = [{"type": "text", "text": "See:"}, image, {"type": "text", "text": PASTE}] if as_blocks else PASTE
    pasted = HumanMessage(content, id="pasted", name="ann")

    *earlier, cut = sent_by_langchain(client, [HumanMessage(TASK), AIMessage("Show me."), pasted], **TIGHT)

    assert [message.text for message in earlier] == [TASK, "Show me."]
    assert (cut.id, cut.name, type(cut.content), pasted.content) == ("pasted", "ann", type(content), content)
    assert "ref=" in cut.text
    assert len(cut.text) < len(PASTE) / 2
    assert not as_blocks or (image in cut.content and cut.text.startswith("See:"))


def test_pydantic_ai_cuts_a_paste_beside_a_result_and_keeps_the_result_and_the_image(client):
    result = ai.ToolReturnPart("read_log", "fine", "c")
    history = [
        ai.ModelRequest.user_text_prompt(TASK),
        ai.ModelResponse([ai.ToolCallPart("read_log", {}, "c")]),
        ai.ModelRequest([result, ai.UserPromptPart([PASTE, IMAGE])]),
    ]

    _, _, kept, *said = sent_by_pydantic_ai(client, history, **TIGHT)

    items = [item for part in said for item in (part.content if isinstance(part.content, list) else [part.content])]
    text = "\n".join(item for item in items if isinstance(item, str))
    assert (kept, items.count(IMAGE), text.count("Go on.")) == (result, 1, 1)
    assert "ref=" in text
    assert len(text) < len(PASTE) / 2


def test_the_agents_sdk_cuts_a_paste_and_keeps_its_image(client):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"}

    [cut] = sent_by_the_agents_sdk(
        client, [{"role": "user", "content": [{"type": "input_text", "text": PASTE}, image]}], **TIGHT
    )

    text, kept = cut["content"]
    assert (text["type"], kept) == ("input_text", image)
    assert "ref=" in text["text"]


def test_a_message_that_held_only_images_keeps_its_place_when_they_go(client):
    screens = [{"type": "image", "url": f"https://example.com/{n}.png"} for n in range(12)]
    turns = [each for screen in screens for each in (AIMessage("Next."), HumanMessage([screen], id=screen["url"]))]

    sent = sent_by_langchain(client, [HumanMessage(TASK), *turns], **TIGHT)

    assert [message.type for message in sent] == ["human", *["ai", "human"] * 12]
    assert "ref=" in sent[2].text
    assert (sent[2].id, sent[-1]) == (turns[1].id, turns[-1])


def test_system_messages_outlive_the_messages_around_them(client):
    talk = [each for page in range(12) for each in (AIMessage(log_page(page, 80)), HumanMessage("Go on."))]
    rule = SystemMessage("Answer in French.")

    sent = sent_by_langchain(client, [HumanMessage(TASK), *talk[:2], rule, *talk[2:]], **TIGHT)

    assert (sent[0].text, sent[2], sent[-2:]) == (TASK, rule, talk[-2:])
    assert "left out" in sent[1].text


def test_pydantic_ai_keeps_the_system_part_of_a_request_whose_prompt_is_left_out(client):
    history = [ai.ModelRequest.user_text_prompt(TASK)]
    for page in range(12):
        rule = [ai.SystemPromptPart("Answer in French.")] if page == 1 else []
        history += (
            ai.ModelResponse([ai.TextPart(log_page(page, 80))]),
            ai.ModelRequest([*rule, ai.UserPromptPart("On.")]),
        )

    sent = [str(part.content) for part in sent_by_pydantic_ai(client, history, **TIGHT)]

    assert log_page(2, 80) not in sent
    assert (sent[0], "left out" in sent[1], sent[2]) == (TASK, True, "<system>Answer in French.</system>")


@every_agent
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_chapters_take_rounds_of_parallel_calls_from_the_middle(agent, stream, provider, client):
    provider.script, notes = Reader(rounds=40, at_once=2), []

    said = agent(client, lines=6, stream=stream, context_window=12_000, on_fit=lambda reply: notes.append(reply.note))

    assert said.endswith(f"The passphrase is {FACT}.")
    assert (provider.summarized, provider.refused) == (0, {})
    assert any("chapter" in note for note in notes)
    assert "Next is page 1." in str(provider.requests[-1])
    assert calls_in(provider.requests[-1]) < 70


def test_a_chapter_goes_around_what_a_user_said_beside_a_result(client):
    history, notes = [ai.ModelRequest.user_text_prompt(TASK)], []
    for page in range(60):
        said = [ai.UserPromptPart(f"Remark {page}.")] if page % 10 == 5 else []
        history.append(ai.ModelResponse([ai.ToolCallPart("write", {"text": log_page(page, 8)}, f"c{page}")]))
        history.append(ai.ModelRequest([ai.ToolReturnPart("write", log_page(page, 8), f"c{page}"), *said]))

    sent = sent_by_pydantic_ai(client, history, context_window=16_000, on_fit=lambda reply: notes.append(reply.note))

    calls, results = (
        [part.tool_call_id for part in sent if isinstance(part, kind)] for kind in (ai.ToolCallPart, ai.ToolReturnPart)
    )
    prompts = [part.content for part in sent if isinstance(part, ai.UserPromptPart)]
    assert "chapter" in notes[0]
    assert calls == results
    assert len(calls) < 50
    assert prompts[:8] == [TASK, *(f"Remark {page}." for page in range(5, 60, 10)), "Go on."]
