"""The array as the host has it now: its entries in order, grouped into rounds, each result paired with its call."""

from itertools import takewhile

from mcp_context.conversation.facts import Entry, Given, PlacedCall, Result
from mcp_context.formats import ANY
from mcp_context.formats.base import Reading, Slot
from mcp_context.formats.markers import lifetime, markers_in


class Path:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.round_starts: list[int] = []
        """The position of each round's first result."""
        self.thinkers: list[Entry] = []
        """The entries that came with signed thinking."""
        self.lifetimes: dict[int, int | None] = {}
        """By position, how long a cache marker there lasts."""
        self.orphans: dict[Result, None] = {}
        self.unanswered: dict[PlacedCall, None] = {}
        self.foreign: dict[Result | Entry, None] = {}
        self._calls: list[PlacedCall] = []
        self._by_id: dict[str, list[PlacedCall]] = {}

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def rounds(self) -> int:
        return len(self.round_starts)

    def start_of(self, round: int) -> int:
        """The position of a round's first result, counting rounds from 1."""
        if round > self.rounds:
            return len(self)
        return self.round_starts[round - 1] if round > 0 else 0

    def possible_before(self, position: int) -> frozenset[str]:
        return self.entries[position - 1].possible if position else ANY

    def pair(self, reading: Reading) -> list[PlacedCall | None]:
        """The calls that the results of a next message would answer."""
        batch = self.rounds - (not self._next_result_starts_round())
        paired: list[PlacedCall | None] = []
        taken: set[PlacedCall | None] = set()
        for slot in reading.slots:
            paired.append(self._call_for(slot, batch, taken))
            taken.add(paired[-1])
        return paired

    def push(self, entry: Entry, given: Given, possible: frozenset[str], paired: list[PlacedCall | None]) -> None:
        reading = given.reading
        awaited = bool(self.entries) and self.entries[-1].awaits_results
        if entry.results and self._next_result_starts_round():
            self.round_starts.append(len(self))
        entry.given, entry.possible, entry.position, entry.round = given, possible, len(self), self.rounds
        entry.awaits_results = reading.role == "model" or (awaited and not entry.results)
        entry.kept = None
        self.entries.append(entry)
        for result, slot, call in zip(entry.results, reading.slots, paired, strict=True):
            result.entry, result.call, result.placed = entry, call, True
            result.tool, result.is_error, result.running = call.call.tool if call else slot.tool, *slot[-2:]
            if call:
                call.answers.append(result)
                self.unanswered.pop(call, None)
            else:
                self.orphans[result] = None
            if result.foreign:
                self.foreign[result] = None
        entry.calls = [PlacedCall(call, entry) for call in reading.calls]
        for call in entry.calls:
            self._calls.append(call)
            self._by_id.setdefault(call.call.id, []).append(call)
            self.unanswered[call] = None
        if entry.foreign:
            self.foreign[entry] = None
        if given.thinks:
            self.thinkers.append(entry)
        for marker in markers_in(given.message):
            self.lifetimes[entry.position] = lifetime(*marker)

    def pop(self) -> Entry:
        entry = self.entries.pop()
        for call in reversed(entry.calls):
            self._calls.pop()
            self._by_id[call.call.id].pop()
            self.unanswered.pop(call, None)
        for result in reversed(entry.results):
            result.placed = False
            self.orphans.pop(result, None)
            self.foreign.pop(result, None)
            if result.call:
                result.call.answers.pop()
                if not result.call.answers:
                    self.unanswered[result.call] = None
        if self.round_starts and self.round_starts[-1] == entry.position:
            self.round_starts.pop()
        if self.thinkers and self.thinkers[-1] is entry:
            self.thinkers.pop()
        self.foreign.pop(entry, None)
        self.lifetimes.pop(entry.position, None)
        entry.position = -1
        return entry

    def _next_result_starts_round(self) -> bool:
        return not self.round_starts or self.entries[-1].awaits_results

    def _call_for(self, slot: Slot, batch: int, taken: set[PlacedCall | None]) -> PlacedCall | None:
        """Ids repeat and go missing, so the latest batch is tried first, by id and then by name and order."""

        def waiting(calls: list[PlacedCall]) -> list[PlacedCall]:
            latest = takewhile(lambda call: call.entry.round == batch, reversed(calls))
            return [call for call in latest if not call.answers and call not in taken][::-1]

        same_id = self._by_id.get(slot.call_id, []) if slot.call_id else []
        for call in waiting(same_id):
            return call
        for call in waiting(self._calls):
            if not (call.call.id and slot.call_id) and slot.tool in ("", call.call.tool):
                return call
        return same_id[-1] if same_id else None
