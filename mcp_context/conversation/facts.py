"""A conversation's messages and results, and what may stand in for them.

Decisions belong to a message or a result, never to an index, so they outlive rewinds, edits and branches.
"""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcp_context.formats.base import Call, Content, Format, Message, Reading


def mark_of(text: str) -> int:
    """Stands for one edit. The sum over a prefix tells whether it is edited as it was before."""
    return zlib.crc32(text.encode()) + 1


class StandIn(NamedTuple):
    text: str
    tokens: int
    """Of the result as it is then shown, with any media that it keeps."""
    age: int
    """A placeholder holds while this many rounds follow its own. 0 marks a truncation, which always holds."""


@dataclass(slots=True, eq=False)
class PlacedCall:
    call: Call
    entry: "Entry"
    answers: list["Result"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Result:
    ref: str
    key: str
    """Equal for equal content that answers an equal call."""
    content: Content
    text: str
    tokens: int
    media_tokens: int
    pinned: bool
    """No text can stand in for it."""
    foreign: str | None = None
    """The ref in it, when it is itself another conversation's placeholder."""
    cut: StandIn | None = None
    card: StandIn | None = None
    shown: StandIn | None = None
    names: dict[str, int] | None = None

    # Where it is, while it is in the array.
    entry: "Entry" = field(init=False)
    call: PlacedCall | None = None
    tool: str = ""
    is_error: bool = False
    running: bool = False
    placed: bool = False

    @property
    def shown_tokens(self) -> int:
        return self.shown.tokens if self.shown else self.tokens


@dataclass(slots=True, eq=False)
class Span:
    """One message in place of several: a round's note, or a summary. System messages in its range stay, after it."""

    entries: list["Entry"]
    message: Message
    text: str
    tokens: int
    age: int
    """As for a placeholder; 0 marks a summary."""


class Given(NamedTuple):
    """A message in the form in which the host last sent it."""

    message: Message
    format: Format
    reading: Reading
    held: list[StandIn | None]
    """For each result, the stand-in of ours that the host kept in its place."""
    thinks: bool


@dataclass(slots=True, eq=False)
class Entry:
    """One occurrence of a message."""

    ref: str
    number: int
    """Its rank in the order of arrival."""
    key: str
    """Equal for messages that differ at most in cache markers, signed thinking and our stand-ins."""
    original: Given
    results: list[Result]
    tokens: int
    """Without its results."""
    thinking: str = ""
    """A digest of its signed thinking."""
    thinking_tokens: int = 0
    ill_formed: bool = False
    foreign: str | None = None
    """The ref in it, when it is a note from a deleted conversation."""
    born: int | None = None
    """The edits before it when the model wrote it."""
    unthought: bool = False
    """Its thinking is removed for good."""
    stripped: bool = False
    """The host itself last sent it without its thinking."""
    sent: int | None = None
    """The edits in the last reply that ended with it."""
    opens: tuple[Span, ...] = ()
    closes: tuple[Span, ...] = ()
    names: frozenset[str] | None = None

    # Where it is, while it is in the array.
    given: Given = field(init=False)
    position: int = -1
    round: int = 0
    """How many rounds have results here or earlier."""
    awaits_results: bool = False
    """The model has spoken since the last result."""
    possible: frozenset[str] = frozenset()
    calls: list[PlacedCall] = field(default_factory=list)
    kept: tuple[Span, Message] | None = None
    """The note or summary that opens here, as a host that kept it sent it back."""

    # How it was last shown.
    line: int = 0
    hidden_by: Span | None = None
    mark: int = 0
    reported_mark: int = 0
    edits: int = 0
    """The sum of the marks up to and including its own."""

    @property
    def role(self) -> str:
        return self.given.reading.role

    @property
    def is_prompt(self) -> bool:
        """Whether it is the user speaking, and not a message that carries results."""
        return self.role == "user" and not self.results

    @property
    def shows_thinking(self) -> bool:
        return self.given.thinks and not self.unthought and not self.hidden_by


class Decisions(NamedTuple):
    """What one call decided, for the store."""

    stand_ins: list[tuple[Result, StandIn]]
    spans: list[Span]
    unthought: list[Entry]
    restripped: list[Entry]
    """Those whose `stripped` changed."""
    memory: dict[str, Any]
