"""Hits as pages of text for a model."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from mcp_context import jsontext
from mcp_context.api import limits
from mcp_context.errors import InputError
from mcp_context.search.pattern import Pattern
from mcp_context.search.search import Hit, search
from mcp_context.store.records import describe
from mcp_context.store.store import Store

NOTHING_STORED = (
    "Nothing is stored yet. History fills when the host passes its messages to fold_history, prune_results or "
    "fit_context, or a result to truncate_output, or after `mcp-context install HOST` or `mcp-context import`."
)
NOTHING_SERVED = (
    "This server has been given no messages since it started, so it cannot tell which stored conversation is asking. "
    "Pass `conversation`, or `ref` to search one result. After the host's next request, neither is needed."
)
_HITS = 50
_READ_BEFORE, _READ_LINES = 5, 30
_DEFAULTS = {"mode": "regex", "context": 0}


def page(store: Store, namespace: str, name: str | None, pattern: str, options: Mapping[str, Any], now: float) -> str:
    compiled = Pattern(pattern, literal=options["mode"] == "literal")
    filters = {option: options[option] for option in ("ref", "tool", "context")}
    hits = search(store, namespace, compiled, conversation=name, **filters)
    number = options["page"]
    given = {"pattern": pattern, **options, "page": number + 1, "cursor": None}
    arguments = (f"{key}={jsontext.compact(v)}" for key, v in given.items() if v not in (None, _DEFAULTS.get(key)))
    following = jsontext.well_formed(f"[More hits: grep_history({', '.join(arguments)})]")
    room = max(limits.PAGE_BYTES - len(following.encode()) - 1, 2000)
    pages = _pages(hits, room, now, across=name is None and not options["ref"])
    last = 0
    for last, (text, more) in enumerate(islice(pages, min(number, 2**31)), 1):
        if last == number:
            return f"{text}\n{following if more else '[No more hits.]'}"
    if last:
        raise InputError(f"`page` {number} is out of range: the hits fill pages 1 to {last}.")
    if name is None and not options["ref"] and not store.conversations(namespace):
        return NOTHING_STORED
    return "No matches. Try a shorter pattern; one in lower case ignores case."


def _pages(hits: Iterator[Hit], room: int, now: float, across: bool) -> Iterator[tuple[str, bool]]:
    """Each page's text, and whether another follows."""
    blocks: list[str] = []
    size = lines = 0
    previous = None
    for hit in hits:
        heading = _heading(hit, now, across)
        body = _body(hit, room - len(heading.encode()) - 2)
        block = body if hit.record.ref == previous else f"{heading}\n{body}"
        full = size + len(block.encode()) > room or lines + block.count("\n") >= limits.PAGE_LINES - 1
        if blocks and (full or len(blocks) == _HITS):
            yield "\n".join(blocks), True
            blocks, size, lines, block = [], 0, 0, f"{heading}\n{body}"
        blocks.append(block)
        size, lines, previous = size + len(block.encode()) + 1, lines + block.count("\n") + 1, hit.record.ref
    if blocks:
        yield "\n".join(blocks), False


def _heading(hit: Hit, now: float, across: bool) -> str:
    if across or "round" not in hit.record.meta:
        seconds = max(now - hit.record.at, 0)
        units = (("day", 86400), ("hour", 3600), ("minute", 60))
        age = next((_ago(int(seconds // size), unit) for unit, size in units if seconds >= size), "just now")
    else:
        rounds = hit.conversation.rounds - hit.record.meta["round"]
        age = _ago(rounds, "round") if rounds > 0 else "latest round"
    where = f", in conversation {jsontext.compact(hit.conversation.name[:80])}" if across else ""
    return jsontext.well_formed(f"## {describe(hit.record)}, {age}{where}")


def _ago(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count != 1)} ago"


def _body(hit: Hit, room: int) -> str:
    if hit.offset is None:
        spot = f"line={max(hit.line - _READ_BEFORE, 1)}, lines={_READ_LINES}"
    else:
        spot = f"offset={hit.offset}"
    before, after = hit.before, hit.after
    while True:
        lines = [f"{number}- {text}" for number, text in enumerate(before, hit.line - len(before))]
        lines.append(f"{hit.line}: {hit.text}")
        lines += (f"{number}- {text}" for number, text in enumerate(after, hit.line + 1))
        body = "\n".join([*lines, f"  -> read_history(ref={hit.record.ref}, {spot})"])
        if len(body.encode()) <= room or not (before or after):
            return body
        before, after = before[1:], after[:-1]
