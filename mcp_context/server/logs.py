"""A log on stderr that never quotes a request: it may hold a conversation's secrets, or a token."""

import logging
import traceback


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Libraries fill their templates with what they were sent, and an exception's text may quote anything.
        text = record.getMessage() if record.name.startswith("mcp_context") else str(record.msg).partition("\n")[0]
        error = record.exc_info[1] if record.exc_info else None
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {text}{_trace(error)}"


def _trace(error: BaseException | None) -> str:
    if error is None:
        return ""
    inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return f"{_trace(inner)}\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Discreet())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
