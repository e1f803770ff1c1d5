import json

import pytest

from mcp_context import Client, Engine, InputError
from mcp_context.config.policy import Policy, is_retrieval


@pytest.mark.parametrize(
    ("pattern", "text", "private"),
    [
        ("vault", "cat vault/key", True),
        ("vault/", "cd ./Vault && cat key", True),
        ("vault/**", "C:\\work\\vault\\key", True),
        ("vault", "cat vault.txt my-vault vault-2 vaults", False),
        ("~/.ssh", "cat $HOME/.ssh/config", True),
        ("*.key", "openssl --in=certs/a.key", True),
        ("*.key", "python -c 'print(a.keys())'", False),
        ("config/**/prod.yml", "less config/prod.yml", True),
        ("config/**/prod.yml", "less /a/config/b/c/prod.yml", True),
        ("config/*.yml", "less config/b/prod.yml", False),
        ("tax returns", "ls tax\\ returns", True),
        ("vault", "cat .env", True),
        ("vault", "cat .env*", True),
        ("vault", "cat ../.env.local", True),
        ("vault", "grep process.env.PORT .environment", False),
    ],
)
def test_a_private_path_is_known_however_a_call_spells_it(pattern, text, private):
    assert Policy(private_paths=[pattern]).is_private("Bash", {"command": ["sh", "-c", text]}) is private


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("a.py:1:x\n./.env:3:KEY=1", True),
        ("Output: ./.env:KEY=1", True),
        ("File: .env\nL3: KEY=1", True),
        ("--- a/.env\n+++ b/.env\n+KEY=1", True),
        (".env\nREADME.md\n", False),
        ("a.py:1: load('.env')", False),
    ],
)
def test_a_result_is_private_when_it_quotes_a_private_file_and_not_when_it_names_one(text, private):
    assert Policy().is_private("Grep", {"pattern": "KEY"}, text) is private


ROUNDS = {
    "anthropic": lambda path, text: [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "read", "input": {"path": path}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": text}]},
    ],
    "responses": lambda path, text: [
        {"type": "function_call", "call_id": "1", "name": "read", "arguments": json.dumps({"path": path})},
        {"type": "function_call_output", "call_id": "1", "output": text},
    ],
    "openai": lambda path, text: [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "read", "arguments": f'"{path}"'}}]},
        {"role": "tool", "tool_call_id": "1", "content": text},
    ],
    "gemini": lambda path, text: [
        {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {"path": path}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": text}}}]},
    ],
}


@pytest.mark.parametrize("format", ROUNDS)
def test_a_private_round_is_not_stored_and_the_next_with_the_same_id_is(format):
    messages = [*ROUNDS[format]("vault/key", "hunter2"), *ROUNDS[format]("notes", "public")]
    before = json.dumps(messages)
    with Engine(":memory:", private_paths=["vault"]) as engine:
        engine.archive_messages(messages, conversation="c")
        stored = engine.originals("c").text
    assert "hunter2" not in stored and "vault" not in stored
    assert [json.loads(line) for line in stored.splitlines()[2:]] == messages[2:] and json.dumps(messages) == before


@pytest.mark.parametrize(
    ("pattern", "tool", "named"),
    [
        ("bash", "Bash", True),
        ("ba*", "Bash", True),
        ("ba", "Bash", False),
        ("fetch", "mcp__web__fetch", True),
        ("fetch", "mcp_web_fetch", True),
        ("fetch", "web.fetch", True),
        ("fetch", "prefetch", False),
        ("fetch", "git_fetch", False),
        ("mcp__vault__*", "mcp__vault__get", True),
        ("mcp__vault__*", "mcp__web__get", False),
        ("a[1]?", "a[1]?", True),
        ("a[1]?", "a1b", False),
    ],
)
def test_kept_and_private_tools_are_named_alike(pattern, tool, named):
    assert Policy(keep_tools=[pattern]).keeps_whole(tool) is named
    assert Policy().keeping([pattern]).keeps_whole(tool) is named
    assert Policy(private_tools=[pattern]).is_private(tool, {}) is named


def test_the_retrieval_tools_are_known_under_each_hosts_prefix():
    for prefix in ("", "mcp__x__", "mcp_x_", "x_", "x.", "mcp-context_"):
        assert is_retrieval(f"{prefix}read_history") and is_retrieval(f"{prefix}grep_history")
    assert not is_retrieval("slack_get_thread_history") and not is_retrieval("read_history_file")


def test_an_engine_adds_its_lists_to_the_variables(monkeypatch):
    monkeypatch.setenv("MCP_CONTEXT_PRIVATE_TOOLS", "vault, bank")
    monkeypatch.setenv("MCP_CONTEXT_MAX_BYTES", "300")
    policy = Engine(":memory:", private_tools=["mail"]).policy
    assert (policy.private_tools, policy.max_bytes) == (("vault", "bank", "mail"), 300)
    assert Engine(":memory:", max_bytes=400).policy.max_bytes == 400
    monkeypatch.setenv("MCP_CONTEXT_MAX_BYTES", "2k")
    with pytest.raises(InputError, match="MCP_CONTEXT_MAX_BYTES"):
        Engine(":memory:")


LONG = "a dull line\n" * 100


@pytest.mark.parametrize(
    ("tool", "text"), [("mcp__a__Mail", LONG), ("grep", f"{LONG}vault/key:1:hunter2"), ("plan", LONG)]
)
def test_a_private_or_kept_output_is_neither_cut_nor_stored(tool, text):
    settings = {"private_tools": ["mail"], "private_paths": ["vault"], "keep_tools": ["plan"], "max_bytes": 300}
    with Engine(":memory:", search_all=True, **settings) as engine:
        reply = engine.truncate_output(text, tool=tool)
        assert (reply.text, reply.ref, engine.conversations()) == (text, None, [])
        assert len(engine.truncate_output(LONG, tool="bash").text) <= 300


@pytest.mark.parametrize("server", [None, "stdio"])
def test_a_client_hands_the_policy_to_its_engine(server, monkeypatch):
    monkeypatch.setenv("MCP_CONTEXT_PRIVATE_TOOLS", "bank")
    with Client(server, store=":memory:", private_tools=["mail", "chat"], max_bytes=300) as client:
        replies = [client.conversation().truncate_output(LONG, tool=tool) for tool in ("bank", "mail", "chat", "bash")]
    assert [reply.truncated for reply in replies] == [False, False, False, True]


def test_the_filters_take_the_policy_from_options_and_variables(run, project, monkeypatch):
    (project / "log").write_text(LONG)
    monkeypatch.setenv("MCP_CONTEXT_MAX_BYTES", "300")
    monkeypatch.setenv("MCP_CONTEXT_STORE", str(project / "history.db"))
    assert "bytes cut" in run("truncate", "log") and (project / "history.db").exists()
    assert run("truncate", "log", "--max-bytes", "5000") == LONG
    assert "neither cut nor stored" in run("truncate", "log", "--tool", "mail", "--private-tool", "ma*")


def test_a_call_that_was_stored_already_blanked_still_makes_its_result_private():
    """The hooks of 0.1.0 blanked an array before the engine saw it, and such conversations go on."""
    call, result = ROUNDS["anthropic"](".env", "hunter2")
    blanked = [call | {"content": [call["content"][0] | {"input": {}}]}, ROUNDS["anthropic"]("", "[private]")[1]]
    with Engine(":memory:") as engine:
        engine.archive_messages(blanked, conversation="c")
        engine.archive_messages([call, result], conversation="c")
        assert "hunter2" not in engine.originals("c").text
