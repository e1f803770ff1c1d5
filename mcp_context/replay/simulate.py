"""A conversation's requests, made again under any rule for shrinking them.

To score a rule, with `recording = Recording(format, [(messages, 0)])` for each conversation, pass the pairs
`(recording.replay(rule), recording.whole())` to `meter.score`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from mcp_context.formats import FORMATS
from mcp_context.formats.base import Message
from mcp_context.replay.blocks import Block, BlockReader
from mcp_context.replay.meter import Meter, Needs, Prices

Shrink = Callable[[list[Message]], Sequence[Message]]
"""From a request's original messages to the messages sent. It must not change messages in place."""

_CLEARED = Block("result", "[cleared]")


class Request(NamedTuple):
    """One moment at which the model was called, with nothing taken out."""

    stretch: int
    messages: list[Message]
    blocks: list[Block]
    needs: Needs
    """What the answer's calls took from results alone."""
    said: Needs
    """What they took from elsewhere, such as from an earlier call."""
    answer_tokens: int


class Recording:
    """One conversation.

    Args:
        format: The messages' format, by name.
        stretches: The array before each of the host's compactions or rewinds and at the end, each with the number
            of leading messages that it took over from an earlier one. Most conversations are `[(messages, 0)]`.
    """

    def __init__(
        self, format: str, stretches: Iterable[tuple[list[Message], int]], prices: Prices | None = None
    ) -> None:
        self._stretches = list(stretches)
        self._readers = [BlockReader(FORMATS[format]) for _ in self._stretches]
        self._prices = prices or Prices()

    def __len__(self) -> int:
        return len(self._moments)

    def __iter__(self) -> Iterator[Request]:
        for stretch, end, blocks, length, (needs, said) in self._moments:
            written = sum(block.tokens for block in _answer_at(blocks, length))
            yield Request(stretch, self._stretches[stretch][0][:end], blocks[:length], needs, said, written)

    def whole(self) -> Meter:
        """With nothing taken out."""
        return self._measure(lambda request: request.blocks)

    def sliding(self, rounds: int) -> Meter:
        """With every result before the last `rounds` rounds cleared, anew on each request."""
        cleared = self._with_results(lambda result: min(result, _CLEARED, key=lambda block: block.tokens))

        def slid(request: Request) -> list[Block]:
            blocks = request.blocks
            starts = (
                at for at in reversed(range(1, len(blocks))) if blocks[at].kind == "result" != blocks[at - 1].kind
            )
            edge = next(islice(starts, min(rounds, len(blocks) + 1) - 1, None), 0)
            return cleared[request.stretch][:edge] + blocks[edge:]

        return self._measure(slid)

    def on_arrival(self, shorten: Callable[[Block], str | None]) -> Meter:
        """With each result replaced once and for all by what `shorten` makes of it, if anything."""
        shown = self._with_results(lambda result: replace(result, text=text) if (text := shorten(result)) else result)
        return self._measure(lambda request: shown[request.stretch][: len(request.blocks)])

    def replay(self, shrink: Shrink, watch: Callable[[Request, list[Block]], None] | None = None) -> Meter:
        """With `shrink` called before each request, in order. `watch` is shown each request and what was sent."""
        readers: dict[int, BlockReader] = {}

        def sent(request: Request) -> list[Block]:
            if request.stretch not in readers:
                readers[request.stretch] = self._readers[request.stretch].copy()
            blocks = list(chain.from_iterable(readers[request.stretch].read(shrink(request.messages))))
            if watch:
                watch(request, blocks)
            return blocks

        return self._measure(sent, only_results=False)

    def _with_results(self, change: Callable[[Block], Block]) -> dict[int, list[Block]]:
        whole = {stretch: blocks for stretch, _, blocks, _, _ in self._moments}
        return {key: [change(b) if b.kind == "result" else b for b in blocks] for key, blocks in whole.items()}

    def _measure(self, sent: Callable[[Request], list[Block]], *, only_results: bool = True) -> Meter:
        meter = Meter(self._prices)
        for request in self:
            meter.send(sent(request), request.needs, None if only_results else request.said)
        return meter

    @cached_property
    def _moments(self) -> list[tuple[int, int, list[Block], int, tuple[Needs, Needs]]]:
        moments = []
        for stretch, (messages, carried) in enumerate(self._stretches):
            by_message = self._readers[stretch].read(messages)
            blocks = [block for found in by_message for block in found]
            homes = [index for index, found in enumerate(by_message) for _ in found]
            sources = _Sources()
            for at, block in enumerate(blocks):
                answers = at > 0 and block.by_model and not blocks[at - 1].by_model and homes[at - 1] < homes[at]
                if answers and homes[at] >= carried:
                    moments.append((stretch, homes[at], blocks, at, sources.needs(_answer_at(blocks, at))))
                sources.add(block)
        return moments


class _Sources:
    """Where the names and lines so far were seen."""

    def __init__(self) -> None:
        self._in_results: tuple[set[str], set[str]] = set(), set()
        self._elsewhere: tuple[set[str], set[str]] = set(), set()

    def add(self, block: Block) -> None:
        names, lines = self._in_results if block.kind == "result" else self._elsewhere
        names |= block.names
        lines |= block.lines

    def needs(self, answer: list[Block]) -> tuple[Needs, Needs]:
        """What its calls took from results alone, and what from elsewhere."""
        calls = [block for block in answer if block.kind == "call"]
        names = frozenset(name for call in calls for name in call.names)
        lines = frozenset(line for call in calls for line in call.lines)
        said = Needs(names & self._elsewhere[0], lines & self._elsewhere[1])
        return Needs((names & self._in_results[0]) - said.names, (lines & self._in_results[1]) - said.lines), said


def _answer_at(blocks: list[Block], start: int) -> list[Block]:
    return blocks[start : next((at for at in range(start, len(blocks)) if not blocks[at].by_model), len(blocks))]
