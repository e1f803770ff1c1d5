"""Searching by words, in any order and any English form."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import snowballstemmer

from mcp_context.errors import InputError
from mcp_context.search.hits import Hit
from mcp_context.search.pattern import Pattern

Find = Callable[[Pattern], Iterator[Hit]]

_MOST_WORDS = 8
_MOST_HITS = 1000
"""For each word, the newest. A word with more says little about which line is best."""
_ELSEWHERE_IN_RECORD = 0.3
"""What a word counts for a line when only another line of its record has it."""
_DISCOUNT = 0.96
"""For a long line, and for further lines of one record, so that neither fills the page."""
_USUAL_LINE_CHARS, _NEARBY_CHARS = 80, 200
_WORD = re.compile(r"\w+")
_PART_OF_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ESCAPE = re.compile(r"\\[a-zA-Z]|\(\?[a-zA-Z]+")
_FILLER = re.compile(
    r"an?|and|are|at|by|did|do|does|for|from|how|i|in|is|it|of|on|or|that|the|to|was|we|were|what|when|where|which|with"
)


class _Word:
    def __init__(self, word: str, stem: Callable[[str], str]) -> None:
        self._word, self._stem = word, stem
        self._own_stem = stem(word) if word.isalpha() else word
        # A stem's last letter may be one that a form lacks, as `studi` is of `study`.
        self._start = os.path.commonprefix([word, re.sub("(?<=..)[ie]$", "", self._own_stem)])  # noqa: RUF071
        self.pattern = Pattern(self._start, literal=True)

    def __len__(self) -> int:
        return len(self._start)

    def is_in(self, text: str) -> bool:
        if not self._word.isascii():  # many scripts have no spaces, and the stems are English
            return self._word in text.lower()
        holding = (word for word in _WORD.findall(text) if self._start in word.lower())
        forms = (form.lower() for word in holding for form in (word, *_PART_OF_NAME.findall(word)))
        return any(form == self._word or self._stem(form) == self._own_stem for form in forms)


def best_first(text: str, find: Find) -> Iterator[Hit]:
    """The lines with any of the words. Rare words count most, and of equal lines the newest is first."""
    words = _words(text)
    if not words:
        raise InputError('`pattern` has no words. For signs, pass mode="literal".')
    hits: dict[tuple[str | None, int, int], Hit] = {}
    weights: dict[_Word, float] = {}
    records: dict[_Word, set[str | None]] = {}
    for word in words:
        own = [hit for hit in islice(find(word.pattern), 5 * _MOST_HITS) if word.is_in(hit.text)][:_MOST_HITS]
        weights[word] = math.log(2 + _MOST_HITS / (len(own) + 1))
        records[word] = {hit.record.ref for hit in own}
        hits |= {(hit.record.ref, hit.line, (hit.offset or 0) // _NEARBY_CHARS): hit for hit in own}

    def score(hit: Hit) -> float:
        shares = (word.is_in(hit.text) or _ELSEWHERE_IN_RECORD * (hit.record.ref in records[word]) for word in words)
        total = sum(weights[word] * share for word, share in zip(words, shares, strict=True))
        return total * _DISCOUNT ** (len(hit.text) // _USUAL_LINE_CHARS)

    newest_first = sorted(hits.values(), key=lambda hit: (-hit.record.at, -hit.record.seq, hit.line, hit.offset or 0))
    scored, earlier = [], Counter[str | None]()
    for own_score, hit in sorted(((score(hit), hit) for hit in newest_first), key=lambda pair: -pair[0]):
        scored.append((own_score * _DISCOUNT ** min(earlier[hit.record.ref] // 2, 3), hit))
        earlier[hit.record.ref] += 1
    return (hit for _, hit in sorted(scored, key=lambda pair: -pair[0]))


def with_all(pattern: str, find: Find) -> Iterator[Hit]:
    """The lines with all the words of a pattern, newest first. Fewer would answer another question."""
    words = [] if "|" in pattern else _words(_ESCAPE.sub(" ", pattern))
    if not words or len(longest := max(words, key=len)) < 3:
        return iter(())
    return (hit for hit in islice(find(longest.pattern), _MOST_HITS) if all(word.is_in(hit.text) for word in words))


def _words(text: str) -> list[_Word]:
    given = dict.fromkeys(_WORD.findall(text.lower()))
    telling = [word for word in given if not _FILLER.fullmatch(word)] or given
    stem = cache(snowballstemmer.stemmer("english").stemWord)  # it has state, so threads cannot share one
    return [_Word(word, stem) for word in sorted(telling, key=len, reverse=True)[:_MOST_WORDS]]
