"""A framework's history from turn to turn, so that only what is new or has changed is translated, in either direction.

Hosts and other middleware edit messages in place, so both the history and the messages handed out are watched.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from mcp_context.adapters.translation import Added, Kept, Piece, Translation
from mcp_context.client.operations import Operations
from mcp_context.client.plain import Messages
from mcp_context.client.watch import Watch
from mcp_context.jsontext import common_prefix


class Dialect(NamedTuple):
    """How one framework's messages are translated."""

    pieces: Callable[[Any], Iterable[Piece]]
    edited: Callable[[Any, Kept], Any]
    """What is left of a message, which is the message itself if nothing has changed."""
    added: Callable[[Added], Any]


class _Resumption(NamedTuple):
    """A point from which a fitted array can be restored without what comes before it."""

    fitted: int
    restored: int
    sources: int
    """How many of the framework's messages those before it draw on."""


_START = _Resumption(0, 0, 0)


class History:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._messages: Sequence[Any] = ()
        self._given = Watch()
        self._translation = Translation()
        self._fitted: Messages = []
        self._restored = Watch()
        self._resumptions: list[_Resumption] = []

    @property
    def array(self) -> Messages:
        return self._translation.array.copy()

    def follow(self, messages: Sequence[Any]) -> None:
        same = self._unchanged_among(messages)
        if same < len(self._given.messages):
            self._given = self._given.head(same)
        self._translation.keep(same)
        while self._resumptions and self._resumptions[-1].sources > same:
            self._resumptions.pop()
        for message in messages[same:]:
            self._translation.add(self._dialect.pieces(message))
        self._given.extend(messages[same:])
        self._messages = messages

    def restored(self, fitted: Messages) -> list[Any]:
        """The framework's messages for an array that the engine has fitted."""
        same, intact = common_prefix(self._fitted, fitted), _or_none_of_them(self._restored.unchanged)
        resumptions = self._resumptions
        # Its own message must be the same too, or what came before might go on into it.
        while resumptions and (resumptions[-1].fitted >= same or resumptions[-1].restored > intact):
            resumptions.pop()
        start, count, sources = resumptions.pop() if resumptions else _START
        self._fitted, self._restored = fitted.copy(), self._restored.head(count)
        for opens, item in self._translation.read(fitted, start):
            if opens is not None:
                resumptions.append(_Resumption(opens, len(self._restored.messages), sources))
            if isinstance(item, Added):
                self._restored.extend([self._dialect.added(item)])
            else:
                self._restored.extend([self._dialect.edited(self._messages[item.message], item)])
                sources = max(sources, item.message + 1)
        return self._restored.messages.copy()

    def _unchanged_among(self, messages: Sequence[Any]) -> int:
        same, known = _or_none_of_them(lambda: self._given.shared_with(messages)), self._translation.pieces
        # What holds an object that cannot be watched is translated again, to see.
        doubtful = (index for index in sorted(self._given.opaque) if index < same)
        return next((index for index in doubtful if list(self._dialect.pieces(messages[index])) != known[index]), same)


@contextmanager
def history_of(conversation: Operations, dialect: Dialect, messages: Sequence[Any]) -> Iterator[History]:
    """One turn at a time has it. Another that runs at once makes its own, and one that fails leaves none."""
    kept = conversation.translations
    history = kept.pop(dialect, None) or History(dialect)
    history.follow(list(messages))
    yield history
    kept[dialect] = history


def _or_none_of_them(count_equal: Callable[[], int]) -> int:
    try:
        return count_equal()
    except Exception:  # a tool's artifact may refuse to be compared, as a NumPy array does
        return 0
