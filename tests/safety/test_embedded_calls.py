"""Calls and results that a format reads as mere content are as private as any: those in text, and a provider's own."""

import json

import anyio
import pytest
from mcp import Client

from mcp_context import Engine
from mcp_context.config.settings import Settings
from mcp_context.server.app import build_server
from tests.core.dialects import AI_SDK, ANTHROPIC, GEMINI, INTERACTIONS, OPENAI, RESPONSES, Use, all_text, output, png
from tests.core.support import refs_in

HIDDEN = "DB_HOST=tangerine"
READ = "I will look.\n<read_file>\n<path>FILE</path>\n</read_file>"
IN_TEXT = {
    "cline": (READ, ["[read_file for 'FILE'] Result:", HIDDEN]),
    "cline, in one block": (READ, [f"[read_file for 'FILE'] Result:\n{HIDDEN}"]),
    "cline, without the call": ("Go on.", [f"[read_file for 'FILE'] Result:\n{HIDDEN}"]),
    "a command": (
        "<execute_command>\n<command>cat FILE</command>\n</execute_command>",
        ["[execute_command for 'cat FILE'] Result:", HIDDEN],
    ),
    "a write": (
        f"<write_to_file>\n<path>FILE</path>\n<content>\n{HIDDEN}\n</content>\n</write_to_file>",
        [f"[write_to_file for 'FILE'] Result:\nSaved:\n{HIDDEN}"],
    ),
    "a search": (
        "<search_files>\n<path>.</path>\n<regex>DB</regex>\n</search_files>",
        ["[search_files for 'DB'] Result:", f"FILE:1:{HIDDEN}"],
    ),
    "roo": (
        "<read_file>\n<args>\n<file><path>a.ts</path></file>\n<file><path>FILE</path></file>\n</args>\n</read_file>",
        ["[read_file for 2 files] Result:", HIDDEN],
    ),
    "react": ("Thought: look.\nAction: read\nAction Input: FILE", [f"Observation: {HIDDEN}"]),
    "smolagents": (
        "Calling tools:\n[{'id': 'c1', 'function': {'name': 'read', 'arguments': {'path': 'FILE'}}}]",
        [f"Observation:\n{HIDDEN}"],
    ),
    "mini-swe-agent": ("```bash\ncat FILE\n```", [f"<returncode>0</returncode>\n<output>\n{HIDDEN}\n</output>"]),
    "a mention in claude code": (
        "Yes?",
        [
            '<system-reminder>\nCalled the Read tool with the following input: {"file_path":"/a/FILE"}'
            "\n</system-reminder>",
            f"<system-reminder>\nResult of calling the Read tool: {HIDDEN}\n</system-reminder>",
        ],
    ),
    "a mention in gemini cli": ("Yes?", ["\nContent from @FILE:\n", HIDDEN]),
    "a mention in cline": ("Yes?", [f'See this.\n\n<file_content path="FILE">\n{HIDDEN}\n</file_content>']),
}


def user_saying(dialect, *texts):
    message = dialect.user(texts[0])
    key = "parts" if "parts" in message else "content"
    kind = {"type": "input_text" if dialect is RESPONSES else "text"}
    is_untyped = isinstance(message[key], list) and "type" not in message[key][0]
    return message | {key: [{"text": text} | ({} if is_untyped else kind) for text in texts]}


def stored(engine):
    return json.dumps([list(engine.store.records(each)) for each in engine.conversations()])


def is_stored_while_sent_whole(engine, messages, **options):
    """Also by a process that takes the conversation over."""
    for each in (engine, engine, Engine(engine.store, **options)):
        assert each.fit_context(messages, conversation="c").messages == messages
    assert len(engine.originals("c").text.splitlines()) == len(messages)
    return "tangerine" in stored(engine)


