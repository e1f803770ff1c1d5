"""The errors that only a client raises."""

from mcp_context.errors import ContextError


class CompactionFailed(ContextError):
    """Compaction is on and could not bring the conversation inside its window. The history is intact."""


class ConnectionFailed(ContextError):
    """The server could not be started or reached, or refused the token. The next call connects again."""


class Misconfigured(ConnectionFailed):
    """The command, the URL's path or the token is wrong, so waiting will not help."""


class TooSlow(ConnectionFailed):
    """The store or the server took longer than `fit_timeout`."""
