"""Through an adapter, a result keeps the shape that its reader checks, and a request keeps its state."""

import base64
import json
import typing

import pytest
from agents.items import TResponseInputItem
from langchain_core.messages import AIMessage, ContentBlock, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic_ai import messages as ai
from pydantic_ai.computer_use import ComputerCallPart, ComputerReturnPart

from tests.client.conftest import client as client
from tests.client.histories import PIXEL
from tests.client.loops import CLAUDE, GPT
from tests.client.provider import SUMMARY, TASK, log_page
from tests.safety.frameworks import sent_by_langchain, sent_by_pydantic_ai, sent_by_the_agents_sdk

LONG = log_page(1, 900)
TIGHT = {"context_window": 8000}
SUMMARIZING = {"summarize_at_tokens": 3000}
SCREEN = f"data:image/png;base64,{PIXEL}"


def langchain_rounds(count=6, said=""):
    for page in range(10, 10 + count):
        yield AIMessage(said, tool_calls=[{"id": f"c{page}", "name": "read_log", "args": {"page": page}}])
        yield ToolMessage(log_page(page, 200), tool_call_id=f"c{page}")


def pydantic_ai_rounds(count=6):
    for page in range(10, 10 + count):
        yield ai.ModelResponse([ai.ToolCallPart("read_log", {"page": page}, f"c{page}")])
        yield ai.ModelRequest([ai.ToolReturnPart("read_log", log_page(page, 200), f"c{page}")])


def langchain_talk():
    return [each for page in range(6) for each in (AIMessage(log_page(page, 80)), HumanMessage("Go on."))]


def pydantic_ai_talk():
    for page in range(6):
        yield ai.ModelResponse([ai.TextPart(log_page(page, 80))])
        yield ai.ModelRequest.user_text_prompt("Go on.")


def as_responses_input(messages):
    return ChatOpenAI(model=GPT, api_key="none", use_responses_api=True)._get_request_payload(messages)["input"]


def only(parts, kind):
    (part,) = (part for part in parts if isinstance(part, kind))
    return part


def tool_search():
    found = {"discovered_tools": [{"name": f"tool_number_{number}"} for number in range(300)]}
    return [
        ai.ModelRequest.user_text_prompt(TASK),
        ai.ModelResponse([ai.ToolSearchCallPart(args={"queries": ["tools"]}, tool_call_id="s")]),
        ai.ModelRequest([ai.ToolSearchReturnPart(content=found, tool_call_id="s")]),
    ]


@pytest.mark.parametrize(("later", "options"), [(pydantic_ai_rounds, TIGHT), (pydantic_ai_talk, SUMMARIZING)])
def test_pydantic_ais_tool_search_outlives_folds_and_summaries(client, later, options):
    sent = sent_by_pydantic_ai(client, [*tool_search(), *later()], **options)

    assert "ref=" in str(sent) or SUMMARY in str(sent)
    assert len(only(sent, ai.ToolSearchReturnPart).typed_content["discovered_tools"]) == 300
    assert only(sent, ai.ToolSearchCallPart)


def test_a_folded_screenshot_is_still_a_computers_result_to_pydantic_ai(client):
    screen = ai.BinaryImage(base64.b64decode(PIXEL), media_type="image/png")
    history = [
        ai.ModelRequest.user_text_prompt(TASK),
        ai.ModelResponse([ComputerCallPart("computer", {"actions": []}, "s")]),
        ai.ModelRequest([ComputerReturnPart("computer", [log_page(1), screen], "s")]),
    ]

    sent = sent_by_pydantic_ai(client, [*history, *pydantic_ai_rounds()], **TIGHT)

    (text,) = only(sent, ComputerReturnPart).typed_content
    assert "ref=" in text


