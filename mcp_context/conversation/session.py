"""One conversation in memory. It follows wholly from the stored records, so it can be dropped at any time.

A call is `receive`, then a policy's work on `draft`, then `answer`, and last `finish`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from mcp_context import formats, jsontext
from mcp_context.config.policy import Policy
from mcp_context.conversation import journal, report
from mcp_context.conversation.array import CountedArray
from mcp_context.conversation.branch import Entry
from mcp_context.conversation.catalogue import Catalogue
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.intake import Incoming, take_in
from mcp_context.conversation.pointers import Pointer
from mcp_context.errors import InputError, StaleCursor
from mcp_context.formats.base import Message
from mcp_context.formats.markers import without_markers
from mcp_context.jsontext import common_prefix
from mcp_context.store.ledger import Posting
from mcp_context.store.links import Links
from mcp_context.store.records import Record

Ending = tuple[int, int]
"""An array's length and a hash of its last message."""


def ending(messages: Sequence[Message], length: int) -> Ending:
    try:
        last = without_markers(jsontext.copied(messages[length - 1]), plain_text=True) if length else None
    except (InputError, IndexError):
        return -1, 0
    return length, hash(frozenset(jsontext.strings_in(last)))


class Elsewhere(Protocol):
    """What the store knows of placeholders that are not this conversation's."""

    def foreign_ref(self, text: str) -> str | None: ...
    def is_deleted(self, ref: str) -> bool: ...


