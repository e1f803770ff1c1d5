"""The figures and words that the table and the page share."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mcp_context.display import counted
from mcp_context.jsontext import common_prefix
from mcp_context.replay.blocks import Block
from mcp_context.replay.meter import Meter, bill, peak, score
from mcp_context.replay.simulate import Request

HEAD = ("", "Tokens sent", "Share", "Bill", "Share", "Largest request", "Cache edits", "Recalls", "Names lost")


class Way:
    """One way of sending the conversation."""

    def __init__(self, key: str, label: str, meter: Meter, whole: Meter) -> None:
        self.key = key
        self.label = label
        self.tokens = [reading.tokens for reading in meter.readings]
        self.bill = round(bill(meter.readings))
        self.peak = peak(meter.readings)
        self.edits = sum(reading.edited for reading in meter.readings)
        self.recalls = sum(reading.recalled for reading in meter.readings)
        self.score = score([(meter, whole)])

    def row(self) -> list[str]:
        costs = f"{sum(self.tokens):,}", f"{self.score.sent:.0%}", f"{self.bill:,}", f"{self.score.bill:.0%}"
        rest = f"{self.peak:,}", f"{self.edits:,}", f"{self.recalls:,}", f"{self.score.names_lost:.0%}"
        return [self.label, *costs, *rest]

    def as_json(self) -> dict[str, object]:
        shares = {name: round(value, 4) for name, value in vars(self.score).items()}
        return shares | {"tokens": sum(self.tokens), "bill_tokens": self.bill, "tokens_per_request": self.tokens}


class Change(NamedTuple):
    original: Block
    shown: Block
    on_arrival: bool


@dataclass
class Step:
    """A request in which the model saw some results differently for the first time."""

    request: int
    changes: list[Change]
    tokens_out: int

    @property
    def folded(self) -> int:
        return sum(not change.on_arrival for change in self.changes)

    @property
    def summary(self) -> str:
        counts = (self.folded, "folded"), (len(self.changes) - self.folded, "cut on arrival")
        done = ", ".join(f"{counted(number, 'result')} {verb}" for number, verb in counts if number)
        return f"Request {self.request}: {done}, {counted(self.tokens_out, 'token')} out"


@dataclass
class Changes:
    """Watches a replay, and notes each request in which a result changed."""

    steps: list[Step] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)
    """The first request after each of the host's own compactions or rewinds."""
    _requests: int = 0
    _stretch: int | None = None
    _originals: list[Block] = field(default_factory=list)
    _shown: list[Block] = field(default_factory=list)
    """The last request's results, as they were and as they were sent."""

    def watch(self, request: Request, sent: list[Block]) -> None:
        self._requests += 1
        if self._stretch not in (None, request.stretch):
            self.restarts.append(self._requests)
        originals, shown = _results(request.blocks), _results(sent)
        seen = common_prefix(self._originals, originals)
        step = Step(self._requests, [], 0)
        for at in range(min(seen, common_prefix(self._shown, shown)), len(originals)):
            before = self._shown[at] if at < seen else originals[at]
            if shown[at] not in (before, originals[at]):
                step.changes.append(Change(originals[at], shown[at], on_arrival=at >= seen))
                step.tokens_out += before.tokens - shown[at].tokens
        if step.changes:
            self.steps.append(step)
        self._stretch, self._originals, self._shown = request.stretch, originals, shown


@dataclass
class Report:
    source: str
    whole: Way
    sliding: Way
    hooks: Way | None
    """For a host's log: what that host's hooks can do."""
    ours: Way
    steps: list[Step]
    restarts: list[int]
    caveat: str
    has_results: bool
    notes: list[str]

    @property
    def ways(self) -> tuple[Way, ...]:
        return tuple(filter(None, (self.whole, self.sliding, self.hooks, self.ours)))

    @property
    def requests(self) -> int:
        return len(self.whole.tokens)

    @property
    def headline(self) -> str:
        if not self.has_results:
            return "mcp-context would change nothing here: there is no tool result, and user text is not folded."
        if not self.steps:
            return "mcp-context would change nothing here: no result is large or old enough for that to pay."
        billed, sent = 1 - self.ours.score.bill, 1 - self.ours.score.sent
        verb = "lower" if billed >= 0 else "raise"
        subject = "Shrinking every request" if self.hooks else "mcp-context"
        return f"{subject} would {verb} the input bill by {abs(billed):.0%}, and send {sent:.0%} fewer tokens."


def _results(blocks: list[Block]) -> list[Block]:
    return [block for block in blocks if block.kind == "result"]
