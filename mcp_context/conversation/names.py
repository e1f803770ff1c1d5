"""Which names the request shows. A name is a word that a model could not guess, and may need again."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from mcp_context.config.secrets import mask_secrets
from mcp_context.conversation.blobs import Span, blobs_in
from mcp_context.conversation.branch import Branch, Entry, Result
from mcp_context.conversation.facts import MessageFacts, ResultFacts
from mcp_context.conversation.layout import Layout

_WORD = re.compile(r"[0-9A-Za-z_À-ÖØ-öø-ɏ]{6,}")
_UNGUESSABLE = re.compile(r"[^_]_+[^_]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
_LONGEST_NAME = 80
_END_CHARS = 256 * 1024
"""Of a longer text, only this much of each end is read: its card has room for a small share of the names anyway."""

_ESCAPE = re.compile(r"\\(?:(?<=\b[A-Z]:\\)(?P<path>[^\s\"]*)|\\{0,7}(?:u[0-9a-fA-F]{4}|x[0-9a-f]{2}|[nrt]))")
COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# Each with a piece of text that it cannot occur without: a chunk's id, the blobs of a diff, the outline of a drawing.
_DEBRIS = (
    ("Chunk ID: ", re.compile(r"Chunk ID: \w+")),
    ("\nindex ", re.compile(r"\nindex \w+\.\.\w+")),
    (" d=", re.compile(r" d=\W{1,4}[Mm][-\w\s.,]*")),
    ("sha", re.compile(r"sha(?:1|256|384|512)-[\w+/]{20,}")),
    ("base64,", re.compile(r"base64,[\w+/]*")),
)
_UUID_AFTER_FIRST_GROUP = re.compile(r"-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}")
_FEW_UUIDS = 3
_IN_A_PATH = re.compile(r"/(\w{6,}+)(?=/|\.\w{1,4}\b)", re.ASCII)
_WEIGHT_OF_A_FILE = 2
"""A model finds its way by the names of files and folders, so those count as if they were more frequent."""
# An address, a measure, a long digest, or a piece of something encoded.
_NOISE = re.compile(r"0x[0-9a-fA-F]+|\d+[A-Za-z]{1,3}|[0-9a-f]{41,}|(?=(?:[^A-Z]*[A-Z]){12})(?=(?:\D*\d){3})[^_]{32,}")


def names_in(text: str) -> dict[str, int]:
    """Each with how often it occurs, in the order of first occurrence."""
    counts = Counter(_WORD.findall(_ends(text)))
    unusual = (word for word in counts if not (word.isalpha() and word.islower()) and len(word) <= _LONGEST_NAME)
    return {word: counts[word] for word in filter(_UNGUESSABLE.search, unusual)}


def names_worth_listing(text: str) -> dict[str, int]:
    """Without secrets, and without what only looks like a name. A UUID counts whole, and only where there are few."""
    text = _without_debris(mask_secrets(_ends(text)))
    spans = [(max(found.start() - 8, 0), found.end()) for found in _UUID_AFTER_FIRST_GROUP.finditer(text)]
    uuids = Counter(text[start:end] for start, end in spans)
    names = names_in(" ".join(text[piece] for piece in _between(spans)))
    names = {name: count for name, count in names.items() if not _NOISE.fullmatch(name)}
    for file in names.keys() & _IN_A_PATH.findall(text):
        names[file] += _WEIGHT_OF_A_FILE
    return names | uuids if len(uuids) <= _FEW_UUIDS else names


def _ends(text: str) -> str:
    if len(text) <= 2 * _END_CHARS:
        return text
    return f"{text[:_END_CHARS].rpartition(' ')[0]} {text[-_END_CHARS:].partition(' ')[2]}"


def _without_debris(text: str) -> str:
    data = text.encode(errors="replace")
    text = b" ".join(data[piece] for piece in _between(blobs_in(data))).decode()
    text = COLOUR.sub("", _ESCAPE.sub(_unescaped, text))
    for sign, pattern in _DEBRIS:
        if sign in text:
            text = pattern.sub(" ", text)
    return text


def _unescaped(found: re.Match[str]) -> str:
    if found["path"] is not None:  # as in `C:\temp`
        return found[0]
    code = found[0].lstrip("\\")[1:]
    return chr(int(code, 16)) if code else " "


def _between(spans: Iterable[Span]) -> Iterator[slice]:
    position = 0
    for start, end in spans:
        yield slice(position, start)
        position = end
    yield slice(position, None)


class VisibleNames:
    """The union of two sets, of which the first is large and is not copied."""

    def __init__(self, before_edit: set[str], after_edit: set[str]) -> None:
        self._before_edit = before_edit
        self._after_edit = after_edit

    def missing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._before_edit and name not in self._after_edit]

    def add(self, names: Iterable[str]) -> None:
        self._after_edit.update(names)


class NamesInRequest:
    """Remembers the names in the part of the request before the last edit, so that a fold reads only what follows."""

    def __init__(self, branch: Branch, layout: Layout) -> None:
        self._branch = branch
        self._layout = layout
        self._names: set[str] = set()
        self._first_seen: list[tuple[str, ...]] = []
        """For each entry, the names that no earlier one shows."""
        self._in_results: dict[ResultFacts, dict[str, int]] = {}
        self._in_messages: dict[MessageFacts, frozenset[str]] = {}

    def of(self, result: ResultFacts) -> dict[str, int]:
        if result not in self._in_results:
            self._in_results[result] = names_worth_listing(result.text)
        return self._in_results[result]

    def in_message(self, message: MessageFacts) -> frozenset[str]:
        """Without its results."""
        if message not in self._in_messages:
            self._in_messages[message] = frozenset(names_in(message.original.reading.text()))
        return self._in_messages[message]

    def release(self, result: ResultFacts) -> None:
        """Once a result is replaced, only a rewind would need its names again."""
        self._in_results.pop(result, None)

    def forget_from(self, position: int) -> None:
        while len(self._first_seen) > position:
            self._names.difference_update(self._first_seen.pop())

    def without(self, leaving: Collection[Result | Entry]) -> VisibleNames:
        """What stays visible once `leaving` is out of the request. Good until the next edit."""
        start = min((each.entry if isinstance(each, Result) else each).position for each in leaving)
        self.forget_from(start)
        for entry in self._branch.entries[len(self._first_seen) : start]:
            new = set().union(*self._shown_by(entry, ())) - self._names
            self._names |= new
            self._first_seen.append(tuple(new))
        later = (names for entry in self._branch.entries[start:] for names in self._shown_by(entry, leaving))
        return VisibleNames(self._names, set().union(*later))

    def _shown_by(self, entry: Entry, leaving: Collection[Result | Entry]) -> Iterator[Iterable[str]]:
        facts = entry.facts
        if hider := self._layout.hidden_by(entry):
            if facts is hider.covered[0]:
                yield _names_in_our_text(hider.text)
        elif entry not in leaving:
            abridgement = self._layout.abridgement_of(entry)
            yield _names_in_our_text(abridgement.text) if abridgement else self.in_message(facts)
            for result in entry.results:
                if result not in leaving:
                    replacement = self._layout.replacement_of(result)
                    yield _names_in_our_text(replacement.text) if replacement else self.of(result.facts)


@lru_cache(maxsize=512)
def _names_in_our_text(text: str) -> tuple[str, ...]:
    return tuple(names_in(text))
