"""The figures and words of a replay, which the table and the page share."""

import time
from dataclasses import dataclass

from mcp_context.display import counted
from mcp_context.replay.meter import Meter, bill, peak, score
from mcp_context.savings.changes import Step
from mcp_context.savings.totals import dollars, percent
from mcp_context.savings.whole_bill import WholeBill
from mcp_context.transcripts import Transcript

HEAD = ("", "Whole bill", "Share", "Tokens sent", "Share", "Largest request", "Cache edits", "Recalls", "Names lost")


class Way:
    """One way of sending the conversation."""

    def __init__(self, key: str, label: str, meter: Meter, whole: Meter, whole_bill: WholeBill) -> None:
        self.key = key
        self.label = label
        self.tokens = [reading.tokens for reading in meter.readings]
        self.bill = round(bill(meter.readings))
        self.peak = peak(meter.readings)
        self.edits = sum(reading.edited for reading in meter.readings)
        self.recalls = sum(reading.recalled for reading in meter.readings)
        self.score = score([(meter, whole)])
        total = whole_bill.of(meter, whole)
        self.cost = total.cost_after
        self.share = 1 - (total.saved_share or 0)
        self.usd = self.cost if whole_bill.in_dollars else None

    @property
    def amount(self) -> str:
        return f"{self.cost:,.0f}" if self.usd is None else dollars(self.usd)

    def row(self) -> list[str]:
        costs = self.amount, f"{self.share:.0%}", f"{sum(self.tokens):,}", f"{self.score.sent:.0%}"
        rest = f"{self.peak:,}", f"{self.edits:,}", f"{self.recalls:,}", f"{self.score.names_lost:.0%}"
        return [self.label, *costs, *rest]

    def as_json(self) -> dict[str, object]:
        whole = {"whole_bill": round(self.share, 4), "usd": self.usd and round(self.usd, 6)}
        shares = {name: round(value, 4) for name, value in vars(self.score).items()}
        return (
            whole | shares | {"tokens": sum(self.tokens), "bill_tokens": self.bill, "tokens_per_request": self.tokens}
        )


@dataclass
class Report:
    transcript: Transcript
    source: str
    command: str | None
    """What the user of this host runs to have every request shrunk."""
    whole: Way
    sliding: Way
    hooks: Way | None
    """For a host whose hooks can only cut a result on arrival."""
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
        amounts = "" if self.ours.usd is None else f", from {self.whole.amount} to {self.ours.amount}"
        return f"{f'`{self.command}`' if self.command else 'mcp-context'} would {change_of(self.ours.share)}{amounts}."

    def as_json(self) -> dict[str, object]:
        about = {"conversation": self.transcript.name, "source": self.transcript.source, "requests": self.requests}
        folds = [step.request for step in self.steps if step.folded]
        return about | {way.key: way.as_json() for way in self.ways} | {"folds_at": folds, "notes": self.notes}


class Overview:
    """Several conversations. Those with no known price are added up only where none has one."""

    HEAD = ("Conversation", "Host", "Last used", "Requests", "Whole bill", "With mcp-context", "Saved", "Hooks alone")

    def __init__(self, reports: list[Report]) -> None:
        self.reports = reports
        self._counted = [report for report in reports if report.whole.usd is not None] or reports
        self._in_dollars = self._counted[0].whole.usd is not None
        self._before = sum(report.whole.cost for report in self._counted)
        self._after = sum(report.ours.cost for report in self._counted)
        self._with_hooks = sum((report.hooks or report.ours).cost for report in self._counted)

    def rows(self) -> list[list[str]]:
        return [
            [
                report.transcript.name or "",
                report.transcript.source,
                _day(report.transcript.stretches[-1].ended),
                f"{report.requests:,}",
                *("" if way.usd is None else way.amount for way in (report.whole, report.ours)),
                *(percent(1 - way.share) for way in (report.ours, report.hooks or report.ours)),
            ]
            for report in self.reports
        ]

    @property
    def headline(self) -> str:
        amounts = f", from {dollars(self._before)} to {dollars(self._after)}" * self._in_dollars
        commands = " and ".join(sorted({f"`{report.command}`" for report in self._counted}))
        which = "" if self._counted == self.reports else " with a known price"
        return (
            f"In {counted(len(self._counted), 'conversation')}{which}, {commands} would "
            f"{change_of(self._share(self._after))}{amounts}. "
            f"Hooks alone would {change_of(self._share(self._with_hooks), 'it')}."
        )

    def as_json(self) -> dict[str, object]:
        shares = {"whole_bill": self._share(self._after), "hooks_whole_bill": self._share(self._with_hooks)}
        usd = {"usd_before": self._before, "usd_after": self._after}
        return (
            {"requests": sum(report.requests for report in self.reports)}
            | {name: round(share, 4) for name, share in shares.items()}
            | {name: round(amount, 6) if self._in_dollars else None for name, amount in usd.items()}
            | {"conversations": [report.as_json() for report in self.reports]}
        )

    def _share(self, cost: float) -> float:
        return cost / self._before if self._before else 1


def change_of(share: float, bill: str = "the whole bill") -> str:
    return f"{'raise' if round(share, 3) > 1 else 'lower'} {bill} by {percent(round(abs(1 - share), 3))}"


def _day(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if seconds else ""
