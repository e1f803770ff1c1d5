"""A call's changes as records for the store, and the same changes made again from those records."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from mcp_context.conversation.catalogue import Catalogue, result_of, skeleton
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Entry, Given, Span, StandIn
from mcp_context.formats import FORMATS
from mcp_context.formats.thinking import signed_blocks
from mcp_context.store.originals import whole
from mcp_context.store.records import Record, call_label

_CALL_ID_CHARS = 100


def records_of(view: View, catalogue: Catalogue, entries_before: int, results_before: int, at: float) -> list[Record]:
    """Results come before the message that holds them, and the step comes last."""
    new_results = set(islice(reversed(catalogue.results), len(catalogue.results) - results_before))
    records = []
    for entry in catalogue.entries[entries_before:]:
        message, format, reading, _, _ = entry.original
        common = {"format": format.name, "round": entry.round + (entry.role == "model")}
        for result, slot in zip(entry.results, reading.slots, strict=True):
            if result.ref in new_results:
                call = call_label(result.call.call.text) if result.call else ""
                meta = {"tool": result.tool, "call": call, "call_id": slot.call_id[:_CALL_ID_CHARS], **common}
                meta |= {"key": result.key, "tokens": result.tokens} | _set(foreign=result.foreign)
                records.append(Record("result", result.ref, at, meta, result.content))
        meta = {**common, "key": entry.key, "tokens": entry.tokens} | _set(
            results=[result.ref for result in entry.results],
            paths=[list(slot.path) for slot in reading.slots],
            born=entry.thinking and entry.born,
            thinking=entry.thinking,
            thinking_tokens=entry.thinking_tokens,
            ill_formed=entry.ill_formed,
            foreign=entry.foreign,
        )
        records.append(Record("message", entry.ref, at, meta, skeleton(message, reading.slots)))
    return [*records, Record("step", None, at, {}, _step(view))]


def replay(view: View, catalogue: Catalogue, records: Iterable[Record]) -> Iterator[Record]:
    """Apply records in order, and yield each step once it is applied."""
    for record in records:
        meta = record.meta
        if record.kind == "result" and record.ref:
            result = result_of(
                record.ref, meta["key"], record.body, record.parts(), meta["tokens"], meta.get("foreign")
            )
            catalogue.results[result.ref] = result
        elif record.kind == "message":
            catalogue.add_entry(_entry(catalogue, record))
        elif record.kind == "step":
            _take_step(view, catalogue, record.body)
            yield record


def _step(view: View) -> dict[str, Any]:
    entries, decisions = view.path.entries, view.decisions
    spans = [[_ranges(span.entries), span.message, span.text, span.tokens, span.age] for span in decisions.spans]
    keep = min([view.known, *(entry.position for entry in decisions.restripped)])
    return {"rounds": view.path.rounds, "keep": keep} | _set(
        add=_ranges(entries[keep:]),
        stripped=[[entry.number, entry.stripped] for entry in decisions.restripped],
        stand_ins=[[result.ref, *stand_in] for result, stand_in in decisions.stand_ins],
        spans=spans,
        unthought=[entry.number for entry in decisions.unthought],
        memory=decisions.memory,
        sent=entries[-1].sent if entries else None,
    )


def _take_step(view: View, catalogue: Catalogue, step: dict[str, Any]) -> None:
    def entries_in(ranges: list[list[int]]) -> list[Entry]:
        return [entry for start, stop in ranges for entry in catalogue.entries[start:stop]]

    catalogue.rewind(step["keep"])
    view.known = min(view.known, step["keep"])
    for number, stripped in step.get("stripped", []):
        catalogue.entries[number].stripped = stripped
    for entry in entries_in(step.get("add", [])):
        catalogue.place_original(entry)
    for ref, *stand_in in step.get("stand_ins", []):
        view.replace(catalogue.results[ref], StandIn(*stand_in))
    for ranges, *span in step.get("spans", []):
        view.cover(Span(entries_in(ranges), *span))
    for number in step.get("unthought", []):
        view.remove_thinking(catalogue.entries[number])
        view.touch(catalogue.entries[number].position)
    view.remember(**step.get("memory", {}))
    if view.path:
        view.path.entries[-1].sent = step.get("sent", 0)


def _entry(catalogue: Catalogue, record: Record) -> Entry:
    meta, format = record.meta, FORMATS[record.meta["format"]]
    results = [catalogue.results[ref] for ref in meta.get("results", [])]
    message = whole(record, {result.ref: result.content for result in results})
    given = Given(message, format, format.read(message), [None] * len(results), bool(signed_blocks(message)))
    entry = Entry(record.ref or "", len(catalogue.entries), meta["key"], given, results, meta["tokens"])
    entry.thinking, entry.thinking_tokens = meta.get("thinking", ""), meta.get("thinking_tokens", 0)
    entry.born, entry.ill_formed = meta.get("born", 0), meta.get("ill_formed", False)
    entry.foreign = meta.get("foreign")
    return entry


def _ranges(entries: list[Entry]) -> list[list[int]]:
    runs = (list(run) for _, run in groupby(enumerate(entries), lambda pair: pair[1].number - pair[0]))
    return [[run[0][1].number, run[-1][1].number + 1] for run in runs]


def _set(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
