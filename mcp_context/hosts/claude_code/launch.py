"""Starting Claude Code through the proxy.

Its settings win over its environment, so the base URL goes in `--settings`, which wins over those.
"""

import json
import os
from pathlib import Path
from typing import Any

from mcp_context.config.policy import RETRIEVAL
from mcp_context.config.repository import checkout_of
from mcp_context.errors import InputError
from mcp_context.hosts import launching
from mcp_context.hosts.claude_code.setup import RECIPE, is_trusted, state_file
from mcp_context.hosts.launching import Launch, Launcher, Run
from mcp_context.hosts.setup.edits import NAME, value_at
from mcp_context.hosts.setup.host_settings import read_settings
from mcp_context.hosts.setup.receipts import Receipt

PROVIDER = "https://api.anthropic.com"
_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_SERVER_OF_THE_PLUGIN = f"plugin_{NAME}_history"


def _prepare(run: Run) -> Launch:
    arguments, own = _without_settings(run.arguments)
    variables = dict(os.environ) | _variables_in_files(arguments) | _variables_in(own)
    if cloud := next((name for name in _CLOUDS if variables.get(name, "").lower() not in ("", "0", "false")), None):
        raise InputError(f"With {cloud}, Claude Code calls that cloud's own API, which the proxy does not handle.")
    upstream = launching.checked_address(variables.get(_BASE_URL) or PROVIDER, _BASE_URL)

    # The hints are headers that tell a compaction and a side request from a turn.
    ours = {_BASE_URL: run.url, "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"} | launching.direct_to_loopback(variables)
    settings, added = own | {"env": _variables_in(own) | ours}, []
    has_plugin = run.installed is not None and _plugin_loads(run.installed, arguments)
    if run.server:
        # Without a terminal, Claude Code refuses a call that it would have asked about.
        server = _SERVER_OF_THE_PLUGIN if has_plugin else NAME
        allowed = [*(value_at(own, ["permissions", "allow"]) or ()), *(f"mcp__{server}__{each}" for each in RETRIEVAL)]
        settings["permissions"] = (own.get("permissions") or {}) | {"allow": allowed}
    if run.server and not has_plugin:
        added.append(f"--mcp-config={_written(run.scratch / 'mcp.json', {'mcpServers': {NAME: run.server}})}")
    added += ["--settings", _written(run.scratch / "settings.json", settings)]
    remarks = []
    if {"--remote-control", "--rc", "remote-control"} & {*launching.options_part(arguments)}:
        remarks.append("Claude Code turns Remote Control off behind any base URL. To use it, start `claude` by itself.")
    return Launch([*added, *arguments], ours, launching.always_to(upstream), launching.network_in(variables), remarks)


def _plugin_loads(receipt: Receipt, arguments: list[str]) -> bool:
    leaves_it_out = {"--strict-mcp-config", "--bare", "--setting-sources"} & {each.split("=")[0] for each in arguments}
    return not leaves_it_out and not any(RECIPE.obstacles(receipt))


def _without_settings(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Claude Code takes only the last `--settings`, so the user's are merged with ours."""
    given = [*launching.options_in(arguments, "--settings")]
    if not given:
        return arguments, {}
    text = given[-1].value.strip()
    if not text.startswith("{") and not Path(text).is_file():
        raise InputError("--settings names no file.")
    try:
        settings = json.loads(text) if text.startswith("{") else read_settings(Path(text))
    except ValueError as error:
        raise InputError(f"--settings is not JSON: {error}.") from None
    if not isinstance(settings, dict):
        raise InputError("--settings must hold a JSON object.")
    taken = {index for each in given for index in range(each.start, each.stop)}
    return [each for index, each in enumerate(arguments) if index not in taken], settings


def _variables_in_files(arguments: list[str]) -> dict[str, str]:
    sources = launching.last_value(arguments, "--setting-sources")
    here, top = Path.cwd() / ".claude", Path(checkout_of(Path.cwd()), ".claude")
    files = [
        ("user", RECIPE.folder(None) / "settings.json"),
        ("project", here / "settings.json"),
        *(("local", folder / "settings.local.json") for folder in (here, top)),
    ]
    asks_for_trust = {"-p", "--print"}.isdisjoint(launching.options_part(arguments))
    variables = _variables_in(read_settings(state_file()))
    for source, file in files:
        if sources is None or source in sources.split(","):
            found = _variables_in(read_settings(file))
            if found and file.parent != RECIPE.folder(None) and asks_for_trust and not is_trusted(str(Path.cwd())):
                launching.refuse_untrusted(file, found, [_BASE_URL], RECIPE.program)
            variables |= found
    return variables


def _variables_in(settings: Any) -> dict[str, str]:
    variables = value_at(settings, ["env"])
    return {name: str(value) for name, value in variables.items()} if isinstance(variables, dict) else {}


def _written(file: Path, content: dict[str, Any]) -> str:
    """In a file, since other users can read a process's arguments."""
    file.write_text(json.dumps(content))
    return str(file)


LAUNCHER = Launcher(_prepare)
