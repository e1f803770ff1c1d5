"""The request that follows from the branch and the decisions. Nothing here is stored.

It is kept from call to call, and only the part after a change is laid out again. The promise that what is folded stays
folded has its home here.
"""

from typing import NamedTuple

from mcp_context.conversation import render
from mcp_context.conversation.array import CountedArray
from mcp_context.conversation.branch import Branch, Entry, Result
from mcp_context.conversation.decisions import Card, Decisions, Note, Replacement, Span
from mcp_context.conversation.facts import MessageFacts, ResultFacts
from mcp_context.conversation.thinking import Thinking, fingerprint

SMALLEST_FOLD = 48
"""Tokens. A placeholder would save next to nothing on a smaller result."""


class _Row(NamedTuple):
    """How one entry is shown."""

    at: int
    """The index in the request of its message, or of the one that hides it."""
    hidden_by: Span | None
    own_edits: int
    """The sum of their fingerprints."""
    edits: int
    """The same over the request up to here, its own included."""


class Layout:
    def __init__(self, branch: Branch, decisions: Decisions, thinking: Thinking) -> None:
        self._branch = branch
        self._decisions = decisions
        self._thinking = thinking
        self.request = CountedArray()
        self.foldable: list[Result] = []
        """In order, the results that are shown and that a card could replace."""
        self._rows: dict[MessageFacts, _Row] = {}
        self._shown: dict[ResultFacts, Replacement] = {}
        self._outdated_from = 0
        self._unsettled_until_round = 0
        self.begin_call()

    def begin_call(self) -> None:
        self.known = len(self._branch)
        """How many leading entries were in the last request too."""
        self.cached = len(self._branch)
        """How many of those are still shown as they were."""
        self.redone_from = len(self._branch)
        self.last_request_tokens = self.request.tokens[-1]
        self._rounds_at_last_refresh = self._branch.rounds
        self._edits_in_last_reply: dict[MessageFacts, int] = {}
        """For the entries whose own edits have changed in this call."""

    def replacement_of(self, result: Result) -> Replacement | None:
        return self._shown.get(result.facts)

    def tokens_of(self, result: Result) -> int:
        return self._shown.get(result.facts, result.facts).tokens

    def entry_tokens(self, entry: Entry) -> int:
        facts = entry.facts
        own = facts.tokens - (0 if self._thinking.is_sent(entry) else facts.thinking_tokens)
        return own + sum(map(self.tokens_of, entry.results))

    def index_of(self, entry: Entry) -> int:
        return self._rows[entry.facts].at

    def span_over(self, entry: Entry) -> Span | None:
        row = self._rows.get(entry.facts)
        return row.hidden_by if row else None

    def edits_before(self, position: int) -> int:
        return self._rows[self._branch.entries[position - 1].facts].edits if position else 0

    def first_changed(self) -> int | None:
        """The first index of the request that this call has edited."""
        before = self._edits_in_last_reply.items()
        return min((row.at for facts, edits in before if (row := self._rows[facts]).own_edits != edits), default=None)

    def outdate(self, position: int) -> None:
        self._outdated_from = min(self._outdated_from, position)

    def share_only(self, count: int) -> None:
        """The new array has only its first `count` entries in common with the last."""
        self.known = self.cached = min(self.known, count)

    def unsettle(self) -> None:
        """The history took another course after the known entries, so folds near there may be lifted, and return."""
        round = self._branch.entries[self.known - 1].round if self.known else 0
        self._rounds_at_last_refresh = min(self._rounds_at_last_refresh, round)
        self._unsettled_until_round = self._branch.rounds + self._decisions.greatest_least_age + 1

    def forget(self, taken_off: list[Entry]) -> None:
        """How a message was shown does not outlive its place on the branch, since a restart would not know it."""
        for entry in taken_off:
            if entry.facts not in self._branch.entry_of:
                self._rows.pop(entry.facts, None)
            for result in entry.facts.results:
                if result not in self._branch.result_of:
                    self._shown.pop(result, None)

    def refresh(self, *, removing_thinking: bool) -> int:
        """Bring the request up to date, and return the position from which it was laid out again."""
        branch, decisions = self._branch, self._decisions
        if self._rounds_at_last_refresh < self._unsettled_until_round:
            self.outdate(branch.start_of(self._rounds_at_last_refresh - decisions.greatest_least_age - 1))
        self._rounds_at_last_refresh = branch.rounds
        for entry in branch.entries[self._outdated_from :] if decisions.spans_up_to else ():
            # A span may apply again now that its last message is back.
            for span in decisions.spans_up_to.get(entry.facts, ()):
                first = branch.entry_of.get(span.covered[0])
                if first and (entry.position >= self.known or not self.span_over(entry)):
                    self.outdate(first.position)
        self.request.keep(self.request.before(self._outdated_from))
        start = self.request.stops[-1]
        self.redone_from = min(self.redone_from, start)
        while self.foldable and self.foldable[-1].entry.position >= start:
            self.foldable.pop()
        self._lay_out_from(start, removing_thinking)
        self._outdated_from = len(branch)
        return start

    def _lay_out_from(self, position: int, removing_thinking: bool) -> None:
        entries, thinking, edits = self._branch.entries, self._thinking, self.edits_before(position)
        while position < len(entries):
            entry = entries[position]
            thinking.note_position(entry, edits)
            if entry.facts in self._decisions.spans_from and (span := self._span_at(entry)):
                edits = self._show_span(span, entries[position : position + len(span.covered)], edits)
                position += len(span.covered)
            else:
                if removing_thinking:
                    thinking.remove_if_stale(entry, edits)
                edits = self._show(entry, edits)
                position += 1

    def _show(self, entry: Entry, edits: int) -> int:
        """Returns the edits up to and including this entry's."""
        before, own_edits, replacements = self._own_edits_so_far(entry), 0, []
        for result in entry.results:
            replacements.append(replacement := self._replacement_for(result))
            if replacement:
                self._shown[result.facts] = replacement
                own_edits += fingerprint(replacement.text)
            else:
                self._shown.pop(result.facts, None)
            if not (isinstance(replacement, Card) or result.facts.pinned) and self.tokens_of(result) >= SMALLEST_FOLD:
                self.foldable.append(result)
        index, thinking_is_removed = len(self.request.messages), entry.facts in self._thinking.removed
        if (message := render.render(entry, replacements, without_thinking=thinking_is_removed)) is not None:
            self.request.add(message, entry.position + 1, self.entry_tokens(entry), render.blocks_of(entry))
            own_edits += fingerprint(entry.facts.ref) if thinking_is_removed else 0
        self._set_row(entry, before, _Row(index, None, own_edits, edits + own_edits))
        return edits + own_edits

    def _show_span(self, span: Span, covered: list[Entry], edits: int) -> int:
        first, index, stop = covered[0], len(self.request.messages), covered[-1].position + 1
        own_edits = fingerprint(span.text)
        message = first.sent_back.message if first.sent_back and first.sent_back.span is span else span.message
        self.request.add(message, stop, span.tokens, 1)
        for entry in covered:
            row = _Row(index, span, own_edits if entry is first else 0, edits + own_edits)
            self._set_row(entry, self._own_edits_so_far(entry), row)
            if entry.role == "system":
                self.request.add(render.render(entry, []) or entry.given.message, stop, entry.facts.tokens, 1)
        return edits + own_edits

    def _own_edits_so_far(self, entry: Entry) -> int:
        if row := self._rows.get(entry.facts):
            return row.own_edits
        # A host that edits a message leaves its results as they were shown.
        return sum(fingerprint(shown.text) for result in entry.facts.results if (shown := self._shown.get(result)))

    def _set_row(self, entry: Entry, own_edits_before: int, row: _Row) -> None:
        if row.own_edits != own_edits_before:
            self.cached = min(self.cached, entry.position)
            self._edits_in_last_reply.setdefault(entry.facts, own_edits_before)
        self._rows[entry.facts] = row

    def _replacement_for(self, result: Result) -> Replacement | None:
        card = self._decisions.cards.get(result.facts)
        if card and self._is_old_enough(result.entry, card.least_age):
            return card
        return self._decisions.cuts.get(result.facts)

    def _span_at(self, first: Entry) -> Span | None:
        """The widest span from here whose messages are all still there, unchanged."""
        for span in sorted(self._decisions.spans_from[first.facts], key=lambda span: len(span.covered))[::-1]:
            there = self._branch.entries[first.position : first.position + len(span.covered)]
            is_whole = tuple(entry.facts for entry in there) == span.covered
            if is_whole and (not isinstance(span, Note) or self._is_old_enough(there[-1], span.least_age)):
                return span
        return None

    def _is_old_enough(self, entry: Entry, least_age: int) -> bool:
        return self._branch.age_of(entry) >= least_age and not self._decisions.memory.get("unfolded")
