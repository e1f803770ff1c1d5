"""What any file of messages comes down to, whoever wrote it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from mcp_context import jsontext
from mcp_context.display import counted
from mcp_context.errors import InputError
from mcp_context.formats import detect
from mcp_context.formats.exchange import Usage

Messages = list[dict[str, Any]]

_CARRIERS = ("content", "parts", "tool_calls", "function_call", "refusal", "audio", "reasoning_content", "tools")
"""The keys in which some provider's message holds what it says."""


class Answer(NamedTuple):
    """What a log says of the request that the model answered."""

    at: float | None = None
    usage: Usage | None = None
    model: str | None = None
    id: str | None = None


@dataclass
class Stretch:
    """The array as it stood before a compaction or a rewind, or at the end of the file."""

    messages: Messages = field(default_factory=list)
    carried: int = 0
    """Leading messages that were taken over from an earlier stretch."""
    ended: float | None = None
    """When its last message was written, in seconds since the epoch."""
    answers: dict[int, Answer] = field(default_factory=dict)
    """By the index of one of the answer's messages."""

    def add(self, message: dict[str, Any], timestamp: object) -> None:
        self.messages.append(message)
        self.touch(timestamp)

    def touch(self, timestamp: object) -> None:
        self.ended = _seconds(timestamp) or self.ended

    def note_answer(
        self, index: int, timestamp: object, usage: Usage | None, model: str | None, id: str | None = None
    ) -> None:
        self.answers[index] = Answer(_seconds(timestamp), usage if usage and usage.input else None, model, id)

    def rewound(self, length: int) -> "Stretch":
        return Stretch(self.messages[:length], carried=length, ended=self.ended)


@dataclass
class Transcript:
    """One conversation. What the file does not say is None."""

    source: Literal["Claude Code", "Codex", "Gemini CLI", "opencode", "Cursor", "messages"]
    format: str | None = None
    name: str | None = None
    """The host's session id, which its hooks also use as the conversation's name."""
    folder: str | None = None
    """Where the host was started."""
    model: str | None = None
    stretches: list[Stretch] = field(default_factory=lambda: [Stretch()])
    preamble: list[Any] = field(default_factory=list)
    """The system prompt and the tools, where a request body has them beside its array."""
    results_as_text: int = 0
    """How many results the file has as plain user text. The messages here have them as results."""

    @property
    def caveat(self) -> str:
        """Why the file's results are out of our reach, if they are."""
        if self.source == "Cursor":
            return "Cursor leaves tool results out of its transcripts, so there are none here to shrink."
        if self.results_as_text:
            return (
                f"The file has {counted(self.results_as_text, 'tool result')} as plain user text, as Cline and Roo Code"
                " write them when native tool calls are off. Only native results are shrunk, so turn those on."
            )
        return ""


def text_in(holder: dict[str, Any], key: str) -> str | None:
    value = holder.get(key)
    return value if isinstance(value, str) and value else None


def objects_in(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    value = holder.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def blocks_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content if isinstance(content, list) and all(isinstance(block, dict) for block in content) else []


def keys_of(value: dict[str, Any]) -> str:
    return ", ".join(ascii(key[:30]) for key in list(value)[:6])


def misplaced_text(message: dict[str, Any]) -> str | None:
    """A provider would take a message whose text is under a key of some program's own for an empty one."""
    if "role" in message and len(message) > 1 and message.keys().isdisjoint(_CARRIERS):
        return f"a message with no `content` or `parts`, but the keys {keys_of(message)}"
    return None


def fault_in(message: dict[str, Any], format: str | None = None) -> str | None:
    """Why the engine would refuse this message, and with it the whole log, or find no text in it."""
    try:
        found = detect([message], format)
    except InputError:
        return f"a message that is not in {f'the {format}' if format else 'a known'} format"
    try:
        found.read(jsontext.copied(message))
    except InputError as error:
        return f"a message that cannot be read: {str(error).partition('. ')[0]}"
    return misplaced_text(message)


def _seconds(timestamp: object) -> float | None:
    try:
        if isinstance(timestamp, float):
            return datetime.fromtimestamp(timestamp).timestamp()
        return datetime.fromisoformat(str(timestamp)).timestamp()
    except (ValueError, OverflowError, OSError):
        return None  # a message is worth more than its date
