"""The stated limits, the same through every interface."""

REQUEST_BYTES = 64 * 2**20
NESTING = 100
PATTERN_CHARS = 1000
NAME_CHARS = 512
"""For the name of a conversation or a namespace."""

# Some hosts cut an MCP reply at 10 KB or 256 lines.
PAGE_BYTES = 10_000
PAGE_LINES = 250
MEMORY_MB = 1024
"""The default for the conversations that a process keeps in memory."""
