"""The MCP edge: tools, resources and transports over an `Engine`."""
