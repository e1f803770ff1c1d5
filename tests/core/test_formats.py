"""The corners of each format."""

import json

import pytest

from mcp_context import formats
from mcp_context.formats import blank_image
from mcp_context.formats.answers import Usage, read_usage
from tests.core import provider
from tests.core.dialects import AI_SDK, ANTHROPIC, GEMINI, GEMINI_SNAKE_CASE, KINDS, OPENAI, RESPONSES, Use, output, png
from tests.core.support import folded, original_media, original_text, refs_in


def fold(engine, messages, **options):
    return engine.fold_history(messages, keep_rounds=1, timing="now", **options)


def test_the_format_is_detected_or_named_to_the_same_effect(engine, dialect):
    messages = dialect.conversation(2)
    assert formats.detect(messages).name == dialect.format
    assert folded(dialect, fold(engine, messages, format=dialect.format).messages) == [True, False]


def test_a_conversation_may_show_its_format_only_later(engine, dialect):
    first = fold(engine, dialect.opening())
    reply = fold(engine, dialect.conversation(2))
    assert (reply.conversation, len(reply.refs)) == (first.conversation, 1)


def test_an_empty_array_comes_back_empty(engine):
    assert fold(engine, []).messages == engine.fit_context([], context_window=1000).messages == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_stored_messages_are_the_ones_given(engine, dialect, kind):
    messages = dialect.conversation(3, kind=kind, lines=10)
    stored = engine.originals(fold(engine, messages).conversation).text
    assert [json.loads(line) for line in stored.splitlines()] == messages


@pytest.mark.parametrize("id", ["same", "", None], ids=["repeated", "empty", "missing"])
def test_calls_without_a_usable_id_are_paired_by_order(engine, dialect, id):
    uses = [Use(id, output(n), tool=f"tool{n}", arguments={"n": n}) for n in range(3)]
    reply = fold(engine, dialect.opening() + dialect.round(*uses) + dialect.round(uses[0]))
    assert "Orphan" not in reply.note
    assert len(reply.refs) == 3
    for n, ref in enumerate(reply.refs):
        assert f"tool{n}(n: {n})" in engine.read_history(ref).text
        assert original_text(engine, ref) == output(n)


def test_results_in_another_order_than_their_calls_are_paired_by_id(engine, dialect):
    uses = [Use(f"call_{n}", output(n), arguments={"n": n}) for n in range(2)]
    reply = fold(engine, dialect.opening() + dialect.calls(uses) + dialect.answers(uses[::-1]) + dialect.rounds(1))
    assert "(n: 1)" in engine.read_history(reply.refs[0]).text


def test_equal_results_each_have_a_ref(engine, dialect):
    reply = fold(engine, dialect.opening() + dialect.rounds(1) * 4)
    assert len(set(refs_in(reply.messages))) == 3


def test_a_call_may_have_a_second_result_many_rounds_later(engine, dialect):
    late = dialect.answers([Use("call_0", output("late"))])
    messages = dialect.conversation(3) + late + dialect.rounds(1, start=3)
    reply = fold(engine, messages)
    assert "Orphan" not in reply.note
    assert dialect.frame(reply.messages) == dialect.frame(messages)
    assert original_text(engine, reply.refs[-1]) == output("late")


def test_a_running_call_keeps_its_status_and_its_round(engine):
    messages = ANTHROPIC.conversation(2)
    messages[2]["content"][0] = {
        "type": "tool_result",
        "tool_use_id": "call_0",
        "content": output(0),
        "status": "running",
    }
    reply = fold(engine, messages, style="rounds")
    assert ANTHROPIC.frame(reply.messages) == ANTHROPIC.frame(messages)
    provider.check(ANTHROPIC, reply.messages + ANTHROPIC.answers([Use("call_0", "done")]))


@pytest.mark.parametrize("style", ["results", "rounds"])
def test_orphans_pass_through_and_are_mentioned(engine, dialect, style):
    orphans = dialect.answers([Use("lost", "ok")]) + dialect.calls([Use("unanswered", "")])
    messages = dialect.opening() + orphans + [dialect.user("Go on.")] + dialect.rounds(1)
    reply = fold(engine, messages, style=style)
    assert reply.messages == messages
    assert "Orphan results" in reply.note
    assert "Orphan calls" in reply.note