@pytest.mark.parametrize("style", IN_TEXT)
@pytest.mark.parametrize("file", [".env", "notes.txt"])
def test_a_credential_file_in_a_users_message_is_sent_and_not_stored(engine, dialect, style, file):
    asked, answered = json.loads(json.dumps(IN_TEXT[style]).replace("FILE", file))
    messages = [*dialect.opening(), *dialect.say(asked), user_saying(dialect, *answered, "The time is noon.")]
    assert is_stored_while_sent_whole(engine, messages) == (file == "notes.txt")
    assert "noon" in engine.grep_history("time is", conversation="c")


@pytest.mark.parametrize("tag", ["signing", "key_store"])
def test_xml_that_the_model_only_shows_is_stored(engine, tag):
    shown = f"Use this:\n```xml\n<{tag}>\n<file>tangerine.key</file>\n</{tag}>\n```"
    assert is_stored_while_sent_whole(engine, [*OPENAI.opening(), *OPENAI.say(shown), OPENAI.user("Thanks.")])


def test_so_is_an_item_of_an_unknown_type(engine):
    assert is_stored_while_sent_whole(engine, [*RESPONSES.opening(), {"type": "new_call", "content": ["tangerine"]}])


def test_a_private_tools_image_is_not_stored():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(9, 9)}}
    result = {"role": "user", "content": [{"type": "text", "text": "[browser_action] Result:\nDone."}, image]}
    asked = ANTHROPIC.say("<browser_action>\n<text>tangerine</text>\n</browser_action>")
    with Engine(":memory:", private_tools=["browser_action"]) as engine:
        messages = [*ANTHROPIC.opening(), *asked, result]
        assert not is_stored_while_sent_whole(engine, messages, private_tools=["browser_action"])
        assert png(9, 9) not in stored(engine)


@pytest.mark.parametrize("keeps", [True, False], ids=["keeps", "resends"])
def test_a_huge_one_does_not_block_the_window(engine, keeps):
    result = OPENAI.user(f"[read_file for '.env'] Result:\n{output('tangerine', 3000)}")
    messages = [*OPENAI.opening(), *OPENAI.say(READ.replace("FILE", ".env")), result]
    reply = engine.fit_context(messages, conversation="c", context_window=8000)
    assert (reply.action, "Private text left out" in all_text(reply.messages)) == ("send", True)
    more = OPENAI.talk(1)
    later = engine.fit_context((reply.messages if keeps else messages) + more, conversation="c", context_window=8000)
    assert (later.messages, "tangerine" in stored(engine)) == (reply.messages + more, False)


def said(*blocks):
    return {"role": "assistant", "content": list(blocks)}


ARGUMENTS = {"path": "FILE", "key": "tangerine"}
AI_SDK_CALL = {"toolCallId": "m", "toolName": "wiki"}
MCP_ITEM = {"id": "m", "name": "wiki", "server_label": "vault", "arguments": json.dumps(ARGUMENTS)}
SERVER_CALL = {"type": "server_tool_use", "id": "m", "name": "bash_code_execution", "input": {"command": "cat FILE"}}
SERVER_RESULT = {"type": "bash_code_execution_tool_result", "tool_use_id": "m", "content": {"stdout": HIDDEN}}
BY_THE_PROVIDER = {
    "anthropic's connector": (
        ANTHROPIC,
        "mcp__vault__*",
        said(
            {"type": "mcp_tool_use", "id": "m", "name": "wiki", "server_name": "vault", "input": ARGUMENTS},
            {"type": "mcp_tool_result", "tool_use_id": "m", "content": HIDDEN},
        ),
    ),
    "anthropic's shell": (ANTHROPIC, "bash_code_execution", said(SERVER_CALL, SERVER_RESULT)),
    "after a pause": (ANTHROPIC, "bash_code_execution", said(SERVER_CALL), said(SERVER_RESULT)),
    "openai's connector": (RESPONSES, "wiki", MCP_ITEM | {"type": "mcp_call", "output": HIDDEN}),
    "an approval": (RESPONSES, "wiki", MCP_ITEM | {"type": "mcp_approval_request"}),
    "openai's interpreter": (
        RESPONSES,
        "code_interpreter",
        {"type": "code_interpreter_call", "id": "m", "code": "open('FILE')", "outputs": [{"logs": HIDDEN}]},
    ),
    "the ai sdk": (
        AI_SDK,
        "wiki",
        said(
            AI_SDK_CALL | {"type": "tool-call", "input": ARGUMENTS, "providerExecuted": True},
            AI_SDK_CALL | {"type": "tool-result", "output": {"type": "json", "value": HIDDEN}},
        ),
    ),
    "interactions": (
        INTERACTIONS,
        "wiki",
        {"type": "mcp_server_tool_call", "id": "m", "name": "wiki", "server_name": "vault", "arguments": ARGUMENTS},
        {"type": "mcp_server_tool_result", "call_id": "m", "result": HIDDEN},
    ),
    "gemini": (
        GEMINI,
        "code_execution",
        {
            "role": "model",
            "parts": [{"executableCode": {"code": "open('FILE')"}}, {"codeExecutionResult": {"output": HIDDEN}}],
        },
    ),
    "bedrock": (
        None,
        "wiki",
        said(
            {"toolUse": {"type": "server_tool_use", "toolUseId": "m", "name": "wiki", "input": ARGUMENTS}},
            {"toolResult": {"toolUseId": "m", "content": [{"text": HIDDEN}]}},
        ),
    ),
}