@pytest.mark.parametrize(
    "content",
    [
        SCREEN,
        [{"type": "input_image", "image_url": SCREEN}],
        [
            {
                "type": "non_standard",
                "value": {
                    "type": "computer_call_output",
                    "call_id": "s",
                    "output": {"type": "computer_screenshot", "image_url": SCREEN},
                },
            }
        ],
    ],
)
def test_langchain_answers_a_computer_call_with_an_image_even_once_it_is_folded(client, content):
    screenshot = base64.b64encode(base64.b64decode(PIXEL)[:16] + (2000).to_bytes(4) * 2 + LONG.encode()).decode()
    content = json.loads(json.dumps(content).replace(PIXEL, screenshot))
    call = {"type": "computer_call", "id": "cu", "call_id": "s", "action": {"type": "screenshot"}}
    result = ToolMessage(content, tool_call_id="s", additional_kwargs={"type": "computer_call_output"})

    sent = sent_by_langchain(client, [HumanMessage(TASK), AIMessage([call]), result, *langchain_rounds()], **TIGHT)

    (output,) = (item for item in as_responses_input(sent) if item["type"] == "computer_call_output")
    header, _, data = output["output"]["image_url"].partition(",")
    assert header == "data:image/png;base64"
    assert base64.b64decode(data).startswith(b"\x89PNG") and len(data) < 2000


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_result_of_langchains_custom_tool_is_cut_and_stays_one(client, wrapped):
    block = {"type": "custom_tool_call_output", "call_id": "s", "output": LONG}
    call = AIMessage(
        [{"type": "custom_tool_call", "call_id": "s", "name": "run", "input": "make"}],
        tool_calls=[{"id": "s", "name": "run", "args": {"__arg1": "make"}}],
    )
    result = ToolMessage([{"type": "non_standard", "value": block} if wrapped else block], tool_call_id="s")

    output = as_responses_input(sent_by_langchain(client, [HumanMessage(TASK), call, result]))[-1]

    assert output["type"] == "custom_tool_call_output"
    assert "ref=" in output["output"] and len(output["output"]) <= 20_000


CALLER = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}


@pytest.mark.parametrize(
    "block",
    [
        {"type": "tool_use", "id": "s", "name": "rows", "input": {}, "caller": CALLER},
        {"type": "tool_call", "id": "s", "name": "rows", "args": {}, "extras": {"caller": CALLER}},
        {"type": "function_call", "id": "fc", "call_id": "s", "name": "rows", "caller": {"type": "program"}},
    ],
)
def test_langchain_hands_a_program_its_result_whole(client, block):
    call = AIMessage([block], tool_calls=[{"id": "s", "name": "rows", "args": {}}])

    assert sent_by_langchain(client, [HumanMessage(TASK), call, ToolMessage(LONG, tool_call_id="s")])[-1].text == LONG


def test_pydantic_ai_hands_a_program_its_result_whole(client):
    call = ai.ToolCallPart("rows", {}, "s", provider_details={"anthropic_caller": CALLER})
    history = [
        ai.ModelRequest.user_text_prompt(TASK),
        ai.ModelResponse([call]),
        ai.ModelRequest([ai.ToolReturnPart("rows", LONG, "s")]),
    ]

    assert only(sent_by_pydantic_ai(client, history), ai.ToolReturnPart).content == LONG


def test_the_agents_sdk_hands_a_program_its_result_whole(client):
    call = {"type": "function_call", "call_id": "s", "name": "rows", "arguments": "{}", "caller": {"type": "program"}}
    result = {"type": "function_call_output", "call_id": "s", "output": LONG}

    assert sent_by_the_agents_sdk(client, [{"role": "user", "content": TASK}, call, result])[-1] == result


BEDROCK = {"model_provider": "bedrock_converse", "model_name": f"us.anthropic.{CLAUDE}"}
OPENROUTER = {"type": "reasoning.text", "text": "Hm.", "signature": "SEALED", "format": "anthropic-claude-v1"}


def after_a_cut(thought):
    """The first result is cut, so what was thought after seeing it whole is stale."""
    first = [
        AIMessage("", tool_calls=[{"id": "s", "name": "read_log", "args": {}}]),
        ToolMessage(LONG, tool_call_id="s"),
    ]
    return [HumanMessage(TASK), *first, AIMessage(**{"content": "Read."} | thought), HumanMessage("Go on.")]


def blocks(*thinking, **about):
    return {"content": [*thinking, {"type": "text", "text": "Read."}], "response_metadata": about}


