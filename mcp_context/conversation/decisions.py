"""What the policies have decided so far, which the store keeps.

A decision belongs to a message or a result, never to an index. That is how it outlives rewinds, edits and branches.
Whether it applies to the array of the moment is for `Layout` to say.
"""

from dataclasses import dataclass, field
from typing import Unpack

from mcp_context.conversation.facts import MessageFacts, ResultFacts
from mcp_context.conversation.memory import Memory
from mcp_context.formats.base import Message


@dataclass(frozen=True, slots=True)
class Cut:
    """A long result with its middle left out. It keeps the result's media, and always applies."""

    text: str
    tokens: int
    """With that media."""


@dataclass(frozen=True, slots=True)
class Card:
    """The placeholder of a folded result."""

    text: str
    tokens: int
    least_age: int
    """It applies while this many rounds follow its own, so a rewind can bring the original back."""


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    """One message in place of several in a row. System messages among those stay, after it."""

    covered: tuple[MessageFacts, ...]
    message: Message
    text: str
    tokens: int


@dataclass(frozen=True, slots=True, eq=False)
class Summary(Span):
    """The model's own summary. It applies while all that it covers is there."""


@dataclass(frozen=True, slots=True, eq=False)
class Note(Span):
    """What `style="rounds"` puts in place of one round."""

    least_age: int
    """As for a card."""


Replacement = Cut | Card


@dataclass(slots=True)
class NewDecisions:
    """Those of the current call."""

    replacements: list[tuple[ResultFacts, Replacement]] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    memory: Memory = field(default_factory=Memory)


class Decisions:
    def __init__(self) -> None:
        self.cuts: dict[ResultFacts, Cut] = {}
        self.cards: dict[ResultFacts, Card] = {}
        self.spans_from: dict[MessageFacts, list[Span]] = {}
        self.spans_up_to: dict[MessageFacts, list[Span]] = {}
        # A host that keeps our replies sends these back, and they are recognised by their text.
        self.replacements_by_text: dict[str, tuple[ResultFacts, Replacement]] = {}
        self.spans_by_text: dict[str, Span] = {}
        self.greatest_least_age = 0
        """How many rounds back a rewind can lift a decision."""
        self.memory = Memory()
        self.new = NewDecisions()

    def begin_call(self) -> None:
        self.new = NewDecisions()

    def replace(self, result: ResultFacts, replacement: Replacement) -> None:
        if isinstance(replacement, Card):
            self.cards[result] = replacement
            self.greatest_least_age = max(self.greatest_least_age, replacement.least_age)
        else:
            self.cuts[result] = replacement
        self.replacements_by_text[replacement.text] = (result, replacement)
        self.new.replacements.append((result, replacement))

    def cover(self, span: Span) -> None:
        self.spans_from.setdefault(span.covered[0], []).append(span)
        self.spans_up_to.setdefault(span.covered[-1], []).append(span)
        self.spans_by_text[span.text] = span
        if isinstance(span, Note):
            self.greatest_least_age = max(self.greatest_least_age, span.least_age)
        self.new.spans.append(span)

    def remember(self, **fields: Unpack[Memory]) -> set[str]:
        """Returns the names of the fields that changed."""
        changed = {name: value for name, value in fields.items() if self.memory.get(name) != value}
        for memory in (self.memory, self.new.memory):
            memory.update(changed)  # type: ignore[typeddict-item]
        return set(changed)
