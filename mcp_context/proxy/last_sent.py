"""What each conversation last sent, from which a request can be made without the engine or the store."""

from collections import OrderedDict
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from mcp_context import jsontext
from mcp_context.formats.base import Message
from mcp_context.formats.markers import without_markers

_MOST_CONVERSATIONS = 64
_MOST_BYTES = 32 * 2**20
"""The latest stays, whatever its size."""


@dataclass
class Sent:
    given: list[Message]
    messages: list[Message]
    size: int
    conversation: str | None
    hidden_tokens: int
    usage: dict[str, Any] | None = None

    def is_continued_by(self, messages: list[Message]) -> bool:
        return self.shared_with(messages) == len(self.given)

    def shared_with(self, messages: list[Message]) -> int:
        """How many leading messages are the same, cache markers aside."""
        count = jsontext.common_prefix(self.given, messages)
        while count < min(len(self.given), len(messages)) and _bare(self.given[count]) == _bare(messages[count]):
            count += 1 + jsontext.common_prefix(self.given[count + 1 :], messages[count + 1 :])
        return count

    def applied_to(self, messages: list[Message]) -> list[Message]:
        """`messages` with the same edits, as far as they are the same messages."""
        shared, edited, done = self.shared_with(messages), list[Message](), 0
        for start, stop, replacement in self._edits():
            if stop > shared:
                break
            # Markers that the host has moved on must not stay behind too: providers take only a few.
            moved = messages[start:stop] != self.given[start:stop]
            edited += messages[done:start] + (without_markers(replacement) if moved else replacement)
            done = stop
        return edited + messages[done:]

    def _edits(self) -> list[tuple[int, int, list[Message]]]:
        """In order, each stretch of the given array that was not sent as it is, and what stood for it."""
        if len(self.given) == len(self.messages):
            pairs = enumerate(zip(self.given, self.messages, strict=True))
            return [(index, index + 1, [sent]) for index, (given, sent) in pairs if given != sent]
        given, sent = ([hash(jsontext.compact(each)) for each in array] for array in (self.given, self.messages))
        changes = SequenceMatcher(None, given, sent, autojunk=False).get_opcodes()
        return [(start, stop, self.messages[at:end]) for kind, start, stop, at, end in changes if kind != "equal"]


class LastSent:
    def __init__(self) -> None:
        self._by_conversation: OrderedDict[str | None, Sent] = OrderedDict()

    def find(self, conversation: str | None, messages: list[Message]) -> Sent | None:
        """Without a name, the one that has the most messages in common. Of equals, the latest."""
        if conversation:
            return self._by_conversation.get(conversation)
        shares = ((each.shared_with(messages), each) for each in reversed(self._by_conversation.values()))
        shared, best = max(shares, key=lambda pair: pair[0], default=(0, None))
        return best if shared else None

    def keep(self, sent: Sent) -> None:
        held = self._by_conversation
        held[sent.conversation] = sent
        held.move_to_end(sent.conversation)
        while len(held) > 1 and (len(held) > _MOST_CONVERSATIONS or sum(s.size for s in held.values()) > _MOST_BYTES):
            held.popitem(last=False)


def _bare(message: Message) -> Any:
    return without_markers(message, plain_text=True)
