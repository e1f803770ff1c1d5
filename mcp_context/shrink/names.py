"""The names in a text: words that a model could not guess, and may need again."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from mcp_context.shrink import tokens
from mcp_context.shrink.entries import Entry, Result
from mcp_context.shrink.view import View

_WORD = re.compile(r"\w{6,}", re.ASCII)
_UNGUESSABLE = re.compile(r"[^_]_+[^_]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
_LONGEST = 80


def names_in(text: str) -> dict[str, int]:
    """Each with how often it occurs, in the order of first occurrence."""
    counts = Counter(match[0] for match in _WORD.finditer(text)) if len(text) > 2**20 else Counter(_WORD.findall(text))
    return {word: count for word, count in counts.items() if len(word) <= _LONGEST and _UNGUESSABLE.search(word)}


def names_of(result: Result) -> dict[str, int]:
    if result.names is None:
        result.names = names_in(result.text)
    return result.names


def visible_names(view: View, leaving: Collection[Result | Entry]) -> set[str]:
    """The names that the request still shows once `leaving` is out of it."""
    visible: set[str] = set()
    for entry in view.path.entries:
        if entry.hidden_by:
            if entry is entry.hidden_by.entries[0]:
                visible.update(_names_in_stand_in(entry.hidden_by.text))
        elif entry not in leaving:
            if entry.names is None:
                entry.names = frozenset(names_in(entry.given.reading.text()))
            visible.update(entry.names)
            for result in entry.results:
                if result not in leaving:
                    visible.update(_names_in_stand_in(result.shown.text) if result.shown else names_of(result))
    return visible


def pick_names(names: dict[str, int], visible: set[str], budget: int) -> list[str]:
    """As many of the names that are out of sight as `budget` tokens hold. They become visible."""
    chosen = set()
    # Frequent names matter most, and short ones leave room for more.
    for name in sorted((name for name in names if name not in visible), key=lambda name: len(name) / names[name]):
        if budget < 2:
            break
        if (cost := _cost(name)) <= budget:
            chosen.add(name)
            budget -= cost
    visible |= chosen
    return [name for name in names if name in chosen]


@lru_cache(maxsize=4096)
def _cost(name: str) -> int:
    return tokens.count(f" {name}")


@lru_cache(maxsize=1024)
def _names_in_stand_in(text: str) -> tuple[str, ...]:
    return tuple(names_in(text))
