"""One conversation in memory. It follows wholly from the stored records, so it can be dropped at any time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from mcp_context import formats, jsontext
from mcp_context.conversation import journal, report
from mcp_context.conversation.catalogue import Catalogue, Incoming, take_in
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Entry
from mcp_context.conversation.lines import Lines, common_prefix
from mcp_context.conversation.pointers import Pointer
from mcp_context.errors import InputError, StaleCursor
from mcp_context.formats.base import Message
from mcp_context.formats.markers import without_markers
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
    def __init__(self, name: str, pointer: Pointer, elsewhere: Elsewhere) -> None:
        self.name = name
        self.view = View(pointer)
        self.changed = False
        """A call has begun to change it, and is not finished."""
        self._elsewhere = elsewhere
        self._catalogue = Catalogue(self.view, elsewhere.foreign_ref)
        self._given = Lines()
        """The last array as the host gave it."""
        self._handed: list[Message] = []
        """The copies that callers got of the request's messages, and may have changed since."""
        self._steps = 0
        self._last_step_at: float | None = None
        self._has_hosts_markers = True
        self._before = (0, 0)
        self._now = 0.0
        self._tokens_before = 0
        self._callers_array: list[Message] | None = None

    def replay(self, records: Iterable[Record]) -> None:
        """Catch up with what another process, or an earlier one, stored."""
        view, steps = self.view, self._steps
        view.begin(None, [])
        for step in journal.replay(view, self._catalogue, records):
            self._steps, self._last_step_at = self._steps + 1, step.at
        if self._steps == steps:
            return
        self._catalogue.forget_taken_off()
        view.unsettle(view.known)
        view.refresh(deciding=False)
        self._first_changed()
        self._given.keep(self._given.before(view.known))
        for entry in view.path.entries[self._given.stops[-1] :]:
            self._given.add(entry.given.message, entry.position + 1, _tokens_as_given(entry))
        self._has_hosts_markers = not view.memory.get("marked")

    def pending_array(self, asked: Sequence[Message]) -> list[Message] | None:
        """The array that waits for a summary of `asked`, which may be only its start."""
        request = self.view.request.messages
        waits = self.view.memory.get("pending") and _starts_with(request, asked)
        return [*asked, *request[len(asked) :]] if waits else None

    def endings(self) -> set[Ending]:
        """Of the last array given and the last one returned."""
        return {ending(lines.messages, len(lines.messages)) for lines in (self._given, self.view.request)}

    def is_extended_by(self, messages: Sequence[Message]) -> bool:
        """Whether an array starts with the last one given or returned, cache markers aside."""
        return _starts_with(messages, self._given.messages) or _starts_with(messages, self.view.request.messages)

    def receive(self, messages: Sequence[Message], options: Mapping[str, Any], now: float, *, unfolded: bool) -> None:
        """Make the view show this array, with all earlier decisions applied."""
        if not isinstance(messages, list | tuple):
            raise InputError(f"`messages` is a {type(messages).__name__}. Pass the array of messages itself.")
        view, messages, cursor = self.view, list(messages), options["cursor"]
        if cursor is None:
            lines, count = self._longest_match(messages)
            position, fresh, tokens_before = lines.stops[count], messages[count:], lines.tokens[count]
        elif cursor == self._cursor() and self._has_hosts_markers:
            lines, count = self._given, len(self._given.messages)
            position, fresh, tokens_before = len(view.path), messages, view.tokens
        else:
            raise StaleCursor("stale cursor: the conversation has moved on. Send the whole array, without `cursor`.")
        possible, named = view.path.possible_before(position), options["format"]
        if named and named not in possible:
            formats.detect(lines.messages[:count], named)
        incoming = take_in(fresh, len(messages) - len(fresh), possible, named)

        self.changed = True
        view.begin(None if self._last_step_at is None else now - self._last_step_at, options["keep_tools"] or [])
        view.named_format = formats.FORMATS[named] if named else None
        self._now, self._before = now, (len(self._catalogue.entries), len(self._catalogue.results))
        self._callers_array = None if cursor is None else view.request.messages + [each.message for each in incoming]
        if lines is self._given:
            lines.keep(count)
        else:
            self._given = lines.head(count)
            self._catalogue.unmark_hidden()
        self._has_hosts_markers = True
        self._follow(position, incoming)
        self._tokens_before = tokens_before + self._given.tokens[-1] - self._given.tokens[count]
        marked = view.memory.get("marked") or bool(view.path.lifetimes) or None
        view.remember(model=options["model"] or view.model, unfolded=unfolded or None, marked=marked)
        view.refresh()

    def answer(self) -> dict[str, Any]:
        """The fields that all replies share."""
        view = self.view
        request, redone = view.request.messages, view.request.before(view.redone_from)
        if self._callers_array is None:
            del self._handed[common_prefix(self._handed, request) :]
            self._handed += map(jsontext.copied, request[len(self._handed) :])
            messages, edits = self._handed.copy(), None
        else:
            messages, edits = [], report.edits_between(self._callers_array[redone:], request[redone:], redone)
        return {
            "messages": messages,
            "edits": edits,
            "conversation": self.name,
            "cursor": self._cursor(ahead=1),
            "tokens_before": self._tokens_before,
            "tokens_after": view.tokens,
            "refs": report.refs_taken_out(view),
            "first_changed": self._first_changed(),
            "note": report.note(view, self._elsewhere.is_deleted),
        }

    @property
    def new_messages(self) -> int:
        """How many of this call's messages the conversation has never held."""
        return len(self._catalogue.entries) - self._before[0]

    def finish(self) -> list[Record]:
        """End the call, and return what must be stored before its reply goes out."""
        if self.view.path:
            tip = self.view.path.entries[-1]
            tip.sent = tip.edits
        self.changed = False
        self._steps, self._last_step_at, self._callers_array = self._steps + 1, self._now, None
        return journal.records_of(self.view, self._catalogue, *self._before, self._now)

    def _longest_match(self, messages: list[Message]) -> tuple[Lines, int]:
        """A host either resends its originals or keeps what we returned."""
        given, request = self._given, self.view.request
        count = given.shared_with(messages)
        if count < len(given.messages) and request.stops[kept := request.shared_with(messages)] > given.stops[count]:
            return request, kept
        return given, count

    def _follow(self, position: int, incoming: list[Incoming]) -> None:
        view, catalogue = self.view, self._catalogue
        entries = view.path.entries
        former = entries[position:]
        catalogue.rewind(position)
        staying: list[Entry] = []
        for each in incoming:
            if staying and _same_but_for_markers(staying[0].original.message, each.message):
                entry = staying.pop(0)
                entry.given, tokens = entry.given._replace(message=each.message), entry.tokens
            elif span := catalogue.span_for(each.reading):
                catalogue.place_span(span, each.message)
                staying, tokens = [entry for entry in span.entries if entry.role == "system"], span.tokens
            else:
                staying, tokens = [], _tokens_as_given(catalogue.place(each))
            self._given.add(each.message, len(entries), tokens)
        catalogue.forget_taken_off()
        same = 0
        while same < len(former) and position + same < len(entries) and former[same] is entries[position + same]:
            same += 1
        view.known = view.warm = position + same
        if same < len(former) or any(self._was_seen(entry) for entry in entries[view.known :]):
            view.unsettle(view.known)

    def _was_seen(self, entry: Entry) -> bool:
        """On another branch, from which it may bring decisions."""
        return entry.number < self._before[0] or any(result.card for result in entry.results)

    def _first_changed(self) -> int | None:
        first = None
        for entry in self.view.path.entries[self.view.redone_from :]:
            if entry.mark != entry.reported_mark:
                entry.reported_mark = entry.mark
                first = entry.line if first is None else first
        return first

    def _cursor(self, ahead: int = 0) -> str:
        # The ref tells this conversation from a deleted one of the same name.
        entries = self._catalogue.entries
        return f"{self._steps + ahead}.{entries[0].ref[-8:] if entries else 0}"


def _starts_with(messages: Sequence[Message], start: Sequence[Message]) -> bool:
    same = common_prefix(start, messages)
    return len(start) <= len(messages) and all(map(_same_but_for_markers, start[same:], messages[same:]))


def _same_but_for_markers(one: Message, other: Message) -> bool:
    try:
        return bool(without_markers(one, plain_text=True) == without_markers(other, plain_text=True))
    except RecursionError:  # refused by name once it is read
        return False


def _tokens_as_given(entry: Entry) -> int:
    own = entry.tokens - (0 if entry.given.thinks else entry.thinking_tokens)
    return own + sum((held or result).tokens for result, held in zip(entry.results, entry.given.held, strict=True))
