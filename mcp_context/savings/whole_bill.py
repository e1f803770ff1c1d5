"""A replay's whole bill: the system prompt, the tools, the messages, the output and the read-backs.

A log is a run in shadow mode. Its usage is that of the unshrunk requests, so the ledger's arithmetic gives the rest.
"""

import time
from bisect import bisect_left
from collections.abc import Mapping

from mcp_context import jsontext
from mcp_context.conversation.tokens import count
from mcp_context.replay.meter import RECALL_TOKENS, Meter, Prices
from mcp_context.replay.simulate import Recording
from mcp_context.savings.estimate import estimates
from mcp_context.savings.prices import Rate, Tariff, tariff_of
from mcp_context.savings.totals import Tally
from mcp_context.store.ledger import Reported, Row, Sizes
from mcp_context.transcripts.transcript import Answer, Transcript

ASSUMED_PREAMBLE = 15_000
"""Tokens of system prompt and tools, for a file that says nothing of them. Coding agents have about so many."""
ASSUMED_OUTPUT_PRICE = 5
_LONG_WRITE_PRICE = 2


class WholeBill:
    """For one transcript. `model` overrules the file's, and `cache` has the prices that the user gave, if any."""

    def __init__(
        self, transcript: Transcript, recording: Recording, model: str | None, cache: Mapping[str, float]
    ) -> None:
        self.answers: list[Answer] = []
        """One for each request."""
        self._written: list[int] = []
        indexes = [sorted(stretch.answers) for stretch in transcript.stretches]
        starts = []
        for request in recording:
            starts.append((request.stretch, len(request.messages)))
            self._written.append(request.answer_tokens)
        for (stretch, start), following in zip(starts, [*starts[1:], (len(indexes), 0)], strict=True):
            at = bisect_left(indexes[stretch], start)
            is_own = at < len(indexes[stretch]) and (stretch, indexes[stretch][at]) < following
            answer = transcript.stretches[stretch].answers[indexes[stretch][at]] if is_own else Answer()
            self.answers.append(answer._replace(model=model or answer.model or transcript.model))
        self.has_usage = any(answer.usage for answer in self.answers)
        self.has_long_cache = any(answer.usage and answer.usage.long_cache_write for answer in self.answers)
        shown = sum(count(jsontext.readable(each)) for each in transcript.preamble)
        self.preamble = 0 if self.has_usage else shown or ASSUMED_PREAMBLE
        now = time.time()
        tariffs = [tariff_of(answer.model, answer.at or now) for answer in self.answers]
        known = next(filter(None, tariffs), None)
        self.in_dollars = known is not None
        self._tariffs = [_with_cache_prices(each or known, cache) for each in tariffs]

    def of(self, shrunk: Meter, whole: Meter) -> Tally:
        rows: list[Row] = []
        for answer, tariff, written, before, after in zip(
            self.answers, self._tariffs, self._written, whole.readings, shrunk.readings, strict=True
        ):
            at_marks = tariff.write.base > tariff.input.base
            held = self.preamble * bool(rows)
            cached = [held + (each.cached_at_marks if at_marks else each.cached) for each in (before, after)]
            sizes = Sizes(
                answer.model,
                self.preamble + before.tokens,
                self.preamble + after.tokens,
                cached[0],
                cached[1],
                overhead=self.preamble,
                long_cache=self.has_long_cache,
                shadow=True,
            )
            usage = Reported(*answer.usage) if answer.usage else Reported(output_tokens=written)
            rows.append(Row(answer.at or 0, "", sizes, usage))
        total = Tally()
        for estimate, tariff, reading in zip(estimates(rows), self._tariffs, shrunk.readings, strict=True):
            total.add(Tally.of(estimate, tariff))
            if reading.recalled:
                size = estimate.after.input_tokens
                total.add(Tally(read_backs=1, cost_after=tariff.cost(Reported(size + RECALL_TOKENS, 0, size))))
        return total


def _with_cache_prices(tariff: Tariff | None, cache: Mapping[str, float]) -> Tariff:
    """Without a tariff, in tokens of plain input."""
    if tariff is None:
        tariff = Tariff(*map(Rate, (1, ASSUMED_OUTPUT_PRICE, *Prices(), _LONG_WRITE_PRICE)))
    given = {name: tariff.input.times(multiple) for name, multiple in cache.items()}
    return tariff._replace(**given, long_write=given.get("write", tariff.long_write))
