"""A host's recipe: which files an install changes, what it gives, and what is left for the user to do."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mcp_context.hosts import module_of
from mcp_context.hosts.setup.edits import Edit
from mcp_context.hosts.setup.receipts import Receipt

# Hosts start the server inside the project, and without -P Python would import the project's files.
SERVE = ["-P", "-m", "mcp_context", "serve", "--transport", "stdio", "--tools", "model"]
TOOL_FIELDS = ("session_id", "transcript_path", "tool_name", "tool_input", "tool_response")


class Recipe(NamedTuple):
    title: str
    program: str
    folder: Callable[[str | None], Path]
    """The host's settings for a project, or for the user."""
    edits: Callable[[Path, Receipt], list[Edit]]
    gives: str
    next_steps: str
    obstacles: Callable[[Receipt], Iterable[str]] = lambda _: ()
    """What in the host's own settings keeps an install from working, each with its remedy."""


def recipe_for(host: str) -> Recipe:
    recipe: Recipe = module_of(host, "setup").RECIPE
    return recipe


def server(receipt: Receipt, *more: str) -> dict[str, Any]:
    return {"command": receipt.python, "args": [*SERVE, "--repository", *more], "env": receipt.variables}


def hook_calling(server: str, hook: str, *fields: str) -> dict[str, Any]:
    given = {"hook": hook, "event": {field: f"${{{field}}}" for field in fields}}
    return {"type": "mcp_tool", "server": server, "tool": "hook", "input": given}


def settings_folder(name: str, variable: str, below: str = "", default: str = "") -> Callable[[str | None], Path]:
    def folder(project: str | None) -> Path:
        moved = os.environ.get(variable)
        return Path(project, name) if project else Path(moved, below) if moved else Path.home() / (default or name)

    return folder
