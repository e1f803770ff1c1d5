"""What any file of messages comes down to, whoever wrote it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from mcp_context import jsontext
from mcp_context.errors import InputError
from mcp_context.formats import FORMATS, narrowed

Messages = list[dict[str, Any]]


@dataclass
class Stretch:
    """The array as it stood before a compaction or a rewind, or at the end of the file."""

    messages: Messages = field(default_factory=list)
    carried: int = 0
    """Leading messages that were taken over from an earlier stretch."""
    ended: float | None = None
    """When its last message was written, in seconds since the epoch."""

    def add(self, message: dict[str, Any], timestamp: object) -> None:
        self.messages.append(message)
        self.touch(timestamp)

    def touch(self, timestamp: object) -> None:
        try:
            self.ended = datetime.fromisoformat(str(timestamp)).timestamp()
        except (ValueError, OverflowError, OSError):
            return  # a message is worth more than its date

    def rewound(self, length: int) -> "Stretch":
        return Stretch(self.messages[:length], carried=length, ended=self.ended)


@dataclass
class Transcript:
    """One conversation. What the file does not say is None."""

    source: Literal["Claude Code", "Codex", "messages"]
    format: Literal["anthropic", "responses"] | None = None
    name: str | None = None
    """The host's session id, which its hooks also use as the conversation's name."""
    folder: str | None = None
    """Where the host was started."""
    model: str | None = None
    stretches: list[Stretch] = field(default_factory=lambda: [Stretch()])


def text_in(holder: dict[str, Any], key: str) -> str | None:
    value = holder.get(key)
    return value if isinstance(value, str) and value else None


def fault_in(message: dict[str, Any], format: str) -> str | None:
    """Why the engine would refuse this message, and with it the whole log."""
    try:
        FORMATS[format].read(jsontext.copied(message))
    except InputError as error:
        return f"a message that cannot be read: {str(error).partition('. ')[0]}"
    try:
        narrowed(frozenset({format}), message, 0)
    except InputError:
        return f"a message that is not in the {format} format"
    return None
