"""Reading a host's own settings, for its doctor's checks."""

from pathlib import Path
from typing import Any

from mcp_context.config.repository import git_folder_of
from mcp_context.errors import InputError
from mcp_context.hosts.setup import changes, jsonc
from mcp_context.hosts.setup.edits import parse_toml
from mcp_context.hosts.setup.receipts import Receipt
from mcp_context.hosts.setup.recipe import Recipe


def trusted_as(project: str) -> list[str]:
    """A host's trust in a folder covers what is below it, and in a repository its worktrees."""
    folders = [Path(project), *Path(project).parents, Path(git_folder_of(project) or project).parent]
    return [spelling for folder in folders for spelling in (str(folder), folder.as_posix())]


def settings_files(recipe: Recipe, receipt: Receipt, *names: str) -> list[Path]:
    folders = dict.fromkeys(map(recipe.folder, (None, receipt.project)))
    return [folder / name for folder in folders for name in names]


def read_settings(path: Path) -> Any:
    try:
        text = changes.read(path) or ""
        return parse_toml(text) if path.suffix == ".toml" else jsonc.parse(text.strip() or "{}")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
