"""A call's changes as records for the store, and the same changes made again from those records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple, cast

from mcp_context.api.options import adapter
from mcp_context.conversation.branch import Entry, Result
from mcp_context.conversation.catalogue import Catalogue, result_facts, skeleton
from mcp_context.conversation.decisions import Card, Cut, Note, Replacement, Span, Summary
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.facts import MessageFacts, ResultFacts
from mcp_context.conversation.intake import parse
from mcp_context.conversation.memory import Memory
from mcp_context.formats import FORMATS
from mcp_context.formats.base import Slot
from mcp_context.store.originals import whole
from mcp_context.store.records import Record, call_label
from mcp_context.store.schema import MessageMeta, MessageRange, ResultMeta, Step, StoredReplacement, StoredSpan

_CALL_ID_CHARS = 100
_ALWAYS_STORED = frozenset({"format", "round", "key", "tokens", "tool", "call", "call_id", "rounds", "keep"})


class Counts(NamedTuple):
    """How many of the catalogue's facts the store has."""

    messages: int
    results: int


def records_of(draft: Draft, catalogue: Catalogue, stored: Counts, at: float) -> list[Record]:
    """Results come before the message that holds them, and the step comes last."""
    new_results = set(islice(reversed(catalogue.results), len(catalogue.results) - stored.results))
    records = []
    for facts in catalogue.messages[stored.messages :]:
        entry, (message, _, reading, _) = draft.branch.entry_of[facts], facts.original
        for result, slot in zip(entry.results, reading.slots, strict=True):
            if result.facts.ref in new_results:
                meta = _without_empty(_result_meta(result, slot))
                records.append(Record("result", result.facts.ref, at, meta, result.facts.content))
        meta = _without_empty(_message_meta(draft, entry))
        records.append(Record("message", facts.ref, at, meta, skeleton(message, reading.slots)))
    return [*records, Record("step", None, at, {}, _without_empty(_step(draft)))]


def replay(draft: Draft, catalogue: Catalogue, records: Iterable[Record]) -> Iterator[Record]:
    """Apply records in order, and yield each step once it is applied."""
    taken_off: list[Entry] = []
    for record in records:
        if record.kind == "result":
            result = _stored_result(record)
            catalogue.results[result.ref] = result
        elif record.kind == "message":
            message = _stored_message(catalogue, record)
            catalogue.add_stored(message)
            draft.thinking.note_stored(message, record.meta.get("born", 0))
        elif record.kind == "step":
            taken_off += catalogue.rewind(record.body["keep"])
            _take_step(draft, catalogue, record.body)
            yield record
    draft.layout.forget(taken_off)


def _result_meta(result: Result, slot: Slot) -> ResultMeta:
    facts, call = result.facts, result.call
    return {
        "tool": result.tool,
        "call": call_label(call.call.text) if call and not call.private else "",
        "call_id": slot.call_id[:_CALL_ID_CHARS],
        "format": result.entry.given.format.name,
        "round": _round_of(result.entry),
        "key": facts.key,
        "tokens": facts.tokens,
        "foreign": facts.foreign or "",
        "private": facts.private,
    }


def _stored_result(record: Record) -> ResultFacts:
    meta = cast(ResultMeta, record.meta)
    foreign, private = meta.get("foreign"), meta.get("private", False)
    return result_facts(str(record.ref), meta["key"], record.body, record.parts(), meta["tokens"], foreign, private)


def _message_meta(draft: Draft, entry: Entry) -> MessageMeta:
    facts = entry.facts
    return {
        "format": facts.original.format.name,
        "round": _round_of(entry),
        "key": facts.key,
        "tokens": facts.tokens,
        "results": [result.ref for result in facts.results],
        "paths": [list(slot.path) for slot in facts.original.reading.slots],
        "born": draft.thinking.written_after[facts] if facts.thinking_digest else 0,
        "thinking": facts.thinking_digest,
        "thinking_tokens": facts.thinking_tokens,
        "ill_formed": facts.ill_formed,
        "foreign": facts.foreign or "",
        "private_calls": list(facts.private_calls),
    }


