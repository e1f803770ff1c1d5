"""Checking an install: its files, the server that they name, and what the host still waits for. Nothing is changed."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from mcp_context.config.repository import git_folder_of
from mcp_context.errors import InputError, StoreError
from mcp_context.hosts.setup import changes, jsonc
from mcp_context.hosts.setup.edits import NAME, JsonHook, parse_toml, value_at
from mcp_context.hosts.setup.receipts import STORE, Receipt
from mcp_context.hosts.setup.recipes import RECIPES, server
from mcp_context.store.store import open_store

_START_SECONDS = 30


def problems(receipt: Receipt) -> list[str]:
    """Each says what to do about it."""
    again = f"Run `mcp-context install {receipt.host}{'' if receipt.project else ' --user'}` again."
    try:
        found = [
            f"{change.path} is {'missing' if change.before is None else 'changed or out of date'}. {again}"
            for change in changes.installing(receipt)
        ]
        found += _WAITS_FOR[receipt.host](receipt) if receipt.host in _WAITS_FOR else ()
    except InputError as error:
        found = [str(error).replace(" Nothing was changed.", "")]
    if not shutil.which(receipt.python):
        return [*found, f"{receipt.python} is gone. {again}"]
    return [*found, *filter(None, [asyncio.run(_server_fault(receipt))])]


def last_stored(receipt: Receipt, namespace: str) -> float | None:
    if not receipt.store_exists:
        return None
    try:
        with closing(open_store(receipt.store)) as store:
            return max((each.used for each in store.conversations(namespace)), default=None)
    except StoreError:  # `problems` reports it
        return None


async def _server_fault(receipt: Receipt) -> str | None:
    from mcp import Client, StdioServerParameters, stdio_client

    command = server(receipt, "--hooks")
    if not receipt.store_exists:
        folder = next(folder for folder in Path(receipt.store).parents if folder.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            return f"The store cannot be made, since {folder} is no folder that can be written to. Use another --store."
        command["env"] = command["env"] | {STORE: ":memory:"}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            async with (
                asyncio.timeout(_START_SECONDS),
                Client(stdio_client(StdioServerParameters(**command), log)) as client,
            ):
                reply = await client.call_tool("grep_history", {"pattern": NAME, "mode": "literal"})
        except Exception as error:
            log.seek(0)
            return f"The server does not start: {(log.read().strip().splitlines() or [repr(error)])[-1]}"
    return f"The server cannot search: {getattr(reply.content[0], 'text', '')}" if reply.is_error else None


def _claude_code(receipt: Receipt) -> Iterator[str]:
    for path in _settings_files(receipt, "settings.json", "settings.local.json"):
        settings = _settings(path)
        if value_at(settings, ["disableAllHooks"]):
            yield f"`disableAllHooks` in {path} turns the hooks off."
        if value_at(settings, ["enabledPlugins", f"{NAME}@skills-dir"]) is False:
            yield f"{path} turns the plugin off. Turn it on under /plugin."
    if receipt.project:
        state = _settings(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json"))
        if not any(
            value_at(state, ["projects", each, "hasTrustDialogAccepted"]) for each in _trusted_as(receipt.project)
        ):
            yield "Claude Code does not trust this folder yet. Start it here, and answer its question."


def _gemini(receipt: Receipt) -> Iterator[str]:
    for path in _settings_files(receipt, "settings.json"):
        settings = _settings(path)
        if value_at(settings, ["hooksConfig", "enabled"]) is False:
            yield f"`hooksConfig.enabled` in {path} turns the hook off."
        for keys in (["hooksConfig", "disabled"], ["mcp", "excluded"]):
            if NAME in (value_at(settings, keys) or ()):
                yield f"`{'.'.join(keys)}` in {path} turns {NAME} off."


def _codex(receipt: Receipt) -> Iterator[str]:
    for path in _settings_files(receipt, "config.toml"):
        for keys in (["features", "hooks"], ["mcp_servers", NAME, "enabled"]):
            if value_at(_settings(path), keys) is False:
                yield f"`{'.'.join(keys)}` in {path} turns {NAME} off."
    config = _settings(RECIPES["codex"].folder(None) / "config.toml")
    if receipt.project and not any(
        value_at(config, ["projects", each, "trust_level"]) == "trusted" for each in _trusted_as(receipt.project)
    ):
        yield "Codex does not trust this folder yet. Start it here, and answer its question."
    for edit in changes.edits_of(receipt):
        if isinstance(edit, JsonHook) and (keys_found := edit.ours(_settings(edit.path))):
            _, event, group, _, index = keys_found
            name = {"PostToolUse": "post_tool_use", "SessionStart": "session_start"}[str(event)]
            state = value_at(config, ["hooks", "state", f"{edit.path}:{name}:{group}:{index}"])
            if not value_at(state, ["trusted_hash"]) or value_at(state, ["enabled"]) is False:
                yield f"The {event} hook is not approved. Approve it in Codex, under /hooks."


def _trusted_as(project: str) -> list[str]:
    """A host's trust in a folder covers what is below it, and in a repository its worktrees."""
    folders = [Path(project), *Path(project).parents, Path(git_folder_of(project) or project).parent]
    return [spelling for folder in folders for spelling in (str(folder), folder.as_posix())]


def _settings_files(receipt: Receipt, *names: str) -> list[Path]:
    folders = dict.fromkeys(map(RECIPES[receipt.host].folder, (None, receipt.project)))
    return [folder / name for folder in folders for name in names]


def _settings(path: Path) -> Any:
    try:
        text = changes.read(path) or ""
        return parse_toml(text) if path.suffix == ".toml" else jsonc.parse(text.strip() or "{}")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


_WAITS_FOR = {"claude-code": _claude_code, "gemini": _gemini, "codex": _codex}
