import json

import pytest

from mcp_context.config.policy import Policy
from mcp_context.hosts.privacy import masked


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
        ("vault", "grep process.env.PORT .envrc", False),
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
def test_masking_takes_out_a_private_round_and_leaves_the_next_with_the_same_id(format):
    messages = [*ROUNDS[format]("vault/key", "hunter2"), *ROUNDS[format]("notes", "public")]
    before = json.dumps(messages)
    copy = masked(messages, Policy(private_paths=["vault"]))
    assert "hunter2" not in json.dumps(copy) and "vault" not in json.dumps(copy)
    assert copy[2:] == messages[2:] and json.dumps(messages) == before
