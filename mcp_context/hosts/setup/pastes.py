"""Hosts that have no hooks, and so get only a server's config to paste."""

from typing import Any, NamedTuple

from mcp_context.hosts.setup.edits import NAME
from mcp_context.hosts.setup.receipts import Receipt
from mcp_context.hosts.setup.recipe import SERVE, server


class Paste(NamedTuple):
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