@pytest.mark.parametrize(
    "thought",
    [
        blocks({"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": "SEALED"}}, **BEDROCK),
        blocks({"type": "reasoning_content", "reasoning_content": {"redacted_content": b"SEALED"}}, **BEDROCK),
        blocks({"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "SEALED"}}, **BEDROCK),
        blocks(
            {"type": "reasoning_content", "reasoning_content": {"text": "Hm."}},
            {"type": "reasoning_content", "reasoning_content": {"signature": "SEALED"}},
            **BEDROCK,
        ),
        {"additional_kwargs": {"reasoning_content": "Hm.", "reasoning_details": [OPENROUTER]}},
        {"additional_kwargs": {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "SEALED"}]}},
    ],
)
def test_langchain_drops_claudes_stale_thinking_in_any_spelling(client, thought):
    history = after_a_cut(thought)

    assert "SEALED" in repr(sent_by_langchain(client, history, max_bytes=100_000))
    sent = sent_by_langchain(client, history)
    assert "SEALED" not in repr(sent) and "Hm." not in repr(sent)
    assert sent[3].text == "Read."
    assert "SEALED" in repr(history)


@pytest.mark.parametrize(
    "thought",
    [
        blocks({"type": "thinking", "thinking": "Hm.", "signature": "SEALED"}, model_provider="google_genai"),
        blocks({"type": "reasoning", "summary": [], "encrypted_content": "SEALED"}, model_provider="openai"),
        {"additional_kwargs": {"reasoning_details": [OPENROUTER | {"format": "google-gemini-v1"}]}},
    ],
)
def test_langchain_keeps_other_models_reasoning(client, thought):
    assert "SEALED" in repr(sent_by_langchain(client, after_a_cut(thought)))


@pytest.mark.parametrize(
    ("model", "part"),
    [
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", {"provider_name": "bedrock"}),
        ("openrouter/auto", {"provider_name": "openrouter", "provider_details": {"format": "anthropic-claude-v1"}}),
    ],
)
def test_pydantic_ai_drops_claudes_stale_thinking_whatever_the_model_is_called(client, model, part):
    history = [
        ai.ModelRequest.user_text_prompt(TASK),
        ai.ModelResponse([ai.ToolCallPart("read_log", {}, "s")]),
        ai.ModelRequest([ai.ToolReturnPart("read_log", LONG, "s")]),
        ai.ModelResponse([ai.ThinkingPart("Hm.", signature="SEALED", **part), ai.TextPart("Read.")], model_name=model),
    ]

    assert "SEALED" in repr(sent_by_pydantic_ai(client, history, max_bytes=100_000))
    assert "SEALED" not in repr(sent_by_pydantic_ai(client, history))


@pytest.mark.parametrize(
    "signed",
    [
        {"encrypted_content": "SEALED", "provider_data": {"model": f"bedrock/{CLAUDE}"}},
        {"signature": "SEALED", "format": "anthropic-claude-v1"},
    ],
)
def test_the_agents_sdk_drops_claudes_stale_thinking_in_any_spelling(client, signed):
    items = [
        {"role": "user", "content": TASK},
        {"type": "function_call", "call_id": "s", "name": "read_log", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "s", "output": LONG},
        {"type": "reasoning", "id": "r", "summary": [], **signed},
        {"role": "assistant", "content": "Read."},
        {"role": "user", "content": "Go on."},
    ]

    assert sent_by_the_agents_sdk(client, items, max_bytes=100_000) == items
    assert "SEALED" not in repr(sent_by_the_agents_sdk(client, items))


@pytest.mark.parametrize(
    "state",
    [
        HumanMessage([{"type": "configuration_update", "reasoning": {"effort": "low"}}]),
        AIMessage([{"type": "mcp_list_tools", "id": "l", "server_label": "docs", "tools": []}]),
        AIMessage([{"type": "compaction", "id": "k", "encrypted_content": "SEALED"}]),
        AIMessage([{"type": "non_standard", "value": {"type": "mcp_tool_listing", "tools": []}}]),
    ],
)
def test_langchains_request_state_outlives_a_summary(client, state):
    sent = sent_by_langchain(client, [HumanMessage(TASK), AIMessage("Yes."), state, *langchain_talk()], **SUMMARIZING)

    assert SUMMARY in str(sent)
    assert state.content in [message.content for message in sent]


