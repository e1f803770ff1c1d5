"""Where in a replay the model saw results differently for the first time, or no longer at all."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mcp_context.display import counted
from mcp_context.jsontext import common_prefix
from mcp_context.replay.blocks import Block
from mcp_context.replay.simulate import Request


class Change(NamedTuple):
    original: Block
    shown: Block
    on_arrival: bool


@dataclass
class Step:
    """One such request."""

    request: int
    changes: list[Change] = field(default_factory=list)
    left: list[Block] = field(default_factory=list)
    """The results whose rounds were left out whole."""
    tokens_out: int = 0

    @property
    def folded(self) -> int:
        return sum(not change.on_arrival for change in self.changes) + len(self.left)

    @property
    def summary(self) -> str:
        cut = sum(change.on_arrival for change in self.changes)
        counts = (
            (len(self.changes) - cut, "result", "folded"),
            (cut, "result", "cut on arrival"),
            (len(self.left), "call", "left out"),
        )
        done = ", ".join(f"{counted(number, noun)} {verb}" for number, noun, verb in counts if number)
        return f"Request {self.request}: {done}, {counted(self.tokens_out, 'token')} out"


class Changes:
    """Watches a replay."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.restarts: list[int] = []
        """The first request after each of the host's own compactions or rewinds."""
        self._requests = 0
        self._stretch: int | None = None
        self._gap = 0
        # Of the last request: its blocks as they were and as they were sent, and its results likewise.
        self._whole: list[Block] = []
        self._sent: list[Block] = []
        self._originals: list[Block] = []
        self._shown: list[Block | None] = []

    def watch(self, request: Request, sent: list[Block]) -> None:
        self._requests += 1
        if self._stretch not in (None, request.stretch):
            self.restarts.append(self._requests)
        added = request.blocks[len(self._whole) :]
        if request.stretch == self._stretch and sent == self._sent + added:
            self._originals += _results(added)
            self._shown += _results(added)
        else:
            self._compare(request.blocks, sent)
        self._stretch, self._whole, self._sent = request.stretch, request.blocks, sent

    def _compare(self, whole: list[Block], sent: list[Block]) -> None:
        originals = _results(whole)
        shown = list(_matched(originals, _results(sent)))
        seen = common_prefix(self._originals, originals)
        gap = sum(block.tokens for block in whole) - sum(block.tokens for block in sent)
        step = Step(self._requests, tokens_out=gap - self._gap * (seen == len(self._originals)))
        for at, (original, now) in enumerate(zip(originals, shown, strict=True)):
            if now not in (self._shown[at] if at < seen else original, original):
                if now is None:
                    step.left.append(original)
                else:
                    step.changes.append(Change(original, now, on_arrival=at >= seen))
        if step.changes or step.left:
            self.steps.append(step)
        self._originals, self._shown, self._gap = originals, shown, gap


def _matched(originals: list[Block], shown: list[Block]) -> Iterator[Block | None]:
    """For each original, what was sent in its place; None where its round was left out.

    Calls without ids may be equal. Of those, an original that is unchanged is matched first, and else the earliest.
    """
    missing = Counter(map(_call_of, originals)) - Counter(map(_call_of, shown))
    unchanged, at = set(originals), 0
    for original in originals:
        call, candidate = _call_of(original), shown[at] if at < len(shown) else None
        is_another = (
            candidate is None or _call_of(candidate) != call or (candidate != original and candidate in unchanged)
        )
        if candidate is None or (missing[call] and is_another):
            missing[call] -= 1
            yield None
        else:
            at += 1
            yield candidate


def _call_of(result: Block) -> Hashable:
    return result.call and (result.call.id, result.call.tool, result.call.text)


def _results(blocks: list[Block]) -> list[Block]:
    return [block for block in blocks if block.kind == "result"]
