"""Which names the request shows. A name is a word that a model could not guess, and may need again."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from mcp_context.conversation.branch import Path
from mcp_context.conversation.facts import Entry, Result

_WORD = re.compile(r"\w{6,}", re.ASCII)
_UNGUESSABLE = re.compile(r"[^_]_+[^_]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
_LONGEST_NAME = 80
_END_CHARS = 256 * 1024
"""Of a longer text, only this much of each end is read: its card has room for a small share of the names anyway."""


def names_in(text: str) -> dict[str, int]:
    """Each with how often it occurs, in the order of first occurrence."""
    if len(text) > 2 * _END_CHARS:
        text = f"{text[:_END_CHARS].rpartition(' ')[0]} {text[-_END_CHARS:].partition(' ')[2]}"
    counts = Counter(_WORD.findall(text))
    return {word: count for word, count in counts.items() if len(word) <= _LONGEST_NAME and _UNGUESSABLE.search(word)}


def names_of(result: Result) -> dict[str, int]:
    if result.names is None:
        result.names = names_in(result.text)
    return result.names


class Visible:
    def __init__(self, early: set[str], late: set[str]) -> None:
        self._early = early
        self._late = late

    def missing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._early and name not in self._late]

    def add(self, names: Iterable[str]) -> None:
        self._late.update(names)


class Sight:
    """Remembers the names in the part of the request before the last edit, so that a fold reads only what follows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names: set[str] = set()
        self._first_seen: list[tuple[str, ...]] = []
        """For each entry, the names that no earlier one shows."""

    def forget_from(self, position: int) -> None:
        while len(self._first_seen) > position:
            self._names.difference_update(self._first_seen.pop())

    def without(self, leaving: Collection[Result | Entry]) -> Visible:
        """What stays visible once `leaving` is out of the request. Good until the next edit."""
        start = min((each.entry if isinstance(each, Result) else each).position for each in leaving)
        self.forget_from(start)
        for entry in self._path.entries[len(self._first_seen) : start]:
            new = set().union(*_shown_by(entry, ())) - self._names
            self._names |= new
            self._first_seen.append(tuple(new))
        late = (names for entry in self._path.entries[start:] for names in _shown_by(entry, leaving))
        return Visible(self._names, set().union(*late))


def _shown_by(entry: Entry, leaving: Collection[Result | Entry]) -> Iterator[Iterable[str]]:
    if entry.hidden_by:
        if entry is entry.hidden_by.entries[0]:
            yield _names_in_stand_in(entry.hidden_by.text)
    elif entry not in leaving:
        if entry.names is None:
            entry.names = frozenset(names_in(entry.original.reading.text()))
        yield entry.names
        for result in entry.results:
            if result not in leaving:
                yield _names_in_stand_in(result.shown.text) if result.shown else names_of(result)


@lru_cache(maxsize=512)
def _names_in_stand_in(text: str) -> tuple[str, ...]:
    return tuple(names_in(text))
