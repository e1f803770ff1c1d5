"""For each host: which files an install changes, what it gives, and what is left for the user to do."""

import json
import os
import shlex
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from mcp_context.hosts.codex import OUTPUT_TOKENS
from mcp_context.hosts.setup.edits import (
    NAME,
    SIGNATURE,
    Edit,
    JsonHook,
    JsonServer,
    TomlDefault,
    TomlServer,
    WholeFile,
)
from mcp_context.hosts.setup.receipts import Receipt

# Hosts start the server inside the project, and without -P Python would import the project's files.
SERVE = ["-P", "-m", "mcp_context", "serve", "--transport", "stdio", "--tools", "model"]
_TOOL_FIELDS = ("session_id", "transcript_path", "tool_name", "tool_input", "tool_response")


class Recipe(NamedTuple):
    title: str
    program: str
    folder: Callable[[str | None], Path]
    """The host's settings for a project, or for the user."""
    edits: Callable[[Path, Receipt], list[Edit]]
    gives: str
    next_steps: str


def server(receipt: Receipt, *more: str) -> dict[str, Any]:
    return {"command": receipt.python, "args": [*SERVE, "--repository", *more], "env": receipt.variables}


def _claude_code(folder: Path, receipt: Receipt) -> list[Edit]:
    """A plugin, which Claude Code loads from its folder of skills. None of the user's files change."""
    plugin, about = folder / "skills" / NAME, f"Archives, cuts and folds tool output. Written by {SIGNATURE}."
    hook = _calling(f"plugin:{NAME}:history", "claude-code/after-tool", *_TOOL_FIELDS, "agent_id", "error")
    hooks = {event: [{"hooks": [hook]}] for event in ("PostToolUse", "PostToolUseFailure")}
    manifest = {"name": NAME, "description": about, "mcpServers": {"history": server(receipt, "--hooks")}}
    # The ordinary hooks are in the manifest, so that they load whatever a version makes of the mod.
    return [
        WholeFile(plugin / ".claude-plugin" / "plugin.json", _json(manifest | {"hooks": hooks})),
        WholeFile(plugin / "hooks" / "hooks.json", _json({"description": about, "modules": ["./fold.js"]})),
        WholeFile(plugin / "hooks" / "fold.js", _plugin("claude_code.js")),
    ]


def _opencode(folder: Path, receipt: Receipt) -> list[Edit]:
    command = [receipt.python, *server(receipt)["args"]]
    settings = json.dumps({"command": command, "environment": receipt.variables})
    return [WholeFile(folder / "plugins" / f"{NAME}.js", _plugin("opencode.js").replace("SERVER", settings, 1))]


def _gemini(folder: Path, receipt: Receipt) -> list[Edit]:
    hook = {"name": NAME, "type": "command", "command": gemini_command(receipt.python), "env": receipt.variables}
    return [
        JsonServer(folder / "settings.json", ("mcpServers", NAME), server(receipt)),
        JsonHook(folder / "settings.json", ("hooks", "AfterTool"), hook),
    ]


def gemini_command(python: str) -> str:
    """Exit code 1 is a warning. With any other, as when Python is gone, Gemini would withhold the tool's result."""
    code = "from mcp_context.hosts.gemini import main; main()"
    if os.name == "nt":
        quoted = python.replace("'", "''")
        return f"try {{ & '{quoted}' -P -c '{code}' }} catch {{ exit 1 }}; if ($LASTEXITCODE) {{ exit 1 }}"
    return f"{shlex.join([python, '-P', '-c', code])} || exit 1"


def _codex(folder: Path, receipt: Receipt) -> list[Edit]:
    after_tool = _calling(NAME, "codex/after-tool", *_TOOL_FIELDS, "tool_use_id")
    users_own = RECIPES["codex"].folder(None) / "config.toml"
    return [
        TomlDefault(folder / "config.toml", "tool_output_token_limit", OUTPUT_TOKENS, users_own),
        TomlServer(folder / "config.toml", server(receipt, "--hooks")),
        JsonHook(folder / "hooks.json", ("hooks", "PostToolUse"), after_tool),
        JsonHook(folder / "hooks.json", ("hooks", "SessionStart"), _calling(NAME, "codex/session-start")),
    ]


def _calling(server: str, hook: str, *fields: str) -> dict[str, Any]:
    given = {"hook": hook, "event": {field: f"${{{field}}}" for field in fields}}
    return {"type": "mcp_tool", "server": server, "tool": "hook", "input": given}


def _folder(name: str, variable: str, below: str = "", default: str = "") -> Callable[[str | None], Path]:
    def folder(project: str | None) -> Path:
        moved = os.environ.get(variable)
        return Path(project, name) if project else Path(moved, below) if moved else Path.home() / (default or name)

    return folder


def _plugin(name: str) -> str:
    return files("mcp_context.hosts").joinpath("plugins", name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


RECIPES = {
    "opencode": Recipe(
        "opencode",
        "opencode",
        _folder(".opencode", "XDG_CONFIG_HOME", "opencode", ".config/opencode"),
        _opencode,
        "Messages and tool output are archived, long output is cut on arrival, and old output folded when that pays.",
        "Restart opencode.",
    ),
    "claude-code": Recipe(
        "Claude Code",
        "claude",
        _folder(".claude", "CLAUDE_CONFIG_DIR"),
        _claude_code,
        "Tool output is archived, and long output is cut on arrival. At a compaction the messages are archived too, "
        "and old output is folded in place of the summary if that frees enough.",
        "Restart Claude Code. It loads a project's plugin once you trust the folder, and asks before the first search.",
    ),
    "gemini": Recipe(
        "Gemini CLI",
        "gemini",
        _folder(".gemini", "GEMINI_CLI_HOME", ".gemini"),
        _gemini,
        "Tool output is archived, and long output is cut on arrival. Gemini CLI lets nothing fold old output.",
        "Restart Gemini CLI. It runs the hook and the server in folders that you trust, and asks before a search.",
    ),
    "codex": Recipe(
        "Codex",
        "codex",
        _folder(".codex", "CODEX_HOME"),
        _codex,
        "Tool output is archived as far as Codex passes it on, and cut on arrival outside code mode. "
        "Codex lets nothing fold old output.",
        "Restart Codex, trust the folder, and approve the two hooks under /hooks. Until then nothing is archived.",
    ),
}


class Paste(NamedTuple):
    """A host without hooks that we can use."""

    title: str
    file: str
    key: str


PASTES = {
    "claude-desktop": Paste(
        "Claude Desktop", "claude_desktop_config.json (Settings, Developer, Edit Config)", "mcpServers"
    ),
    "cursor": Paste("Cursor", ".cursor/mcp.json, or ~/.cursor/mcp.json", "mcpServers"),
    "vscode": Paste("VS Code", ".vscode/mcp.json, or the file that `MCP: Open User Configuration` opens", "servers"),
}


def pasted(host: str, receipt: Receipt, namespace: str) -> dict[str, Any]:
    """These hosts start a server in a folder of their own choice, so the namespace is spelled out."""
    entry = server(receipt) | {"args": [*SERVE, "--namespace", namespace, "--search-all"]}
    return {PASTES[host].key: {NAME: {"type": "stdio"} | entry if host == "vscode" else entry}}
