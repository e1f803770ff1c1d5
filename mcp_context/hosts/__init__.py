"""What connects mcp-context to the programs that people already use: installers, hooks and log importers."""