class Session:
    def __init__(self, name: str, pointer: Pointer, policy: Policy, elsewhere: Elsewhere) -> None:
        self.name = name
        self.draft = Draft(pointer, policy)
        self.links = Links()
        """What to store of them with the current call."""
        self.posting: Posting | None = None
        """What the current call writes in the ledger."""
        self.reported_usage: dict[str, Any] | None = None
        """Of the last reply's request, where the host has recorded it ahead of its next call."""
        self.changed = False
        """A call has begun to change it, and is not finished."""
        self._elsewhere = elsewhere
        self._catalogue = Catalogue(self.draft, elsewhere.foreign_ref)
        self._given = CountedArray()
        """The last array as the host gave it."""
        self._given_is_exact = True
        """False where it was rebuilt from the store, which has neither cache markers nor private text."""
        self._handed_out: list[Message] = []
        """The copies that callers got of the request's messages, and may have changed since."""
        self._steps = 0
        self._last_step_at: float | None = None

        # Of the current call.
        self._now = 0.0
        self._stored = journal.Counts(0, 0)
        self._tokens_before = 0
        self._callers_array: list[Message] | None = None
        """For a caller with a cursor: its array with the new messages, which the reply's edits apply to."""

    def replay(self, records: Iterable[Record]) -> None:
        """Catch up with what another process, or an earlier one, stored."""
        draft, steps = self.draft, self._steps
        draft.begin_call()
        for step in journal.replay(draft, self._catalogue, records):
            self._steps, self._last_step_at = self._steps + 1, step.at
        if self._steps == steps:
            return
        self.reported_usage = None
        draft.unsettle()
        draft.refresh(deciding=False)
        self._given.keep(self._given.before(draft.layout.known))
        for entry in draft.branch.entries[self._given.stops[-1] :]:
            self._given.add(entry.given.message, entry.position + 1, _tokens_as_given(entry))
        self._given_is_exact = not draft.memory.get("marked")

    def pending_array(self, asked: Sequence[Message]) -> list[Message] | None:
        """The array that waits for a summary of `asked`, which may be only its start."""
        request = self.draft.request.messages
        waits = self.draft.memory.get("pending") and _starts_with(request, asked)
        return [*asked, *request[len(asked) :]] if waits else None

    def endings(self) -> set[Ending]:
        """Of the last array given and the last one returned."""
        return {ending(array.messages, len(array.messages)) for array in (self._given, self.draft.request)}

    def is_extended_by(self, messages: Sequence[Message]) -> bool:
        """Whether an array starts with the last one given or returned, cache markers aside."""
        return _starts_with(messages, self._given.messages) or _starts_with(messages, self.draft.request.messages)

    def receive(self, messages: Sequence[Message], options: Mapping[str, Any], now: float, *, unfolded: bool) -> None:
        """Make the draft show this array, with all earlier decisions applied."""
        if not isinstance(messages, list | tuple):
            raise InputError(f"`messages` is a {type(messages).__name__}. Pass the array of messages itself.")
        draft, messages, cursor = self.draft, list(messages), options["cursor"]
        shadow = options.get("shadow") or None
        if cursor is None:
            matched, count = self._longest_match(messages)
            position, fresh, tokens_before = matched.stops[count], messages[count:], matched.tokens[count]
        elif cursor == self.cursor() and self._given_is_exact and shadow == draft.memory.get("shadow"):
            matched, count = self._given, len(self._given.messages)
            position, fresh, tokens_before = len(draft.branch), messages, draft.tokens
        else:
            raise StaleCursor("stale cursor: the conversation has moved on. Send the whole array, without `cursor`.")
        possible, named = draft.branch.formats_before(position), options["format"]
        if named and named not in possible:
            formats.detect(matched.messages[:count], named)
        incoming = take_in(fresh, len(messages) - len(fresh), possible, named)

        self.changed, self.posting = True, None
        self.links = self.links._replace(owner=options["owner"], parent=options["parent"])
        idle_seconds = None if self._last_step_at is None else now - self._last_step_at
        draft.begin_call(idle_seconds, formats.FORMATS[named] if named else None)
        draft.keep_tools(options["keep_tools"])
        if draft.memory.get("unsent"):
            draft.thinking.note_unsent()
            draft.remember(unsent=None)
        self._now, self._stored = now, journal.Counts(len(self._catalogue.messages), len(self._catalogue.results))
        added = [each.parsed.message for each in incoming]
        self._callers_array = None if cursor is None else draft.request.messages + added
        if matched is self._given:
            matched.keep(count)
        else:
            self._given = matched.head(count)
            self._catalogue.unmark_hidden()
        self._given_is_exact = True
        self._follow(position, incoming)
        self._tokens_before = tokens_before + self._given.tokens[-1] - self._given.tokens[count]
        marked = draft.memory.get("marked") or bool(draft.branch.marker_seconds) or self._catalogue.holds_private
        draft.remember(model=options["model"] or draft.model, unfolded=unfolded or None, marked=marked or None)
        draft.remember(
            shadow=shadow, subscription=options.get("subscription", draft.memory.get("subscription")) or None
        )
        draft.refresh()

    def disown_reply(self, now: float, *, all_thinking: bool) -> None:
        """A call without an array: the model did not get the last reply, and with `all_thinking` refused it."""
        draft, self.changed = self.draft, True
        draft.begin_call()
        self._now, self._stored = now, journal.Counts(len(self._catalogue.messages), len(self._catalogue.results))
        draft.remember(unsent=True)
        for entry in filter(draft.thinking.is_sent, draft.branch.with_thinking if all_thinking else ()):
            draft.thinking.remove(entry.facts)
            draft.layout.outdate(entry.position)
        draft.refresh()

    def answer(self) -> dict[str, Any]:
        """The fields that all replies share."""
        draft = self.draft
        request, redone = draft.request.messages, draft.request.before(draft.layout.redone_from)
        if self._callers_array is None:
            del self._handed_out[common_prefix(self._handed_out, request) :]
            self._handed_out += map(jsontext.copied, request[len(self._handed_out) :])
            messages, edits = self._handed_out.copy(), None
        else:
            messages, edits = [], report.edits_between(self._callers_array[redone:], request[redone:], redone)
        return {
            "messages": messages,
            "edits": edits,
            "conversation": self.name,
            "cursor": self.cursor(ahead=1),
            "tokens_before": self._tokens_before,
            "tokens_after": draft.tokens,
            "refs": report.refs_taken_out(draft),
            "first_changed": draft.layout.first_changed(),
            "note": report.note(draft, self._elsewhere.is_deleted),
        }

    def shadow_answer(self, messages: Sequence[Message]) -> dict[str, Any]:
        """The same fields, for a host that sends its own array whatever was decided."""
        whole, would = self._callers_array is None, report.note(self.draft, self._elsewhere.is_deleted)
        return {
            "messages": list(messages) if whole else [],
            "edits": None if whole else [],
            "conversation": self.name,
            "cursor": self.cursor(ahead=1),
            "tokens_before": self._given.tokens[-1],
            "tokens_after": self._given.tokens[-1],
            "refs": [],
            "first_changed": None,
            "note": f"Shadow: the array is unchanged, and `ledger` has the sizes. Without `shadow`: {would}",
        }

    @property
    def new_messages(self) -> int:
        """How many of this call's messages the conversation has never held."""
        return len(self._catalogue.messages) - self._stored.messages

    def finish(self) -> list[Record]:
        """End the call, and return what must be stored before its reply goes out."""
        draft = self.draft
        draft.thinking.note_reply(draft.edits_sent)
        self.changed, self.reported_usage = False, None
        self._steps, self._last_step_at, self._callers_array = self._steps + 1, self._now, None
        return journal.records_of(draft, self._catalogue, self._stored, self._now)

    def _longest_match(self, messages: list[Message]) -> tuple[CountedArray, int]:
        """A host either resends its originals or keeps what we returned."""
        given, request = self._given, self.draft.request
        count = given.shared_with(messages)
        if count < len(given.messages) and request.stops[kept := request.shared_with(messages)] > given.stops[count]:
            return request, kept
        return given, count

    def _follow(self, position: int, incoming: list[Incoming]) -> None:
        """Put these messages on the branch from `position` on, in place of what is there."""
        draft, catalogue = self.draft, self._catalogue
        branch = draft.branch
        former = catalogue.rewind(position)
        spared: list[Entry] = []
        """The system messages under a summary that the host sent back, which follow it in the array."""
        for each in incoming:
            given = each.parsed
            if spared and _same_but_for_markers(spared[0].facts.original.message, given.message):
                entry = spared.pop(0)
                branch.move_markers(entry, given)
                tokens = entry.facts.tokens
            elif span := catalogue.span_for(given.reading):
                covered = catalogue.place_span(span, given.message)
                spared, tokens = [entry for entry in covered if entry.role == "system"], span.tokens
            else:
                spared, tokens = [], _tokens_as_given(catalogue.place(each))
            self._given.add(given.message, len(branch), tokens)
        draft.layout.forget(former)
        same = common_prefix([entry.facts for entry in former], [entry.facts for entry in branch.entries[position:]])
        draft.layout.share_only(position + same)
        if same < len(former) or any(map(self._was_on_another_branch, branch.entries[position + same :])):
            draft.unsettle()

    def _was_on_another_branch(self, entry: Entry) -> bool:
        """It may then bring decisions with it."""
        cards = self.draft.decisions.cards
        return entry.facts.number < self._stored.messages or any(result in cards for result in entry.facts.results)

    def cursor(self, ahead: int = 0) -> str:
        # The ref tells this conversation from a deleted one of the same name.
        messages = self._catalogue.messages
        return f"{self._steps + ahead}.{messages[0].ref[-8:] if messages else 0}"


def _starts_with(messages: Sequence[Message], start: Sequence[Message]) -> bool:
    same = common_prefix(start, messages)
    return len(start) <= len(messages) and all(map(_same_but_for_markers, start[same:], messages[same:]))


def _same_but_for_markers(one: Message, other: Message) -> bool:
    try:
        return bool(without_markers(one, plain_text=True) == without_markers(other, plain_text=True))
    except RecursionError:  # refused by name once it is read
        return False


def _tokens_as_given(entry: Entry) -> int:
    own = entry.facts.tokens - (0 if entry.given.has_thinking else entry.facts.thinking_tokens)
    return own + sum((result.sent_back or result.facts).tokens for result in entry.results)
