"""Every item and block that the providers' SDKs can send is a known case. A new one fails here until it is classed."""

import base64
import typing

import botocore.session
import pydantic
import pytest
from anthropic.types import ContentBlockParam
from anthropic.types.beta import BetaContentBlockParam, beta_tool_result_block_param
from botocore.validate import validate_parameters
from google.genai import interactions, types
from openai.types.chat import chat_completion_assistant_message_param, chat_completion_content_part_param
from openai.types.responses import ResponseInputItemParam, ResponseOutputItem
from typing_extensions import get_type_hints

from mcp_context import Client
from mcp_context.formats import FORMATS, detect, responses
from mcp_context.formats.interactions import STEP_TYPES
from tests.core.dialects import BEDROCK, GEMINI_SNAKE_CASE, INTERACTIONS, KINDS, OLDER_MODEL, Use, output, png
from tests.core.support import folded, original_media

CONVERSE = botocore.session.get_session().get_service_model("bedrock-runtime")


def type_names(annotation):
    """The values of `type` in a union of typed dicts or models."""
    annotation = getattr(annotation, "__value__", annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    if arguments := typing.get_args(annotation):
        return {name for each in arguments for name in type_names(each)}
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        return type_names(annotation.model_fields["type"].annotation)
    if isinstance(annotation, type) and issubclass(annotation, dict):
        return type_names(get_type_hints(annotation)["type"])
    return set()


def class_of(format, message):
    reading = FORMATS[format].read(message)
    found = {"state": reading.holds_state, "call": reading.calls, "result": reading.slots, "thought": reading.reasoning}
    return next((name for name, has in found.items() if has), reading.said[0].kind if reading.said else "nothing")


def table(**classes):
    return {name: each for each, names in classes.items() for name in names.split()}


def test_responses_items():
    assert type_names(ResponseInputItemParam) | type_names(ResponseOutputItem) == responses.ITEM_TYPES


def test_interactions_steps():
    assert type_names(interactions.StepParam) == STEP_TYPES


@pytest.mark.parametrize("kind", [*sorted(STEP_TYPES - {"function_call"}), "a_step_to_come"])
def test_any_step_may_stand_among_interactions(kind):
    assert detect([*INTERACTIONS.conversation(1), {"type": kind}]).name == "interactions"


def test_anthropics_blocks():
    classed = table(
        text="text",
        media="image document",
        json="search_result",
        thought="thinking redacted_thinking",
        call="tool_use",
        result="tool_result mcp_tool_result",
        state="compaction tool_addition tool_removal mcp_tool_listing container_upload",
        opaque="""server_tool_use mcp_tool_use fallback web_search_tool_result web_fetch_tool_result
            advisor_tool_result code_execution_tool_result bash_code_execution_tool_result tool_search_tool_result
            text_editor_code_execution_tool_result""",
    )
    kinds = type_names(BetaContentBlockParam) | type_names(ContentBlockParam)
    messages = {kind: {"role": "assistant", "content": [{"type": kind, "text": "x"}]} for kind in kinds}
    assert {kind: class_of("anthropic", message) for kind, message in messages.items()} == classed


def test_the_blocks_in_anthropics_results():
    classed = table(text="text", media="image document", json="search_result browser_state", opaque="tool_reference")
    contents = {
        kind: {"content": [{"type": "text", "text": "x"}, {"type": kind, "text": "x"}]}
        for kind in type_names(beta_tool_result_block_param.Content)
    }
    assert {kind: FORMATS["anthropic"].parts(content)[1].kind for kind, content in contents.items()} == classed


def test_the_parts_of_chat_completions():
    kinds = type_names(chat_completion_content_part_param.ChatCompletionContentPartParam)
    kinds |= type_names(chat_completion_assistant_message_param.ContentArrayOfContentPart)
    found = {kind: class_of("openai", {"role": "user", "content": [{"type": kind, "text": "x"}]}) for kind in kinds}
    assert found == table(text="text", media="image_url input_audio file", opaque="refusal")


def test_geminis_parts():
    about_a_part = """thought thought_signature media_resolution media_processing part_metadata video_metadata
        speech_metadata document_metadata spreadsheet_metadata audio_metadata image_metadata"""
    parts = {name: "x" if name == "text" else {"id": "x"} for name in types.Part.model_fields}
    kinds = parts.keys() - about_a_part.split()
    assert {kind: class_of("gemini", {"role": "model", "parts": [{kind: parts[kind]}]}) for kind in kinds} == table(
        text="text",
        media="inline_data file_data",
        call="function_call",
        result="function_response",
        opaque="executable_code code_execution_result tool_call tool_response audio_transcription",
    )


def test_bedrocks_blocks():
    kinds = {*CONVERSE.shape_for("ContentBlock").members, *CONVERSE.shape_for("ToolResultContentBlock").members}
    messages = {kind: {"role": "user", "content": [{kind: "x" if kind == "text" else {}}]} for kind in kinds}
    assert {detect([message]).name for kind, message in messages.items() if kind != "json"} == {"bedrock"}
    assert {kind: class_of("bedrock", message) for kind, message in messages.items()} == table(
        text="text",
        json="json searchResult",
        media="image document video audio",
        thought="reasoningContent",
        call="toolUse",
        result="toolResult",
        state="toolAddition toolRemoval",
        opaque="guardContent citationsContent",
        nothing="cachePoint",
    )


def all_that_we_write(engine, dialect):
    """A request with a card and a cut of each kind of result, a page read back and a user's text; and our tools."""
    uses = [Use(f"call_{kind}{n}", output(kind + str(n), 200), kind) for n in range(2) for kind in KINDS]
    given = dialect.opening() + dialect.round(*uses[:5], signature="c2ln") + dialect.round(*uses[5:])
    chat, format = Client(engine).conversation(), FORMATS[dialect.format]
    messages = chat.fold_history(given, keep_rounds=1, timing="now", model=OLDER_MODEL).messages
    reply = engine.fit_context(messages, conversation=chat.id, context_window=100_000, max_bytes=1000)
    assert [text[:99] for text in dialect.texts(reply.messages) if "ref=" not in text] == []
    (asked,) = dialect.calls([Use("back", "", tool="grep_history", arguments={"pattern": "fact_"})])
    page = chat.answer(asked["content"][0] if "role" in asked else asked)
    answered = {"role": "user", "content": [page]} if "role" in asked else page
    return [*reply.messages, asked, answered, format.user("Go on.")], chat.tools(dialect.format)


def test_botocore_takes_what_we_write(engine):
    messages, tools = all_that_we_write(engine, BEDROCK)
    request = {"modelId": "claude", "messages": messages, "toolConfig": {"tools": tools}}
    validate_parameters(request, CONVERSE.shape_for("ConverseRequest"))


def test_google_genai_takes_what_we_write(engine):
    steps, tools = all_that_we_write(engine, INTERACTIONS)
    for kind, values in ((interactions.Step, steps), (interactions.Function, tools)):
        adapter = pydantic.TypeAdapter(list[kind])
        read = adapter.validate_python(values)
        assert not any(type(each).__name__.startswith("Unknown") for each in read)
        assert adapter.dump_python(read, mode="json", exclude_none=True, by_alias=True) == values


def test_bedrock_names_each_place_where_its_model_has_bytes():
    def places(shape, path):
        if shape.type_name == "blob":
            yield path
        elif shape.type_name == "list":
            yield from places(shape.member, (*path, 0))
        for name, member in getattr(shape, "members", {}).items():
            yield from places(member, (*path, name))

    paths = list(places(CONVERSE.shape_for("Message"), ()))
    assert paths
    for path in paths:
        message = "QUJD"
        for step in reversed(path):
            message = [message] if step == 0 else {step: message}
        assert list(FORMATS["bedrock"].bytes_in(message)) == [path]


def test_the_url_safe_base64_of_google_genais_objects_is_read_back_as_the_same_image(engine):
    picture = png(560, 560, noise=300)
    plain = GEMINI_SNAKE_CASE.opening() + GEMINI_SNAKE_CASE.round(Use("a", "shot", "image", image=picture))
    plain += GEMINI_SNAKE_CASE.rounds(1)
    dumped = [types.Content.model_validate(each).model_dump(mode="json", exclude_none=True) for each in plain]
    assert base64.urlsafe_b64encode(base64.b64decode(picture)).decode() in str(dumped)
    assert picture not in str(dumped)

    ours, theirs = (engine.fold_history(each, keep_rounds=1, timing="now") for each in (plain, dumped))

    assert folded(GEMINI_SNAKE_CASE, theirs.messages) == [True, False]
    assert (theirs.tokens_before, original_media(engine, theirs.refs[0])) == (ours.tokens_before, [picture])
