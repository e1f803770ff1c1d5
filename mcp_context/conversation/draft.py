"""The format-neutral view that the policies read and decide on.

It keeps the request that follows from the array and all decisions so far, and redoes only the part after a change.
The promises about what stays folded and about Claude's thinking have their home here.
"""

from typing import Any

from mcp_context import formats
from mcp_context.conversation import render
from mcp_context.conversation.branch import Path
from mcp_context.conversation.facts import Decisions, Entry, Result, Span, StandIn, mark_of
from mcp_context.conversation.lines import Lines
from mcp_context.conversation.names import Sight
from mcp_context.conversation.pointers import Pointer
from mcp_context.formats.base import Format
from mcp_context.formats.models import binds_thinking
from mcp_context.policy.lifetimes import Use

SMALLEST_FOLD = 48
"""Tokens. A placeholder would save next to nothing on a smaller result."""


class View:
    def __init__(self, pointer: Pointer) -> None:
        self.pointer = pointer
        self.path = Path()
        self.request = Lines()
        self.unfolded_results: list[Result] = []
        """In order, those that are shown and that a placeholder could replace."""
        self.memory: dict[str, Any] = {}
        """What the policies carry from call to call, as JSON."""
        self.stand_ins: dict[str, tuple[Result, StandIn]] = {}
        self.spans: dict[str, Span] = {}
        """Both by their text, which is how they are recognised when a host sends them back."""
        self.sight = Sight(self.path)
        self.uses: dict[Result, Use] = {}
        """Both are caches that follow from the path."""
        self._stale_from = 0
        self._longest_age = 0
        self._settled_at_round = 0
        self.begin(idle_seconds=None, keep_tools=[])

    def begin(self, idle_seconds: float | None, keep_tools: list[str]) -> None:
        """Start a call. `idle_seconds` is None at the first sight of a conversation."""
        self.idle_seconds = idle_seconds
        self.keep_tools = frozenset(keep_tools)
        self.named_format: Format | None = None
        self.decisions = Decisions([], [], [], [], {})
        self.notes: list[str] = []
        self.known = len(self.path)
        """How many leading entries were in the last request too."""
        self.warm = len(self.path)
        """How many of those are still shown as they were."""
        self.redone_from = len(self.path)
        self.last_request_tokens = self.tokens
        self._rounds_before = self.path.rounds

    @property
    def tokens(self) -> int:
        return self.request.tokens[-1]

    @property
    def format(self) -> Format:
        return self.named_format or formats.first_of(self.path.possible_before(len(self.path)))

    @property
    def model(self) -> str | None:
        return self.memory.get("model")

    @property
    def frozen(self) -> bool:
        """Whether an edit could be refused either way: with thinking left as it is, or with it removed."""
        if not self.path.thinkers or binds_thinking(self.model) is not None:
            return False
        last = next(entry for entry in reversed(self.path.entries) if entry.role != "system")
        return not last.is_prompt and any(entry.shows_thinking for entry in reversed(self.path.thinkers))

    @property
    def thinking_turn(self) -> int:
        """Where the last turn starts, if its model may insist that it opens with thinking; otherwise the end."""
        entries = self.path.entries
        if self.path.thinkers and binds_thinking(self.model) is False:
            start = next((entry.position for entry in reversed(entries) if entry.is_prompt), 0)
            if self.path.thinkers[-1].position >= start:
                return start
        return len(entries)

    def age_of(self, result: Result) -> int:
        return self.path.rounds - result.entry.round

    def is_kept(self, result: Result) -> bool:
        """Whether the host wants this tool's results whole, under its own prefix for the tool's name or without."""
        return result.tool in self.keep_tools or result.tool.rpartition("__")[2] in self.keep_tools

    def say(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def remember(self, **facts: Any) -> None:
        for name, value in facts.items():
            if self.memory.get(name) != value:
                self.memory[name] = self.decisions.memory[name] = value
                if name in ("model", "unfolded"):
                    self.touch(0)

    def replace(self, result: Result, stand_in: StandIn) -> None:
        if stand_in.age:
            result.card = stand_in
        else:
            result.cut = stand_in
        self.stand_ins[stand_in.text] = (result, stand_in)
        self._longest_age = max(self._longest_age, stand_in.age)
        self.decisions.stand_ins.append((result, stand_in))
        if result.placed:
            self.touch(result.entry.position)

    def cover(self, span: Span) -> None:
        span.entries[0].opens += (span,)
        span.entries[-1].closes += (span,)
        self.spans[span.text] = span
        self._longest_age = max(self._longest_age, span.age)
        self.decisions.spans.append(span)
        self.touch(span.entries[0].position)

    def remove_thinking(self, entry: Entry) -> None:
        entry.unthought = True
        self.decisions.unthought.append(entry)

    def touch(self, position: int) -> None:
        if position >= 0:
            self._stale_from = min(self._stale_from, position)

    def unsettle(self, position: int) -> None:
        """The history took another course at `position`, so folds near it may be lifted, and later return."""
        round = self.path.entries[position - 1].round if position else 0
        self._rounds_before = min(self._rounds_before, round)
        self._settled_at_round = self.path.rounds + self._longest_age + 1
        self.uses.clear()

    def refresh(self, *, deciding: bool = True) -> None:
        """Bring the request up to date. While `deciding`, also remove the thinking that its edits invalidate."""
        entries = self.path.entries
        if self._rounds_before < self._settled_at_round:
            self.touch(self.path.start_of(self._rounds_before - self._longest_age - 1))
        self._rounds_before = self.path.rounds
        for entry in entries[self._stale_from :]:
            for span in entry.closes:
                if entry.hidden_by is None or entry.position >= self.known:
                    self.touch(span.entries[0].position)
        self.request.keep(self.request.before(self._stale_from))
        position = self.request.stops[-1]
        self.redone_from = min(self.redone_from, position)
        self.sight.forget_from(position)
        while self.unfolded_results and not 0 <= self.unfolded_results[-1].entry.position < position:
            self.unfolded_results.pop()
        self._show_from(position, removing=deciding and binds_thinking(self.model) is not False)
        self._stale_from = len(entries)

    def _show_from(self, position: int, removing: bool) -> None:
        entries = self.path.entries
        edits = entries[position - 1].edits if position else 0
        foreign_birth = False
        while position < len(entries):
            entry = entries[position]
            if entry.born is None:
                # The reply that this message answers may have been on another branch, with other edits.
                sent = entries[position - 1].sent if position else None
                entry.born = -1 if foreign_birth else edits if sent is None else sent
                foreign_birth = entry.born != edits
            if entry.opens and (span := self._span_at(entry)):
                self._show_span(span, edits)
                position += len(span.entries)
            else:
                if removing and entry.given.thinks and not entry.unthought and entry.born != edits:
                    self.remove_thinking(entry)
                self._show(entry, edits)
                position += 1
            edits = entry.edits

    def _show(self, entry: Entry, edits: int) -> None:
        mark = 0
        for result in entry.results:
            folded = result.card is not None and self._holds(result.card.age, entry)
            result.shown = result.card if folded else result.cut
            if result.shown:
                mark += mark_of(result.shown.text)
            if not folded and not result.pinned and result.shown_tokens >= SMALLEST_FOLD:
                self.unfolded_results.append(result)
        entry.line, entry.hidden_by = len(self.request.messages), None
        if (message := render.render(entry)) is not None:
            self.request.add(message, entry.position + 1, render.tokens_of(entry), render.blocks_of(entry))
            mark += mark_of(entry.ref) if entry.unthought else 0
        self._set_mark(entry, mark, edits + mark)

    def _show_span(self, span: Span, edits: int) -> None:
        first, line, mark = span.entries[0], len(self.request.messages), mark_of(span.text)
        stop = span.entries[-1].position + 1
        message = first.kept[1] if first.kept and first.kept[0] is span else span.message
        self.request.add(message, stop, span.tokens, 1)
        for entry in span.entries:
            entry.line, entry.hidden_by = line, span
            self._set_mark(entry, mark if entry is first else 0, edits + mark)
            if entry.role == "system":
                self.request.add(render.render(entry) or entry.given.message, stop, entry.tokens, 1)

    def _set_mark(self, entry: Entry, mark: int, edits: int) -> None:
        if mark != entry.mark:
            self.warm = min(self.warm, entry.position)
        entry.mark, entry.edits = mark, edits

    def _span_at(self, entry: Entry) -> Span | None:
        """The widest span from here whose messages are all still there, unchanged."""
        for span in sorted(entry.opens, key=lambda span: len(span.entries))[::-1]:
            present = self.path.entries[entry.position : entry.position + len(span.entries)] == span.entries
            if present and self._holds(span.age, span.entries[-1]):
                return span
        return None

    def _holds(self, age: int, entry: Entry) -> bool:
        return not age or (self.path.rounds - entry.round >= age and not self.memory.get("unfolded"))
