"""Every message and result that a conversation has ever held, and which of them an incoming message is.

Facts are made here, and only from here do they get onto the branch.
"""

import hashlib
from collections.abc import Callable
from typing import Generic, TypeVar

from mcp_context import formats, jsontext
from mcp_context.conversation import privacy, tokens
from mcp_context.conversation.branch import Entry, PairedCall, SentBackSpan
from mcp_context.conversation.decisions import Replacement, Span
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.facts import MessageFacts, Parsed, ResultFacts
from mcp_context.conversation.intake import Incoming, parse
from mcp_context.formats.base import Content, Format, Message, Reading, Slot, put
from mcp_context.formats.markers import markers_in, without_markers
from mcp_context.formats.parts import Part, text_of
from mcp_context.formats.thinking import signed_blocks, without_thinking
from mcp_context.store.records import new_ref

Facts = TypeVar("Facts", MessageFacts, ResultFacts)


def skeleton(message: Message, slots: list[Slot]) -> Message:
    """A message with its results taken out."""
    for slot in slots:
        message = put(message, slot.path, slot.content, dict.fromkeys(list(slot.content)[:1]))
    return message


def result_facts(
    ref: str, key: str, content: Content, parts: list[Part], size: int | None, foreign: str | None, private: bool
) -> ResultFacts:
    media = tokens.count_parts([part for part in parts if part.kind == "media"])
    if size is None:
        size = media + tokens.count_parts([part for part in parts if part.kind != "media"])
    pinned = bool(foreign) or any(part.kind == "opaque" for part in parts)
    return ResultFacts(ref, key, content, text_of(parts), size, media, pinned, foreign, private)


class _Shelf(Generic[Facts]):
    """By key, what is not on the branch now. Equal ones may recur, and the last one taken off goes back first."""

    def __init__(self) -> None:
        self._by_key: dict[str, dict[Facts, None]] = {}

    def put(self, facts: Facts) -> None:
        self._by_key.setdefault(facts.key, {})[facts] = None

    def find(self, key: str, suits: Callable[[Facts], bool] = bool) -> Facts | None:
        return next(filter(suits, reversed(self._by_key[key])), None) if key in self._by_key else None

    def take(self, facts: Facts) -> None:
        if equal := self._by_key.get(facts.key):
            equal.pop(facts, None)
            if not equal:
                del self._by_key[facts.key]


