import json
import os
import stat
import subprocess
import sys
import tomllib

import pytest

from mcp_context.config.repository import namespace_of
from mcp_context.hosts.setup import jsonc
from mcp_context.hosts.setup.receipts import policy_for

HOSTS = ["opencode", "claude-code", "gemini", "codex"]
SCOPES = pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
THEIR_HOOK = '{"hooks": [{"type": "command", "command": "lint"}]}'
JSON_FILES = [
    "",
    "{}",
    "\ufeff{ }\r\n",
    "// nothing yet\n{\n}",
    '{"theme":"dark"}',
    '{"theme": "dark" /* for now */}',
    '{"hooks": {}, "mcpServers": {}}',
    '{\n  "hooks": {\n    "AfterTool": []\n  }\n}\n',
    '\ufeff{\r\n\t// mine\r\n\t"url": "https://a.example/*,}", /* kept */\r\n\t"é": 1 // last\r\n}\r\n',
    '{\n    "mcpServers": {\n        "theirs": {"command": "x",},\n    },\n}',
    '{\n  "mcpServers": {\n    // none\n  },\n  "hooks": {"AfterTool": [' + THEIR_HOOK + "]}\n}\n",
]
TOML_FILES = [
    "",
    "\n\n",
    'model = "a"',
    "# only a comment\n",
    '\ufeff# mine\r\nmodel = "a" # why\r\n\r\n[mcp_servers.theirs]\r\ncommand = "x"\r\n\r\n# the end\r\n\r\n',
    "tool_output_token_limit = 5\n[mcp_servers]\n",
    'notes = """\n[other]\n"""\n',
]


