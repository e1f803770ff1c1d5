"""The text that a record means: JSON's escapes undone, however deeply it is nested in strings."""

import json
import re
from bisect import bisect_right
from typing import NamedTuple

from mcp_context import jsontext
from mcp_context.config.policy import RETRIEVAL
from mcp_context.config.secrets import mask_secrets
from mcp_context.store.records import Record

_UNICODE = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
# A string is known by what stands around it, since a cut or a log's prefix may leave quotes unpaired.
_STRING = r'"(?<![\\\w("]")([^"\\\n]*+(?:\\.[^"\\\n]*+)++)(?:"(?=[ \t]*(?:[:,\]}]|\r?$))|$)'
_ESCAPED = re.compile(rf"{_STRING}|\\(?<!\\\\)u[0-9a-fA-F]{{4}}(?:\\u[0-9a-fA-F]{{4}})*+", re.MULTILINE)
_CHARACTER = rf"(?:{_UNICODE}|\\.|[^\\])"
_SIGN_OF_JSON = re.compile(r'":|\[\s*"|\A\s*"|\\u[0-9a-fA-F]{4}')
_MOST_LEVELS = 4
_decode = json.JSONDecoder(strict=False).decode


class _Piece(NamedTuple):
    start: int
    """In the decoded text."""
    source_start: int
    escaped: str
    meant: "Meaning"


class Meaning:
    def __init__(self, source: str, levels: int = _MOST_LEVELS) -> None:
        self.source = self.text = source
        self._pieces: list[_Piece] = []
        self._last = (-1, 0, 0)
        """A piece, and a place in it both decoded and escaped. Hits come in order, so the next count starts there."""
        if not (levels and "\\" in source and _SIGN_OF_JSON.search(source)):
            return
        texts, done, length = [], 0, 0
        for found in _ESCAPED.finditer(source):
            start, end = found.span(found.lastindex or 0)
            try:
                meant = Meaning(jsontext.well_formed(_decode(f'"{source[start:end]}"')), levels - 1)
            except ValueError:
                continue
            length += start - done
            self._pieces.append(_Piece(length, start, source[start:end], meant))
            texts += [source[done:start], meant.text]
            done, length = end, length + len(meant.text)
        if texts:
            self.text = "".join([*texts, source[done:]])

    def origin(self, at: int) -> int:
        """Where a character of `text` stands in `source`."""
        index = bisect_right(self._pieces, at, key=lambda piece: piece.start) - 1
        if index < 0:
            return at
        start, source_start, escaped, meant = self._pieces[index]
        if (beyond := at - start - len(meant.text)) >= 0:
            return source_start + len(escaped) + beyond
        count = meant.origin(at - start)
        counted, position = self._last[1:] if self._last[0] == index and self._last[1] <= count else (0, 0)
        if passed := re.compile(f"{_CHARACTER}{{{count - counted}}}+").match(escaped, position):
            position = passed.end()
        self._last = index, count, position
        return source_start + position


class Searched(NamedTuple):
    """A record's text in the two forms that a pattern may be meant for."""

    meaning: Meaning
    meant: str
    """As long as `meaning.text`, whether or not it is masked."""

    @classmethod
    def of(cls, text: str, *, masked: bool) -> "Searched":
        meaning = Meaning(mask_secrets(text) if masked else text)
        return cls(meaning, mask_secrets(meaning.text) if masked and meaning.text != meaning.source else meaning.text)

    @property
    def written(self) -> str:
        return self.meaning.source


def findable_text(record: Record) -> str:
    """A search must not find the call that asked for it."""
    text = record.text()
    is_asking = record.kind == "message" and any(name in text for name in RETRIEVAL)
    return record.text_without_retrieval() if is_asking else text


def every_form(record: Record, *, masked_too: bool) -> str:
    """All that a search could match in a record.

    The masked forms are among them. If only the plain ones decided what is opened, a pattern such as `guess|\\*\\*\\*`
    would find a masked secret just when its guess is right.
    """
    text = findable_text(record)
    forms = [Searched.of(text, masked=False)]
    if masked_too and any(mask_secrets(each) != each for each in {text, forms[0].meant}):
        forms.append(Searched.of(text, masked=True))
    return "\n".join(dict.fromkeys(each for form in forms for each in (form.written, form.meant)))
