"""What `install` adds to Gemini CLI, and what `doctor` looks for there."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from mcp_context.config.repository import checkout_of
from mcp_context.hosts.gemini.switches import is_trusted, why_server_is_off
from mcp_context.hosts.setup.edits import (
    NAME,
    Edit,
    JsonHook,
    JsonServer,
    value_at,
)
from mcp_context.hosts.setup.host_settings import read_settings, settings_files
from mcp_context.hosts.setup.receipts import Receipt
from mcp_context.hosts.setup.recipe import Recipe, server, settings_folder


def _edits(folder: Path, receipt: Receipt) -> list[Edit]:
    hook = {"name": NAME, "type": "command", "command": hook_command(receipt.python), "env": receipt.variables}
    return [
        JsonServer(folder / "settings.json", ("mcpServers", NAME), server(receipt)),
        JsonHook(folder / "settings.json", ("hooks", "AfterTool"), hook),
    ]


def hook_command(python: str) -> str:
    """Exit code 1 is a warning. With any other, as when Python is gone, Gemini would withhold the tool's result."""
    code = "from mcp_context.hosts.gemini import main; main()"
    if os.name == "nt":
        quoted = python.replace("'", "''")
        return f"try {{ & '{quoted}' -P -c '{code}' }} catch {{ exit 1 }}; if ($LASTEXITCODE) {{ exit 1 }}"
    return f"{shlex.join([python, '-P', '-c', code])} || exit 1"


def _obstacles(receipt: Receipt) -> Iterator[str]:
    for path in settings_files(RECIPE, receipt, "settings.json"):
        settings = read_settings(path)
        if value_at(settings, ["hooksConfig", "enabled"]) is False:
            yield f"`hooksConfig.enabled` in {path} turns the hook off."
        if NAME in (value_at(settings, ["hooksConfig", "disabled"]) or ()):
            yield f"`hooksConfig.disabled` in {path} turns {NAME} off."
    if reason := why_server_is_off(receipt.project):
        yield reason
    # Even what is set up for the user runs only in a trusted folder.
    if not is_trusted(receipt.project or checkout_of(Path.cwd())):
        yield "Gemini CLI does not trust this folder yet. Start it here, and answer its question."


RECIPE = Recipe(
    "Gemini CLI",
    "gemini",
    settings_folder(".gemini", "GEMINI_CLI_HOME", ".gemini"),
    _edits,
    "Tool output is archived, and long output is cut on arrival. Gemini CLI lets nothing fold old output.",
    "Restart Gemini CLI. It runs the hook and the server in folders that you trust, and asks before a search.",
    _obstacles,
)