def tree(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def git(*arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


@SCOPES
@pytest.mark.parametrize("host", HOSTS)
def test_an_install_is_shown_first_repeats_without_change_and_is_undone_exactly(run, tmp_path, home, host, scope):
    (home / ".config").mkdir()
    before = tree(tmp_path)
    shown = run("install", host, *scope, "--dry-run")
    assert tree(tmp_path) == before and "Create" in shown and "history.db" in shown
    run("install", host, *scope)
    installed = tree(tmp_path)
    changed = [path for path, content in installed.items() if content is not True and content != before.get(path)]
    assert all(str(path) in shown for path in changed if "installs" not in path.parts)
    assert git("status", "--porcelain") == ""
    assert "already set up" in run("install", host, *scope)
    run("uninstall", host, *scope, "--dry-run")
    assert tree(tmp_path) == installed
    run("uninstall", host, *scope)
    assert tree(tmp_path) == before
    assert "not set up" in run("uninstall", host, *scope)


def test_several_installs_are_undone_in_any_order(run, tmp_path):
    before = tree(tmp_path)
    for command in ("install", "uninstall"):
        for host in HOSTS:
            run(command, host)
            run(command, host, "--user")
    assert tree(tmp_path) == before


@pytest.mark.parametrize("text", JSON_FILES)
def test_the_users_json_settings_and_comments_stay(run, home, text):
    path = put(home / ".gemini/settings.json", text)
    run("install", "gemini", "--user")
    run("install", "gemini", "--user", "--max-bytes", "9000")
    settings = jsonc.parse(path.read_bytes().decode())
    assert settings["mcpServers"]["mcp-context"]["env"]["MCP_CONTEXT_MAX_BYTES"] == "9000"
    names = [hook.get("name") for group in settings["hooks"]["AfterTool"] for hook in group["hooks"]]
    assert names == [None] * (THEIR_HOOK in text) + ["mcp-context"]
    run("uninstall", "gemini", "--user")
    assert path.read_bytes().decode() == text


@pytest.mark.parametrize("text", TOML_FILES)
def test_the_users_toml_settings_and_comments_stay(run, home, text):
    path = put(home / ".codex/config.toml", text)
    run("install", "codex", "--user")
    run("install", "codex", "--user", "--private-path", 'a "b"\\é😀')
    settings = tomllib.loads(path.read_text("utf-8-sig"))
    assert settings["mcp_servers"]["mcp-context"]["env"]["MCP_CONTEXT_PRIVATE_PATHS"] == 'a "b"\\é😀'
    assert settings["tool_output_token_limit"] == (5 if "token_limit" in text else 64_000)
    assert "hooks" not in settings, "approvals are the user's to give"
    run("uninstall", "codex", "--user")
    assert path.read_bytes().decode() == text


def test_a_project_does_not_override_the_users_own_limit(run, home, project):
    put(home / ".codex/config.toml", "tool_output_token_limit = 5")
    run("install", "codex")
    assert list(tomllib.loads((project / ".codex/config.toml").read_text("utf-8"))) == ["mcp_servers"]


def test_what_the_user_added_after_the_install_survives_the_uninstall(run, home):
    run("install", "codex", "--user")
    config, hooks = home / ".codex/config.toml", home / ".codex/hooks.json"
    theirs = '\n# my projects\n[projects."/a"]\ntrust_level = "trusted"\n'
    put(
        config, config.read_text() + theirs + '\n[mcp_servers.mcp-context.tools.grep_history]\napproval_mode = "auto"\n'
    )
    settings = json.loads(hooks.read_text())
    settings["hooks"]["PostToolUse"][0]["hooks"].insert(0, {"type": "command", "command": "lint"})
    put(hooks, json.dumps(settings))
    run("install", "codex", "--user", "--keep-rounds", "3")
    assert tomllib.loads(config.read_text())["mcp_servers"]["mcp-context"]["tools"]
    run("uninstall", "codex", "--user")
    assert config.read_text().strip() == theirs.strip()
    assert json.loads(hooks.read_text()) == {"hooks": {"PostToolUse": [json.loads(THEIR_HOOK)]}}


@pytest.mark.parametrize(
    ("host", "file", "content", "cause"),
    [
        ("gemini", ".gemini/settings.json", b'{\n"a": }', "line 2"),
        ("gemini", ".gemini/settings.json", b"[]", "not an object"),
        ("gemini", ".gemini/settings.json", b'{"hooks": {"AfterTool": null}}', "`hooks.AfterTool` is not a list"),
        ("gemini", ".gemini/settings.json", b'{"mcpServers": {"mcp-context": {"url": "x"}}}', "did not add"),
        ("gemini", ".gemini/settings.json", "{}".encode("utf-16"), "not UTF-8"),
        ("codex", ".codex/config.toml", b"model = ", "not valid TOML"),
        ("codex", ".codex/config.toml", b"mcp_servers = {}", "one more table"),
        ("codex", ".codex/config.toml", b'[mcp_servers.mcp-context]\ncommand = "x"', "did not add"),
        ("codex", ".codex/hooks.json", b"{", "not valid JSON"),
        ("opencode", ".opencode/plugins/mcp-context.js", b"// mine", "did not write"),
        ("claude-code", ".claude/skills", b"a file in place of the folder", "Cannot write"),
    ],
)
def test_a_file_that_cannot_be_changed_safely_stops_the_whole_install(
    run, tmp_path, project, host, file, content, cause
):
    put(project / file, "").write_bytes(content)
    before = tree(tmp_path)
    assert cause in run("install", host, code=2)
    assert tree(tmp_path) == before


def test_committed_settings_are_not_written_to(run, project):
    put(project / ".gemini/settings.json", '{"theme": "dark"}')
    git("add", ".")
    assert "--user" in run("install", "gemini", code=2)
    assert git("diff") == ""


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_linked_settings_stay_linked_and_keep_their_mode(run, home):
    target = put(home / "dotfiles/gemini.json", '{"theme": "dark"}')
    target.chmod(0o640)
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").symlink_to(target)
    run("install", "gemini", "--user")
    assert "mcp-context" in target.read_text() and stat.S_IMODE(target.stat().st_mode) == 0o640


def test_no_secret_is_printed(run, home):
    put(home / ".gemini/settings.json", '{\n  "apiKey": "sk-theirs"\n}')
    put(home / ".codex/hooks.json", '{"description": "sk-theirs"}')
    printed = [
        run(command, host, "--user", *options)
        for host in ("gemini", "codex")
        for command, options in (("install", ["--store", "postgresql://me:hunter2@127.0.0.1/db"]), ("uninstall", []))
    ]
    assert not [text for text in printed if "hunter2" in text or "sk-theirs" in text]


def test_installing_again_keeps_what_was_private(run, project, monkeypatch):
    run("install", "claude-code", "--private-tool", "mcp__mail__*")
    run("install", "claude-code", "--private-path", str(project / "vault"), "--store", "here.db")
    (project / "sub").mkdir()
    monkeypatch.chdir(project / "sub")
    run("install", "claude-code", "--private-path", "*.key")
    manifest = json.loads((project / ".claude/skills/mcp-context/.claude-plugin/plugin.json").read_text("utf-8"))
    assert manifest["mcpServers"]["history"]["env"] == {
        "MCP_CONTEXT_STORE": str(project / "here.db"),
        "MCP_CONTEXT_PRIVATE_TOOLS": "mcp__mail__*",
        "MCP_CONTEXT_PRIVATE_PATHS": "vault,*.key",
    }
    assert policy_for(project).is_private("Bash", {"command": "cat vault/a"})
    assert not policy_for(project.parent).is_private("Bash", {"command": "cat vault/a"})


def test_a_host_is_set_up_both_ways_only_with_the_same_settings(run):
    run("install", "gemini", "--user", "--private-path", "vault")
    assert "uninstall gemini --user" in run("install", "gemini", "--private-path", "more", code=2)
    assert "vault" in run("install", "gemini")
    assert "uninstall gemini` there" in run("install", "gemini", "--user", "--private-path", "more", code=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["emacs"], "Use one of opencode"),
        (["gemini", "--store", ":memory:"], "outlast"),
        (["gemini", "--private-path", "$SECRETS"], "has a $"),
        (["gemini", "--max-bytes", "5"], "256"),
    ],
)
def test_bad_options_are_refused_with_their_cause(run, arguments, cause):
    assert cause in run("install", *arguments, code=2)