def test_langchain_neither_counts_nor_edits_what_claude_has_compacted(client):
    compacted = AIMessage([{"type": "compaction", "content": "So far, so good."}])
    history = [HumanMessage(TASK), *langchain_rounds(), compacted, HumanMessage("Go on.")]

    sent = sent_by_langchain(client, history, compaction=True, **TIGHT)

    assert [message.content for message in sent] == [message.content for message in history]


def test_pydantic_ai_neither_counts_nor_edits_what_the_provider_has_compacted(client):
    compacted = ai.ModelResponse([ai.CompactionPart("So far, so good.", provider_name="function")])
    history = [ai.ModelRequest.user_text_prompt(TASK), *pydantic_ai_rounds(), compacted]

    sent = sent_by_pydantic_ai(client, history, compaction=True, **TIGHT)

    assert "ref=" not in str(sent) and SUMMARY not in str(sent)


def test_a_huge_paste_is_cut_through_langchain(client):
    image = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}

    for content in (LONG * 3, [{"type": "text", "text": LONG * 3}, image]):
        (sent,) = sent_by_langchain(client, [HumanMessage(content, name="alice")], compaction=True, **TIGHT)

        assert "ref=" in sent.text and len(sent.text) < len(LONG)
        assert (type(sent.content), sent.name) == (type(content), "alice")


def test_a_huge_paste_is_cut_through_pydantic_ai(client):
    for content in (LONG * 3, [LONG * 3, ai.ImageUrl("https://example.com/a.png")]):
        history = [ai.ModelRequest([ai.UserPromptPart(content)]), ai.ModelResponse([ai.TextPart("Seen.")])]

        sent = sent_by_pydantic_ai(client, history, **TIGHT)[0]

        assert "ref=" in str(sent.content) and len(str(sent.content)) < len(LONG)
        assert type(sent.content) is type(content)


def members(union):
    """The classes in a union, through any `Annotated`."""
    if typing.get_origin(union) is typing.Annotated:
        return members(typing.get_args(union)[0])
    return {union} if isinstance(union, type) else {each for arg in typing.get_args(union) for each in members(arg)}


def test_every_part_of_pydantic_ai_is_classed():
    """For a new one, decide in `pydantic_ai_messages.py` whether it may shrink, and whether a summary may drop it."""
    classed = {
        "may shrink": "UserPromptPart ToolReturnPart",
        "typed, and outlives a summary": "ToolSearchCallPart ToolSearchReturnPart LoadCapabilityCallPart "
        "LoadCapabilityReturnPart NativeToolSearchCallPart NativeToolSearchReturnPart",
        "state": "SystemPromptPart ToolAvailabilityDeltaPart CapabilityLoadDeltaPart ModelSettingsDeltaPart "
        "InstructionDeltaPart InstructionBaselinePart CompactionPart CapabilityPart RetryPromptPart RetryFeedbackPart",
        "whole, until a summary": "TextPart ToolCallPart NativeToolCallPart NativeToolReturnPart ThinkingPart FilePart "
        "SpeechPart",
        "a user's content": "str TextContent StructuredContent CachePoint BinaryContent UploadedFile ImageUrl AudioUrl "
        "DocumentUrl VideoUrl",
    }

    found = members(ai.ModelRequestPart) | members(ai.ModelResponsePart) | members(ai.UserContent)

    assert {kind.__name__ for kind in found} == set(" ".join(classed.values()).split())


def type_names(union):
    hints = (typing.get_type_hints(kind).get("type") for kind in members(union))
    return {name for hint in hints for name in typing.get_args(hint) if isinstance(name, str)}


def test_every_block_of_langchain_is_classed():
    """For a new one, decide in `langchain_messages.py`. Until then it stays whole."""
    classed = {
        "words and media": "text text-plain image video audio file refusal",
        "listed in `tool_calls` too": "tool_call tool_call_chunk invalid_tool_call",
        "removed if Claude's and stale": "reasoning",
        "the provider's own tools": "server_tool_call server_tool_call_chunk server_tool_result",
        "read as the provider's block that it holds": "non_standard",
    }

    assert type_names(ContentBlock) == set(" ".join(classed.values()).split())


def test_every_item_of_the_agents_sdk_is_classed():
    from mcp_context.formats.responses import ITEM_TYPES

    assert {"message", "function_call_output"} < type_names(TResponseInputItem) <= ITEM_TYPES
