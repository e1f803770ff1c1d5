"""An array of messages with running totals, and the entries of the branch that each message stands for."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from mcp_context.formats.base import Message
from mcp_context.jsontext import common_prefix


class CountedArray:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.stops = [0]
        """`stops[n]`: how many entries the first `n` messages cover. Likewise for the totals below."""
        self.tokens = [0]
        self.blocks = [0]

    def add(self, message: Message, stop: int, tokens: int, blocks: int = 0) -> None:
        self.messages.append(message)
        self.stops.append(stop)
        self.tokens.append(self.tokens[-1] + tokens)
        self.blocks.append(self.blocks[-1] + blocks)

    def extend_last(self, stop: int) -> None:
        """The last message also stands for the entries up to `stop`, which a chapter leaves out."""
        self.stops[-1] = stop

    def count_from_last(self) -> None:
        """The provider ignores all before the last message, so the total of tokens starts again with it."""
        self.tokens[-1] -= self.tokens[-2]

    def keep(self, count: int) -> None:
        del self.messages[count:], self.stops[count + 1 :], self.tokens[count + 1 :], self.blocks[count + 1 :]

    def head(self, count: int) -> "CountedArray":
        head = CountedArray()
        head.messages = self.messages[:count]
        head.stops, head.tokens, head.blocks = (own[: count + 1] for own in (self.stops, self.tokens, self.blocks))
        return head

    def before(self, position: int) -> int:
        """How many messages cover only entries before `position`."""
        return bisect_right(self.stops, position) - 1

    def tokens_before(self, position: int) -> int:
        return self.tokens[self.before(position)]

    def shared_with(self, messages: Sequence[Message]) -> int:
        """How many leading messages are equal, without ending between a summary and the messages that it spared."""
        count = common_prefix(self.messages, messages)
        if count < len(self.messages) and self.stops[count] == self.stops[count + 1]:
            return bisect_left(self.stops, self.stops[count]) - 1
        return count
