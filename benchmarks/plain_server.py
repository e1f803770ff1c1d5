"""The yardstick: the SDK's own server, with a tool that does nothing and one that only echoes an array."""

import sys

from mcp import types
from mcp.server import MCPServer

server = MCPServer("plain", log_level="ERROR")


@server.tool(structured_output=False)
async def empty() -> str:
    return ""


@server.tool(structured_output=False)
async def echo(messages: list) -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content={"messages": messages})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]), json_response=True, max_request_body_size=2**26)
    else:
        server.run("stdio")