@pytest.mark.parametrize(
    ("dialect", "unknown"),
    [
        (OPENAI, {"role": "user", "content": [{"type": "hologram", "frames": [1]}]}),
        (RESPONSES, {"type": "compaction", "encrypted_content": "gAAA"}),
        (RESPONSES, {"type": "item_reference", "id": "msg"}),
        (RESPONSES, {"type": "web_search_call", "id": "ws", "status": "completed"}),
        (ANTHROPIC, {"role": "assistant", "content": [{"type": "compaction", "content": None}]}),
        (
            ANTHROPIC,
            {
                "role": "assistant",
                "content": [
                    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                    {
                        "type": "web_search_tool_result",
                        "tool_use_id": "s",
                        "content": [{"encrypted_content": output(9)}],
                    },
                ],
            },
        ),
        (GEMINI, {"role": "model", "parts": [{"codeExecutionResult": {"output": output(9)}, "thoughtSignature": "s"}]}),
        (
            AI_SDK,
            {"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "a", "approved": True}]},
        ),
    ],
    ids=lambda value: repr(value)[:40],
)
@pytest.mark.parametrize("style", ["results", "rounds"])
def test_unknown_items_pass_through(engine, dialect, unknown, style):
    reply = fold(engine, [*dialect.conversation(1), unknown, *dialect.rounds(2, start=1)], style=style)
    assert unknown in reply.messages
    assert len(reply.refs) == 2


def test_custom_and_broken_calls_of_chat_completions(engine):
    messages = OPENAI.conversation(3)
    messages[2]["tool_calls"] = [{"id": "call_0", "type": "custom", "custom": {"name": "patch", "input": "free text"}}]
    messages[4]["tool_calls"][0]["function"]["arguments"] = '{"path": "unfinished'
    custom, broken = fold(engine, messages).refs
    assert "patch(free text)" in engine.read_history(custom).text
    assert "unfinished" in engine.read_history(broken).text


def test_custom_shell_and_computer_outputs_of_responses_keep_their_shapes(engine):
    run = {"stdout": output("shell"), "stderr": "warning", "outcome": {"type": "exit", "exit_code": 1}}
    screenshot = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{png(900, 900)}"}
    items = RESPONSES.opening()
    for kind, given in (("custom_tool", output("custom")), ("shell", [run]), ("computer", screenshot)):
        items += [
            {"type": f"{kind}_call", "call_id": kind},
            {"type": f"{kind}_call_output", "call_id": kind, "output": given},
        ]
    reply = fold(engine, items + RESPONSES.rounds(1))
    custom, shell, computer, _ = (item["output"] for item in RESPONSES.envelopes(reply.messages))
    assert refs_in([custom, shell[0]["stdout"], blank_image.text_in(computer["image_url"])]) == reply.refs
    assert (shell[0]["outcome"], computer["type"]) == (run["outcome"], "computer_screenshot")
    assert engine.original(reply.refs[1])[0].value == [run]


def test_a_result_that_loads_a_tool_stays(engine):
    messages = ANTHROPIC.conversation(2, kind="parts")
    ANTHROPIC.envelopes(messages)[0]["content"].append({"type": "tool_reference", "tool_name": "deploy"})
    assert fold(engine, messages).messages == messages


@pytest.mark.parametrize("citable", [False, True])
def test_a_search_result_is_folded_unless_later_citations_may_point_at_it(engine, citable):
    messages = ANTHROPIC.conversation(2)
    found = {
        "type": "search_result",
        "content": [{"type": "text", "text": output(0)}],
        "citations": {"enabled": citable},
    }
    ANTHROPIC.envelopes(messages)[0]["content"] = [found]
    assert (fold(engine, messages).messages == messages) == citable


def test_the_older_function_messages_of_chat_completions(engine):
    call = {"role": "assistant", "content": None, "function_call": {"name": "ls", "arguments": '{"paths": [{"a": 1}]}'}}
    (ref,) = fold(
        engine, [*OPENAI.opening(), *[call, {"role": "function", "name": "ls", "content": output(0)}] * 2]
    ).refs
    assert "ls(paths: [{a: 1}])" in engine.read_history(ref).text


def test_a_result_without_content_and_a_denied_call_stay(engine):
    bare, denied = ANTHROPIC.conversation(2), AI_SDK.conversation(2)
    del ANTHROPIC.envelopes(bare)[0]["content"]
    AI_SDK.envelopes(denied)[0]["output"] = {"type": "execution-denied", "reason": output(0)}
    assert [fold(engine, bare).messages, fold(engine, denied).messages] == [bare, denied]


def test_a_document_is_taken_out_whole(engine):
    messages = ANTHROPIC.conversation(2)
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjcK"}
    ANTHROPIC.envelopes(messages)[0]["content"] = [{"type": "document", "source": source}]
    (ref,) = fold(engine, messages).refs
    assert original_media(engine, ref) == [source["data"]]


def test_gemini_objects_dumped_with_all_their_empty_fields(engine):
    messages = GEMINI_SNAKE_CASE.conversation(2)
    empty = dict.fromkeys(["text", "thought", "function_call", "function_response", "inline_data", "thought_signature"])
    for message in messages:
        message["parts"] = [empty | part for part in message["parts"]]
    for envelope in GEMINI_SNAKE_CASE.envelopes(messages):
        envelope["parts"] = None
    reply = fold(engine, messages)
    assert folded(GEMINI_SNAKE_CASE, reply.messages) == [True, False]
    assert "Orphan" not in reply.note


def test_a_json_result_is_stored_as_json(engine):
    (ref,) = fold(engine, AI_SDK.conversation(2, kind="json")).refs
    assert [(part.kind, part.value) for part in engine.original(ref)] == [("json", {"log": output(0), "exit": 0})]


@pytest.mark.parametrize("id", ["same", None], ids=["repeated", "missing"])
def test_only_the_calls_at_the_given_indexes_lose_their_arguments(dialect, id):
    def calls(*arguments):
        return dialect.calls([Use(id, "", arguments=own) for own in arguments])

    format, given, seen, emptied = formats.FORMATS[dialect.format], calls({"a": 1}, {"b": 2}), 0, []
    for message in given:
        count = len(format.read(message).calls)
        emptied.append(format.without_arguments(message, [index for index in range(count) if seen + index == 1]))
        seen += count
    assert json.dumps(emptied) == json.dumps(given).replace('"b": 2', "").replace(r"\"b\": 2", "")
    assert [call.text for message in emptied for call in format.read(message).calls] == ["a: 1", ""]
    assert given == calls({"a": 1}, {"b": 2})


@pytest.mark.parametrize(
    ("name", "message", "empty"),
    [
        ("openai", lambda own: {"role": "assistant", "function_call": {"name": "f", "arguments": own}}, "{}"),
        ("openai", lambda own: {"role": "assistant", "tool_calls": [{"custom": {"name": "f", "input": own}}]}, "{}"),
        ("responses", lambda own: {"type": "custom_tool_call", "name": "f", "input": own}, "{}"),
        ("responses", lambda own: {"type": "apply_patch_call", "operation": own}, {}),
        ("responses", lambda own: {"type": "computer_call", "actions": own}, []),
        ("ai-sdk", lambda own: {"role": "assistant", "content": [{"type": "tool-call", "args": own}]}, {}),
    ],
)
def test_every_kind_of_call_can_lose_its_arguments(name, message, empty):
    secret = {str: "cat .env", dict: {"path": ".env"}, list: [{"text": "hunter2"}]}[type(empty)]
    assert formats.FORMATS[name].without_arguments(message(secret), [0]) == message(empty)


@pytest.mark.parametrize(
    "usage",
    [
        {
            "prompt_tokens": 100,
            "completion_tokens": 7,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        },
        {
            "input_tokens": 100,
            "output_tokens": 7,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        },
        {"input_tokens": 10, "output_tokens": 7, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        {
            "prompt_tokens": 100,
            "completion_tokens": 7,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 30,
        },
        {"inputTokens": 100, "outputTokens": 7, "inputTokenDetails": {"cacheReadTokens": 60, "cacheWriteTokens": 30}},
        {"inputTokens": 10, "outputTokens": 7, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30},
    ],
    ids=["openai", "responses", "anthropic", "litellm", "ai-sdk", "bedrock"],
)
def test_usage_has_the_whole_input_and_its_cached_shares(usage):
    assert read_usage(usage) == Usage(input=100, output=7, cache_read=60, cache_write=30)


@pytest.mark.parametrize(
    "usage",
    [
        {"promptTokenCount": 100, "candidatesTokenCount": 3, "thoughtsTokenCount": 4, "cachedContentTokenCount": 60},
        {"prompt_token_count": 100, "candidates_token_count": 7, "cached_content_token_count": 60},
        {"prompt_tokens": 100, "completion_tokens": 7, "prompt_cache_hit_tokens": 60, "prompt_tokens_details": None},
        {"inputTokens": 100, "outputTokens": 7, "cachedInputTokens": 60},
        {"inputTokens": 40, "outputTokens": 7, "cachedInputTokens": 60},
    ],
    ids=["gemini", "gemini in snake case", "deepseek", "ai-sdk 5", "ai-sdk 5 with claude"],
)
def test_usage_may_report_no_cache_writes(usage):
    assert read_usage(usage) == Usage(input=100, output=7, cache_read=60, cache_write=0)


def said_by(role, *blocks):
    return {"role": role, "content": list(blocks)}


@pytest.mark.parametrize("caller", ["direct", "program", "code_execution_20260120"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("anthropic", lambda own: said_by("assistant", {"type": "tool_use"} | own)),
        ("openai", lambda own: {"role": "assistant", "tool_calls": [{"function": {"name": "f"}} | own]}),
        ("responses", lambda own: {"type": "shell_call"} | own),
        ("ai-sdk", lambda own: said_by("assistant", {"type": "tool-call", "providerOptions": {"any": own}})),
    ],
)
def test_a_call_says_whether_a_program_made_it(name, message, caller):
    (call,) = formats.FORMATS[name].read(message({"caller": {"type": caller}})).calls
    assert call.from_program == (caller != "direct")


COMPACTED = {"providerOptions": {"anthropic": {"type": "compaction"}}}


@pytest.mark.parametrize(
    ("message", "holds_state", "restarts"),
    [
        (said_by("assistant", {"type": "compaction", "content": "So far."}), True, True),
        (said_by("assistant", {"type": "compaction", "content": None}), True, False),
        (said_by("assistant", {"type": "text", "text": "So far."} | COMPACTED), True, True),
        (said_by("assistant", {"type": "custom", "kind": "openai.compaction"}), True, False),
        ({"type": "compaction", "encrypted_content": "gAAA"}, True, False),
        ({"type": "additional_tools", "role": "developer", "tools": []}, True, False),
        ({"type": "configuration_update"}, True, False),
        ({"type": "an_item_to_come"}, True, False),
        ({"type": "mcp_call", "approval_request_id": "a"}, True, False),
        ({"type": "mcp_call"}, False, False),
        ({"type": "web_search_call"}, False, False),
        ({"type": "system_input", "removed_tools": [{"type": "google_search"}]}, True, False),
        ({"type": "google_search_result"}, False, False),
    ],
)
def test_a_message_says_what_later_requests_need_of_it(message, holds_state, restarts):
    reading = formats.detect([message]).read(message)
    assert (reading.holds_state, reading.restarts) == (holds_state, restarts)


def test_a_users_text_can_be_replaced(dialect):
    format, message = formats.FORMATS[dialect.format], dialect.user("A long paste.")
    assert format.with_said(message, "Short.", keep_media=True) == dialect.user("Short.")
    assert format.with_said(dialect.marked(message), "Short.", keep_media=False) == dialect.marked(
        dialect.user("Short.")
    )


@pytest.mark.parametrize("keep_media", [False, True])
def test_its_results_markers_and_opaque_blocks_stay(keep_media):
    (result,), marker = ANTHROPIC.envelopes(ANTHROPIC.rounds(1)), {"cache_control": {"type": "ephemeral"}}
    upload, image = {"type": "container_upload"}, {"type": "image", "source": {"data": png(9, 9)}} | marker
    message = said_by("user", result, upload, {"type": "text", "text": "One.", "own": 1}, image)
    text = {"type": "text", "text": "Short.", "own": 1}
    expected = [result, text, upload, image] if keep_media else [result, text | marker, upload]
    assert formats.FORMATS["anthropic"].with_said(message, "Short.", keep_media=keep_media)["content"] == expected


def test_a_result_that_follows_the_users_text_keeps_its_address():
    format, (message,) = formats.FORMATS["gemini"], GEMINI.answers([Use("a", "ok")])
    message["parts"][:0] = [{"text": "One."}, {"text": "Two."}]
    reading = format.read(format.with_said(message, "Short.", keep_media=False))
    assert (reading.slots, reading.said[0].text) == (format.read(message).slots, "Short.")