@pytest.mark.parametrize(
    ("host", "key"), [("claude-desktop", "mcpServers"), ("cursor", "mcpServers"), ("vscode", "servers")]
)
def test_other_hosts_get_a_config_to_paste(run, tmp_path, project, host, key):
    before = tree(tmp_path)
    printed = run("install", host)
    server = json.JSONDecoder().raw_decode(printed)[0][key]["mcp-context"]
    assert server["command"] == sys.executable and server["args"][-2:] == [namespace_of(project), "--search-all"]
    assert "not archived" in printed and tree(tmp_path) == before


def test_the_doctor_finds_a_sound_install_in_order_and_changes_nothing(run, tmp_path):
    assert "opencode: not set up" in run("doctor")
    run("install", "opencode")
    before = tree(tmp_path)
    assert "in order" in run("doctor") and tree(tmp_path) == before


def test_the_doctor_names_what_is_broken(run, project, home):
    run("install", "claude-code", "--store", str(put(home / "history.db", "not a database")))
    (project / ".claude/skills/mcp-context/hooks/fold.js").unlink()
    put(home / ".claude/settings.json", '{"disableAllHooks": true}')
    (install,) = json.loads(run("doctor", "--json", code=1))["installs"]
    causes = ["fold.js is missing", "disableAllHooks", "does not trust", "history.db"]
    assert len(install["problems"]) == 4 and all(map(str.__contains__, install["problems"], causes))


def test_the_doctor_names_unapproved_hooks_and_a_python_that_is_gone(run, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/gone/python")
    run("install", "codex", "--user")
    printed = run("doctor", code=1)
    assert "PostToolUse hook is not approved" in printed and "/gone/python is gone" in printed


def test_a_repository_shares_its_namespace_with_its_worktrees_only(project, tmp_path):
    git("commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", "../branch")
    git("init", str(tmp_path / "elsewhere" / project.name))
    (project / "sub").mkdir()
    assert namespace_of(project) == namespace_of(project / "sub") == namespace_of(tmp_path / "branch")
    assert namespace_of(project) not in (namespace_of(tmp_path / "elsewhere" / project.name), namespace_of(tmp_path))


def test_a_damaged_receipt_is_named_without_its_values(run, home):
    run("install", "gemini", "--user")
    (receipt,) = home.rglob("gemini-user.json")
    receipt.write_text(json.dumps({"host": "gemini", "project": None, "variables": ["hunter2"]}))
    printed = run("doctor", code=2)
    assert "gemini-user.json" in printed and "hunter2" not in printed


def test_claude_is_taken_for_claude_code(run, project):
    run("install", "claude")
    assert "already set up" in run("install", "claude-code")
    run("uninstall", "claude")
    assert not (project / ".claude").exists()
