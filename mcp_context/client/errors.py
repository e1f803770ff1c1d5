"""The errors that only a client raises."""

from mcp_context.errors import ContextError


class CompactionFailed(ContextError):
    """Compaction is on and could not bring the conversation inside its window. The history is intact."""


class ConnectionFailed(ContextError):
    """The server could not be started or reached, or refused the token. The next call connects again."""
