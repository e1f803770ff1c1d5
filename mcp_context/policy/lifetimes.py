"""For how long a result is likely to be of use, by what the array shows. It follows from the messages alone."""

import re
from collections.abc import Callable

from mcp_context import jsontext
from mcp_context.config.calls import purpose_of
from mcp_context.config.policy import is_retrieval
from mcp_context.conversation.branch import Branch, Entry, Result
from mcp_context.conversation.facts import ResultFacts
from mcp_context.formats.base import Call
from mcp_context.formats.parts import text_of

# In rounds.
SHORTEST = 2
_STUDIED = 3
USUAL = 7
_READ_BACK = 20
LONGEST = 20
_THE_TASK = 2 * LONGEST

# A model picks short excerpts of code in order to edit them, and skims long ones, which also cost more to keep.
_CODE_TOKEN_ROUNDS = 6000
_WHILE_WORKED_ON, _ONCE_LEFT = 8, 0.25
_WORKED_ON_FOR_ROUNDS = 3

_BARE_LINE = re.compile(r"^[ \t]*+(?:\d++[→\t:|]|[+-])?+[ \t]*+([^\r\n]*+)", re.MULTILINE)
_COMPARED_CHARS = 256 * 1024
_TELLING_CHARS = 25
_REPEATED_SHARE = 0.75
_ARGUMENT_CHARS = 400
"""A call names its file early, before any text to write."""
_LOOK_BACK_ENTRIES = 200
_LONGEST_TASK_TOKENS = 4000

_AnsweredCalls = list[tuple[Call, Result]]


class Lifetimes:
    """Keeps what it has learned of each result, so that a request only has to look at the calls made since the last."""

    def __init__(self) -> None:
        self._known: dict[ResultFacts, _Lifetime] = {}

    def judge(self, branch: Branch) -> Callable[[Result], float]:
        """Gives a result's lifetime in rounds, as the branch stands. A result that is not asked about is forgotten."""
        earlier, self._known = self._known, {}
        entries, now = branch.entries, branch.rounds
        calls_since: dict[int, _AnsweredCalls] = {}

        def lifetime_of(result: Result) -> float:
            lifetime = self._known[result.facts] = earlier.get(result.facts) or _Lifetime(result, entries)
            seen, lifetime.seen = lifetime.seen, len(entries)
            if seen not in calls_since:
                answers = (each for entry in entries[seen:] for each in entry.results)
                calls_since[seen] = [(each.call.call, each) for each in answers if each.call]
            return lifetime.rounds(calls_since[seen], now)

        return lifetime_of


class _Lifetime:
    __slots__ = ("_busy_rounds", "_busy_until", "_file", "_lines", "_quoted", "_repeat", "_result", "_rounds", "seen")

    def __init__(self, result: Result, entries: list[Entry]) -> None:
        call = result.call.call if result.call else Call("", result.tool, None, "")
        purpose, self._file = purpose_of(call.tool, call.arguments)
        self.seen = result.entry.position + 1
        """How many entries it has been told of."""
        self._result = result.facts
        self._repeat = call if purpose == "output" else None
        self._lines: frozenset[str] | None = None
        self._busy_until = 0
        self._busy_rounds: float | None = None
        """For code: how long it is of use while calls name its file."""
        self._quoted = False
        self._rounds: float
        if is_retrieval(result.tool) or (self._file and _earlier_copies(result, entries) > 1):
            self._rounds = _READ_BACK
        elif purpose == "prose" and self._file and _is_the_task(result, self._file, entries):
            self._rounds = _THE_TASK
        elif purpose == "code":
            self._rounds, self._busy_rounds = self._code_rounds(1), self._code_rounds(_WHILE_WORKED_ON)
        elif purpose == "other":
            self._rounds = USUAL
        else:
            self._rounds = _STUDIED if purpose == "prose" or result.is_error else SHORTEST

    def rounds(self, later: _AnsweredCalls, now: int) -> float:
        """The rounds of use as judged in round `now`, given the calls made since the last look."""
        for call, answer in later:
            if self._file:
                if call.text.find(self._file, 0, _ARGUMENT_CHARS) >= 0:
                    self._touch(call, answer)
            elif self._repeat and call.text == self._repeat.text and call.tool == self._repeat.tool:
                self._supersede()
        return self._busy_rounds if self._busy_rounds and now < self._busy_until else self._rounds

    def _touch(self, call: Call, answer: Result) -> None:
        """A call names the file: to read it again, or perhaps to edit it, which quotes it."""
        self._busy_until = answer.entry.round + _WORKED_ON_FOR_ROUNDS
        if purpose_of(call.tool, call.arguments)[1] == self._file:
            own = self._own_lines()
            if own and len(own & _telling_lines(answer.facts.text)) >= _REPEATED_SHARE * len(own):
                self._supersede()
        elif self._busy_rounds and not self._quoted:
            written = _telling_lines("\n".join(jsontext.strings_in(call.arguments)))
            if not written.isdisjoint(self._own_lines()):
                self._quoted, self._rounds = True, self._code_rounds(_ONCE_LEFT)

    def _supersede(self) -> None:
        self._rounds, self._busy_rounds, self._file, self._repeat, self._lines = SHORTEST, None, None, None, None

    def _code_rounds(self, weight: float) -> float:
        return min(max(weight * _CODE_TOKEN_ROUNDS / self._result.tokens, _STUDIED), LONGEST)

    def _own_lines(self) -> frozenset[str]:
        if self._lines is None:
            self._lines = _telling_lines(self._result.text)
        return self._lines


def _is_the_task(result: Result, file: str, entries: list[Entry]) -> bool:
    """As when the user says "do what PLAN.md asks"."""
    position = result.entry.position
    earlier = reversed(entries[max(position - _LOOK_BACK_ENTRIES, 0) : position])
    prompt = next((entry for entry in earlier if entry.is_prompt), None)
    is_short = result.facts.tokens <= _LONGEST_TASK_TOKENS
    return is_short and prompt is not None and file in text_of(prompt.given.reading.said)


def _earlier_copies(result: Result, entries: list[Entry]) -> int:
    position = result.entry.position
    earlier = entries[max(position - _LOOK_BACK_ENTRIES, 0) : position]
    return [each.text for entry in earlier for each in entry.facts.results].count(result.facts.text)


def _telling_lines(text: str) -> frozenset[str]:
    """The lines that are long enough to identify a place, without line numbers, diff signs or indentation."""
    return frozenset([line for line in _BARE_LINE.findall(text, 0, _COMPARED_CHARS) if len(line) >= _TELLING_CHARS])
