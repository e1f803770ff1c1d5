"""Hits as pages of text for a model, in which nothing is said twice."""

import re
from collections.abc import Iterator

from mcp_context import limits
from mcp_context.search import labels
from mcp_context.search.hits import Hit

_READ_BEFORE, _READ_LINES = 5, 30
_AFTER_LONE_HIT = 3
_MOST_EQUAL, _LISTED_EQUAL = 1000, 5
_READ_CHARS = 2000
"""A page read from an offset has at least so many."""
_EQUAL_BYTES = 90
"""The most that it takes to list a line's equals."""
_GUTTER = re.compile(r" *(\d{1,7})(?:→|\t|\| )")


class _Block:
    """The hits of one record."""

    def __init__(self, first: Hit, now: float) -> None:
        self.ref = first.record.ref
        self.label, self.when = labels.of_hit(first.source), labels.when(first.source, now)
        self.hits: list[Hit] = []
        self.equals: dict[tuple[str, bool], list[int]] = {}
        """By a hit's `_wording`, the lines or else the offsets of the later ones that say the same."""

    @property
    def heading(self) -> str:
        return f"## {self.label}, {self.when}"

    def written(self) -> Iterator[str]:
        yield self.heading
        shown, opened = set[int](), None
        for hit, following in zip(self.hits, [*self.hits[1:], None], strict=True):
            for number, matches, text in hit.numbered():
                is_next_hit = following and following.offset is None and number >= following.line > hit.line
                if matches or hit.offset is not None or not (number in shown or is_next_hit):
                    yield _row(number, matches, text)
                    shown.add(number)
            if equal := self.equals.get(_wording(hit)):
                more = f" and {len(equal) - _LISTED_EQUAL} more" if len(equal) > _LISTED_EQUAL else ""
                unit = "line" if hit.offset is None else "offset"
                yield f"  (also at {unit} {', '.join(map(str, equal[:_LISTED_EQUAL]))}{more})"
            if not (opened and _is_in_reach(hit, opened)):
                yield _call(opened := hit)


def pages(hits: Iterator[Hit], room: int, most_hits: int, now: float) -> Iterator[tuple[str, bool]]:
    """Each page's text, and whether another follows."""
    blocks: dict[str | None, _Block] = {}
    size = lines = count = merged = 0
    is_first_page = True
    for hit in hits:
        block = blocks.get(hit.record.ref)
        if block and _wording(hit) in block.equals and _is_bare(hit) and merged < _MOST_EQUAL:
            block.equals[_wording(hit)].append(hit.line if hit.offset is None else hit.offset)
            merged += 1
            continue
        block = block or _Block(hit, now)
        hit, own_size, own_lines = _fitted(hit, room - len(block.heading.encode()) - 1)
        heading_size = 0 if block.hits else len(block.heading.encode()) + 1
        is_full = size + heading_size + own_size > room or lines + own_lines >= limits.PAGE_LINES - 3
        if blocks and (is_full or count == most_hits or merged == _MOST_EQUAL):
            yield _written(blocks), True
            blocks, block, is_first_page = {}, _Block(hit, now), False
            size = lines = count = merged = 0
        if not block.hits:
            size, lines = size + len(block.heading.encode()) + 1, lines + 1
        blocks[block.ref] = block
        block.hits.append(hit)
        if _is_bare(hit):
            block.equals[_wording(hit)] = []
        size, lines, count = size + own_size, lines + own_lines, count + 1
    if is_first_page and count == 1 and not merged:
        (block,) = blocks.values()
        block.hits = [_fitted(_with_what_follows(block.hits[0]), room - len(block.heading.encode()) - 1)[0]]
    if blocks:
        yield _written(blocks), False


def _written(blocks: dict[str | None, _Block]) -> str:
    """A record with just the hits of an earlier one gets a line under that."""
    alike: dict[tuple[str, ...], list[_Block]] = {}
    for block in blocks.values():
        alike.setdefault(tuple(text for hit in block.hits for *_, text in hit.numbered()), []).append(block)
    lines: list[str] = []
    for first, *others in alike.values():
        lines += first.written()
        for other in others:
            where = "" if other.label == first.label else f" in {other.label}"
            lines.append(f"  The same{where}, {other.when}: ref={other.ref}")
    return "\n".join(lines)


def _wording(hit: Hit) -> tuple[str, bool]:
    return hit.text, hit.offset is None


def _is_bare(hit: Hit) -> bool:
    return not (hit.before or hit.after)


def _with_what_follows(hit: Hit) -> Hit:
    """A lone hit is most often a heading, a name or the start of an error, and the answer is just below."""
    return hit._replace(after=hit.lines_after(_AFTER_LONE_HIT)) if _is_bare(hit) else hit


def _fitted(hit: Hit, room: int) -> tuple[Hit, int, int]:
    """With as many of the lines around it as fit, and the most bytes and lines that it then takes."""
    while True:
        rows = [*(_row(*each) for each in hit.numbered()), _call(hit)]
        size = len("\n".join(rows).encode()) + 1 + _EQUAL_BYTES * _is_bare(hit)
        if size <= room or not (hit.before or hit.after):
            return hit, size, len(rows) + 1
        hit = hit._replace(before=hit.before[1:], after=hit.after[:-1])


def _row(number: int, matches: bool, text: str) -> str:
    """A line that has a number of its own, as from a tool that reads files, does not get a second."""
    gutter = _GUTTER.match(text)
    if gutter and int(gutter[1]) != number:
        return text.lstrip()
    return f"{number}{':' if matches else '-'} {text[gutter.end() if gutter else 0 :]}"


def _is_in_reach(hit: Hit, opened: Hit) -> bool:
    """Whether the call printed for an earlier hit also opens this one, or shows how to by its line's number."""
    if hit.offset is not None or opened.offset is not None:
        return hit.offset is not None and opened.offset is not None and 0 <= hit.offset - opened.offset < _READ_CHARS
    gutter = _GUTTER.match(hit.text)
    return not gutter or int(gutter[1]) == hit.line or 0 <= hit.line - opened.line < _READ_LINES - _READ_BEFORE


def _call(hit: Hit) -> str:
    spot = f"line={max(hit.line - _READ_BEFORE, 1)}, lines={_READ_LINES}"
    return f"  -> read_history(ref={hit.record.ref}, {spot if hit.offset is None else f'offset={hit.offset}'})"