def _stored_message(catalogue: Catalogue, record: Record) -> MessageFacts:
    meta = cast(MessageMeta, record.meta)
    results = tuple(catalogue.results[ref] for ref in meta.get("results", []))
    return MessageFacts(
        ref=str(record.ref),
        number=len(catalogue.messages),
        key=meta["key"],
        original=parse(whole(record, {result.ref: result.content for result in results}), FORMATS[meta["format"]]),
        results=results,
        tokens=meta["tokens"],
        thinking_digest=meta.get("thinking", ""),
        thinking_tokens=meta.get("thinking_tokens", 0),
        ill_formed=meta.get("ill_formed", False),
        foreign=meta.get("foreign"),
        private_calls=tuple(meta.get("private_calls", ())),
    )


def _step(draft: Draft) -> Step:
    branch, new, thinking = draft.branch, draft.decisions.new, draft.thinking
    keep = min([draft.layout.known, *(branch.entry_of[facts].position for facts in thinking.changed_by_host)])
    return {
        "rounds": branch.rounds,
        "keep": keep,
        "add": _ranges([entry.facts for entry in branch.entries[keep:]]),
        "stripped": [(facts.number, facts in thinking.left_out_by_host) for facts in thinking.changed_by_host],
        "stand_ins": [_replacement_to_store(result, replacement) for result, replacement in new.replacements],
        "spans": [_span_to_store(span) for span in new.spans],
        "unthought": [facts.number for facts in thinking.newly_removed],
        "memory": dict(new.memory),
        "sent": draft.edits_sent,
    }


def _take_step(draft: Draft, catalogue: Catalogue, step: Step) -> None:
    """The branch is already rewound to what the step keeps."""
    messages = catalogue.messages
    draft.layout.share_only(step["keep"])
    for number, left_out in step.get("stripped", []):
        draft.thinking.note_given(messages[number], with_thinking=not left_out)
    for facts in _in_ranges(messages, step.get("add", [])):
        catalogue.place_original(facts)
    for ref, text, tokens, least_age in step.get("stand_ins", []):
        draft.replace(catalogue.results[ref], Card(text, tokens, least_age) if least_age else Cut(text, tokens))
    for ranges, message, text, tokens, least_age in step.get("spans", []):
        common = (_in_ranges(messages, ranges), message, text, tokens)
        draft.cover(Note(*common, least_age) if least_age else Summary(*common))
    for number in step.get("unthought", []):
        draft.thinking.remove(messages[number])
        if entry := draft.branch.entry_of.get(messages[number]):
            draft.layout.outdate(entry.position)
    if "memory" in step:
        draft.remember(**adapter(Memory).validate_python(step["memory"]))
    draft.thinking.note_reply(step.get("sent", 0))


def _replacement_to_store(result: ResultFacts, replacement: Replacement) -> StoredReplacement:
    least_age = replacement.least_age if isinstance(replacement, Card) else 0
    return result.ref, replacement.text, replacement.tokens, least_age


def _span_to_store(span: Span) -> StoredSpan:
    least_age = span.least_age if isinstance(span, Note) else 0
    return _ranges(span.covered), span.message, span.text, span.tokens, least_age


def _round_of(entry: Entry) -> int:
    """What the model writes belongs to the round of the results that follow."""
    return entry.round + (entry.role == "model")


def _ranges(messages: Sequence[MessageFacts]) -> list[MessageRange]:
    runs = (list(run) for _, run in groupby(enumerate(messages), lambda pair: pair[1].number - pair[0]))
    return [(run[0][1].number, run[-1][1].number + 1) for run in runs]


def _in_ranges(messages: list[MessageFacts], ranges: list[MessageRange]) -> tuple[MessageFacts, ...]:
    return tuple(facts for start, stop in ranges for facts in messages[start:stop])


def _without_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or name in _ALWAYS_STORED}