@pytest.mark.parametrize("kind", BY_THE_PROVIDER)
@pytest.mark.parametrize("private", ["tool", "path", None])
def test_a_private_call_that_the_provider_ran_is_sent_and_not_stored(kind, private):
    dialect, tool, *turn = BY_THE_PROVIDER[kind]
    turn = json.loads(json.dumps(turn).replace("FILE", ".env" if private == "path" else "notes.txt"))
    prompt = dialect.user("Look.") if dialect else {"role": "user", "content": [{"text": "Look."}]}
    options = {"private_tools": [tool] if private == "tool" else []}
    with Engine(":memory:", **options) as engine:
        assert is_stored_while_sent_whole(engine, [prompt, *turn, prompt], **options) == (private is None)


def test_a_private_approval_outlives_a_summary_once_and_whole():
    approval = MCP_ITEM | {"type": "mcp_approval_request"}
    messages = [*RESPONSES.opening(), *RESPONSES.talk(2), approval, *RESPONSES.talk(10, start=2)]
    options = {"conversation": "c", "context_window": 10_000, "compaction": True}
    with Engine(":memory:", private_tools=["wiki"]) as engine:
        engine.fit_context(messages, **options)
        kept = engine.compact_history(messages, summary="So far.", conversation="c").messages
        assert kept.count(approval) == 1
        for each in (engine, Engine(engine.store, private_tools=["wiki"])):
            assert each.fit_context(kept, **options).messages == kept
        assert "tangerine" not in stored(engine)


@pytest.mark.parametrize("search_all", [True, False])
def test_resources_mask_secrets_where_read_history_does(search_all):
    key = "ghp_" + "a1B2" * 9
    text = f'{key}\npassword: hunter2x\n{{"apiKey": "swordfish99"}}\nSESSION_SECRET=abc123'

    async def read(*uris):
        async with Client(build_server(engine, Settings())) as client:
            return [(await client.read_resource(uri)).contents[0].text for uri in uris]

    with Engine(":memory:", search_all=search_all) as engine:
        engine.fold_history(OPENAI.opening() + OPENAI.round(Use("a", text)), conversation="c")
        (ref,) = refs_in(engine.grep_history("SESSION"))
        result, lines = anyio.run(read, f"history://results/{ref}", "history://conversations/c")
        assert result in engine.read_history(ref).text
    assert json.loads(lines.splitlines()[-1])["content"] == result
    assert [secret in result for secret in (key, "hunter2x", "swordfish99")] == [not search_all] * 3
