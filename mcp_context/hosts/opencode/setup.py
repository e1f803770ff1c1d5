"""What `install` adds to opencode."""

import json
from pathlib import Path

from mcp_context.hosts.setup.edits import (
    NAME,
    Edit,
    WholeFile,
)
from mcp_context.hosts.setup.receipts import Receipt
from mcp_context.hosts.setup.recipe import Recipe, server, settings_folder


def _edits(folder: Path, receipt: Receipt) -> list[Edit]:
    command = [receipt.python, *server(receipt)["args"]]
    settings = json.dumps({"command": command, "environment": receipt.variables})
    plugin = Path(__file__).with_name("plugin.js").read_text("utf-8")
    return [WholeFile(folder / "plugins" / f"{NAME}.js", plugin.replace("SERVER", settings, 1))]


RECIPE = Recipe(
    "opencode",
    "opencode",
    settings_folder(".opencode", "XDG_CONFIG_HOME", "opencode", ".config/opencode"),
    _edits,
    "Messages and tool output are archived, long output is cut on arrival, and old output folded when that pays.",
    "Restart opencode.",
)
