"""Every message and result that a conversation has ever held, and which of them an incoming message is."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from mcp_context import formats, jsontext
from mcp_context.conversation import tokens
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Entry, Given, PlacedCall, Result, Span, StandIn, mark_of
from mcp_context.errors import InputError
from mcp_context.formats.base import Content, Format, Message, Reading, Slot, put
from mcp_context.formats.markers import markers_in, without_markers
from mcp_context.formats.parts import Part, text_of
from mcp_context.formats.thinking import signed_blocks, without_thinking
from mcp_context.store.records import new_ref

Spare = TypeVar("Spare", Entry, Result)


class Incoming(NamedTuple):
    """Our own copy of a message, read and found sound."""

    message: Message
    format: Format
    reading: Reading
    possible: frozenset[str]


def take_in(messages: list[Message], first_index: int, possible: frozenset[str], named: str | None) -> list[Incoming]:
    """Raises InputError, naming the message, before anything has changed."""
    chain = []
    for index, message in enumerate(messages, first_index):
        chain.append(possible := formats.narrowed(possible, message, index))
        if named and named not in possible:
            found = " or ".join(sorted(possible))
            raise InputError(
                f"Message {index} is {found}, but `format` says {named}. Correct `format` or leave it out."
            )
    format = formats.FORMATS[named] if named else formats.first_of(possible)
    incoming = []
    for index, (message, so_far) in enumerate(zip(messages, chain, strict=True), first_index):
        try:
            own = jsontext.copied(message)
            incoming.append(Incoming(own, format, format.read(own), so_far))
        except InputError as cause:
            raise InputError(f"Message {index} is malformed: {cause}.") from None
    return incoming


def skeleton(message: Message, slots: list[Slot]) -> Message:
    """A message with its results taken out."""
    for slot in slots:
        message = put(message, slot.path, slot.content, dict.fromkeys(list(slot.content)[:1]))
    return message


def result_of(ref: str, key: str, content: Content, parts: list[Part], size: int | None, foreign: str | None) -> Result:
    media = tokens.count_parts([part for part in parts if part.kind == "media"])
    if size is None:
        size = media + tokens.count_parts([part for part in parts if part.kind != "media"])
    pinned = bool(foreign) or any(part.kind == "opaque" for part in parts)
    return Result(ref, key, content, text_of(parts), size, media, pinned, foreign)


class Catalogue:
    def __init__(self, view: View, foreign_ref: Callable[[str], str | None]) -> None:
        self.entries: list[Entry] = []
        self.results: dict[str, Result] = {}
        self._view = view
        self._foreign_ref = foreign_ref
        # By key, what is not in the array now. Equal messages may recur, and the last one taken off goes back first.
        self._spare_entries: dict[str, dict[Entry, None]] = {}
        self._spare_results: dict[str, dict[Result, None]] = {}
        self._taken_off: list[Entry] = []

    def add_entry(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._shelve(entry)

    def rewind(self, position: int) -> None:
        while len(self._view.path) > position:
            self._taken_off.append(entry := self._view.path.pop())
            self._shelve(entry)
        self._view.touch(position)

    def forget_taken_off(self) -> None:
        """How a message was shown does not outlive its place in the array, since a restart would not know it."""
        for entry in self._taken_off:
            if entry.position < 0:
                entry.mark, entry.reported_mark, entry.hidden_by = 0, 0, None
            for result in entry.results:
                result.shown = result.shown if result.placed else None
        self._taken_off.clear()

    def place_original(self, entry: Entry) -> None:
        """Put a known entry next, as it first came, but for cache markers: the host has moved those on since."""
        path, given = self._view.path, _unmarked(entry.original)
        if entry.stripped:
            message = without_thinking(given.message)
            given = given._replace(message=message, reading=given.format.read(message), thinks=False)
        possible = formats.narrowed(path.possible_before(len(path)), given.message, len(path))
        self._place(entry, given, possible, path.pair(given.reading))

    def place(self, incoming: Incoming) -> Entry:
        """Put a message next, as the entry that it is, or as a new one."""
        message, format, reading, possible = incoming
        paired = self._view.path.pair(reading)
        results, held = [], []
        for slot, call in zip(reading.slots, paired, strict=True):
            result, stand_in = self._result_for(format, slot, call)
            self._unshelve_result(result)
            results.append(result)
            held.append(stand_in)
        signed = signed_blocks(message)
        given = Given(message, format, reading, held, bool(signed))
        bare = skeleton(without_thinking(message) if signed else message, reading.slots)
        key = _digest(jsontext.compact_sorted(without_markers(bare, plain_text=True)), *(r.ref for r in results))
        thinking = _digest(jsontext.compact_sorted(signed)) if signed else ""
        spares = reversed(self._spare_entries.get(key, {}))
        entry = next((spare for spare in spares if thinking in ("", spare.thinking)), None)
        if entry is None:
            size, reasoning_size = tokens.count_own(reading)
            entry = Entry(new_ref(), len(self.entries), key, given, results, size, thinking)
            entry.thinking_tokens = reasoning_size if signed else 0
            entry.ill_formed = not jsontext.is_well_formed(message)
            if reading.role == "model" and not reading.calls:
                entry.foreign = self._foreign_ref(text_of(reading.said).rpartition("\n")[2])
            entry.mark = entry.reported_mark = sum(mark_of(r.shown.text) for r in results if r.shown)
            self.entries.append(entry)
        if entry.thinking and not entry.unthought and entry.stripped == given.thinks:
            entry.stripped = not given.thinks
            self._view.decisions.restripped.append(entry)
        self._place(entry, given, possible, paired)
        return entry

    def unmark_hidden(self) -> None:
        """A host that kept a note or a summary no longer holds what it replaced, and has moved those markers on."""
        path = self._view.path
        for entry in [path.entries[position] for position in path.lifetimes]:
            if entry.hidden_by and entry.role != "system":
                entry.given = _unmarked(entry.given)
                del path.lifetimes[entry.position]

    def place_span(self, span: Span, kept_as: Message) -> None:
        for entry in span.entries:
            self.place_original(entry)
        span.entries[0].kept = (span, kept_as)

    def span_for(self, reading: Reading) -> Span | None:
        """The note or summary of ours that this message is."""
        if not self._view.spans or reading.calls or reading.slots:
            return None
        span = self._view.spans.get(text_of(reading.said))
        if span and all(e.position < 0 and not any(r.placed for r in e.results) for e in span.entries):
            return span
        return None

    def _result_for(self, format: Format, slot: Slot, call: PlacedCall | None) -> tuple[Result, StandIn | None]:
        parts = format.parts(slot.content)
        text = text_of(parts)
        result, stand_in = self._view.stand_ins.get(text, (None, None))
        if result and not result.placed:
            return result, stand_in
        asked = (call.call.id, call.call.tool, call.call.text) if call else (slot.call_id, slot.tool, "")
        key = _digest(format.name, *asked, *map(_identity, parts))
        if spares := self._spare_results.get(key):
            return next(reversed(spares)), None
        result = result_of(new_ref(), key, slot.content, parts, None, self._foreign_ref(text))
        self.results[result.ref] = result
        return result, None

    def _place(self, entry: Entry, given: Given, possible: frozenset[str], paired: list[PlacedCall | None]) -> None:
        _take_off_shelf(self._spare_entries, entry)
        for result in entry.results:
            self._unshelve_result(result)
        self._view.path.push(entry, given, possible, paired)

    def _shelve(self, entry: Entry) -> None:
        self._spare_entries.setdefault(entry.key, {})[entry] = None
        for result in reversed(entry.results):
            if not result.placed:
                self._spare_results.setdefault(result.key, {})[result] = None

    def _unshelve_result(self, result: Result) -> None:
        result.placed = True
        _take_off_shelf(self._spare_results, result)


def _take_off_shelf(shelf: dict[str, dict[Spare, None]], spare: Spare) -> None:
    if spares := shelf.get(spare.key):
        spares.pop(spare, None)
        if not spares:
            del shelf[spare.key]


def _unmarked(given: Given) -> Given:
    if not any(markers_in(given.message)):
        return given
    message = without_markers(given.message)
    return given._replace(message=message, reading=given.format.read(message))


def _identity(part: Part) -> str:
    if part.kind == "text":
        return f"t{part.text}"
    return jsontext.compact_sorted(part.value if part.kind == "json" else without_markers(part.value))


def _digest(*texts: str) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for text in texts:
        data = jsontext.well_formed(text).encode()
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()
