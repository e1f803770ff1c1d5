"""What the array shows of how the model uses a result: it follows from the messages alone."""

import re

from mcp_context.formats.base import Call
from mcp_context.shrink.calls import purpose_of
from mcp_context.shrink.entries import Entry, Result
from mcp_context.tool_names import is_retrieval

_BARE_LINE = re.compile(r"^[ \t]*+(?:\d++[→\t:|]|[+-])?+[ \t]*+([^\r\n]*+)", re.MULTILINE)
_COMPARED_CHARS = 256 * 1024
_TELLING_CHARS = 25
_ARGUMENT_CHARS = 400
"""A call names its file early, before any text to write."""
_LOOK_BACK_ENTRIES = 200
_REPEATED_SHARE = 0.75


class Use:
    __slots__ = ("_call", "_lines", "_seen", "file", "purpose", "quoted", "read_back", "superseded", "touched")

    def __init__(self, result: Result, entries: list[Entry]) -> None:
        self._call = result.call.call if result.call else Call("", result.tool, None, "")
        self._seen = result.entry.position + 1
        self._lines: frozenset[str] | None = None
        self.purpose, self.file = purpose_of(self._call.tool, self._call.arguments)
        self.read_back = is_retrieval(result.tool) or (
            self.file is not None and self._earlier_copies(result, entries) > 1
        )
        """The model went out of its way to see this again."""
        self.superseded = False
        """The same call was made again, or a later read repeats most of it."""
        self.touched = 0
        """The last round in which a call named its file."""
        self.quoted = False
        """A call quoted it, as an edit does."""

    def follow(self, result: Result, entries: list[Entry]) -> None:
        """Take in the entries that were added since the last look."""
        file, own = self.file, self._call
        if file or self.purpose == "output":
            for entry in entries[self._seen :]:
                for later in entry.results:
                    if self.superseded or not later.call:
                        continue
                    call = later.call.call
                    if not file:
                        self.superseded = call.text == own.text and call.tool == own.tool
                    elif call.text.find(file, 0, _ARGUMENT_CHARS) >= 0:
                        self._touch(result, later, call)
        self._seen = len(entries)

    def _touch(self, result: Result, later: Result, call: Call) -> None:
        self.touched = later.entry.round
        reads_again = purpose_of(call.tool, call.arguments)[1] == self.file
        if self.quoted and not reads_again:
            return
        if self._lines is None:
            self._lines = _telling_lines(result.text)
        if not reads_again:
            self.quoted = not self._lines.isdisjoint(_telling_lines(call.text))
        elif self._lines:
            self.superseded = len(self._lines & _telling_lines(later.text)) >= _REPEATED_SHARE * len(self._lines)

    def _earlier_copies(self, result: Result, entries: list[Entry]) -> int:
        position = result.entry.position
        earlier = entries[max(position - _LOOK_BACK_ENTRIES, 0) : position]
        return sum(each.text == result.text for entry in earlier for each in entry.results)


def _telling_lines(text: str) -> frozenset[str]:
    """The lines that are long enough to identify a place, without line numbers, diff signs or indentation."""
    return frozenset(line for line in _BARE_LINE.findall(text, 0, _COMPARED_CHARS) if len(line) >= _TELLING_CHARS)