class Catalogue:
    def __init__(self, draft: Draft, foreign_ref: Callable[[str], str | None]) -> None:
        self.messages: list[MessageFacts] = []
        self.results: dict[str, ResultFacts] = {}
        self.holds_private = False
        self._draft = draft
        self._branch = draft.branch
        self._foreign_ref = foreign_ref
        self._spare_messages = _Shelf[MessageFacts]()
        self._spare_results = _Shelf[ResultFacts]()

    def add_stored(self, facts: MessageFacts) -> None:
        self.messages.append(facts)
        self._shelve(facts)

    def rewind(self, position: int) -> list[Entry]:
        """Take all from `position` on off the branch, and return it in order."""
        taken_off = self._branch.entries[position:]
        for _ in taken_off:
            self._shelve(self._branch.pop().facts)
        self._draft.layout.outdate(position)
        return taken_off

    def place(self, incoming: Incoming) -> Entry:
        """Put a message next, as the one that it is, or as a new one."""
        given = incoming.parsed
        paired = self._branch.pair(given.reading)
        results: dict[ResultFacts, Replacement | None] = {}
        for slot, call in zip(given.reading.slots, paired, strict=True):
            result, sent_back = self._result_for(given.format, slot, call, results)
            self._spare_results.take(result)
            results[result] = sent_back
        facts = self._message_for(given, tuple(results))
        self._spare_messages.take(facts)
        self._draft.thinking.note_given(facts, with_thinking=given.has_thinking)
        return self._branch.push(facts, given, incoming.possible_formats, paired, list(results.values()))

    def place_original(self, facts: MessageFacts, span: SentBackSpan | None = None) -> Entry:
        """Put a known message next, as it first came, but for cache markers: the host has moved those on since."""
        branch, given = self._branch, _unmarked(facts.original)
        if facts in self._draft.thinking.left_out_by_host:
            given = parse(without_thinking(given.message), given.format)
        possible = formats.narrowed(branch.formats_before(len(branch)), given.message, len(branch))
        self._spare_messages.take(facts)
        for result in facts.results:
            self._spare_results.take(result)
        return branch.push(facts, given, possible, branch.pair(given.reading), [None] * len(facts.results), span)

    def place_span(self, span: Span, sent_back_as: Message) -> list[Entry]:
        first = self.place_original(span.covered[0], SentBackSpan(span, sent_back_as))
        return [first, *map(self.place_original, span.covered[1:])]

    def span_for(self, reading: Reading) -> Span | None:
        """The note or summary of ours that this message is."""
        spans, branch = self._draft.decisions.spans_by_text, self._branch
        if not spans or reading.calls or reading.slots or not (span := spans.get(text_of(reading.said))):
            return None
        results = (result for facts in span.covered for result in facts.results)
        is_there = any(map(branch.entry_of.get, span.covered)) or any(map(branch.result_of.get, results))
        return None if is_there else span

    def unmark_hidden(self) -> None:
        """A host that kept a note or a summary no longer holds what it replaced, and has moved those markers on."""
        for entry in [self._branch.entries[position] for position in self._branch.marker_seconds]:
            if self._draft.layout.span_over(entry) and entry.role != "system":
                self._branch.move_markers(entry, _unmarked(entry.given))

    def _message_for(self, given: Parsed, results: tuple[ResultFacts, ...]) -> MessageFacts:
        earlier = self._branch.entries if self.holds_private else ()
        private_calls = privacy.private_calls(self._draft.policy, given.reading, earlier)
        self.holds_private |= bool(private_calls)
        message, _, reading, has_thinking = original = privacy.blanked(given, private_calls, results)
        bare = skeleton(without_thinking(message) if has_thinking else message, reading.slots)
        key = _digest(jsontext.compact_sorted(without_markers(bare, plain_text=True)), *(r.ref for r in results))
        thinking = _digest(jsontext.compact_sorted(signed_blocks(message))) if has_thinking else ""
        # Once blanked, a private call looks like one without arguments, whose result would be stored.
        if known := self._spare_messages.find(
            key, lambda spare: thinking in ("", spare.thinking_digest) and spare.private_calls == private_calls
        ):
            return known
        size, reasoning_size = tokens.count_own(given.reading)
        may_be_note = reading.role == "model" and not reading.calls
        facts = MessageFacts(
            ref=new_ref(),
            number=len(self.messages),
            key=key,
            original=original,
            results=results,
            tokens=size,
            thinking_digest=thinking,
            thinking_tokens=reasoning_size if has_thinking else 0,
            ill_formed=not jsontext.is_well_formed(given.message),
            foreign=self._foreign_ref(text_of(reading.said).rpartition("\n")[2]) if may_be_note else None,
            private_calls=private_calls,
        )
        self.messages.append(facts)
        return facts

    def _result_for(
        self, format: Format, slot: Slot, call: PairedCall | None, taken: dict[ResultFacts, Replacement | None]
    ) -> tuple[ResultFacts, Replacement | None]:
        """With the replacement of ours that the slot holds in its place, if any."""
        content, parts = slot.content, format.parts(slot.content)
        text, size = text_of(parts), None
        result, replacement = self._draft.decisions.replacements_by_text.get(text, (None, None))
        if result and result not in self._branch.result_of and result not in taken:
            return result, replacement
        asked = (call.call.id, call.call.tool, call.call.text) if call else (slot.call_id, slot.tool, "")
        if private := privacy.is_private_result(self._draft.policy, slot, call, text):
            # The key is stored, so it must not confirm a guess at the text.
            asked, size = (*asked[:2], str(len(text))), tokens.count_parts(parts)
            content, self.holds_private = privacy.blanked_content(format, content), True
            parts = format.parts(content)
        key = _digest(format.name, *asked, *map(_identity, parts))
        if not (result := self._spare_results.find(key)):
            result = result_facts(new_ref(), key, content, parts, size, self._foreign_ref(text), private)
            self.results[result.ref] = result
        return result, None

    def _shelve(self, facts: MessageFacts) -> None:
        self._spare_messages.put(facts)
        for result in reversed(facts.results):
            if result not in self._branch.result_of:
                self._spare_results.put(result)


def _unmarked(given: Parsed) -> Parsed:
    return parse(without_markers(given.message), given.format) if any(markers_in(given.message)) else given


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
