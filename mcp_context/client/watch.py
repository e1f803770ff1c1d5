"""Noticing, at C's speed, whether someone has changed a list of messages in place.

Each dict, list and object in the messages is set beside a shallow copy of itself. Comparing the two lists of them then
finds every value identical to its twin, and so neither descends nor calls an object's `__eq__`.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

from mcp_context.jsontext import common_prefix

_SCALARS = frozenset({str, int, float, bool, type(None)})


class _Column:
    """Mutable things and their shallow copies, in the order of the messages that hold them."""

    def __init__(self) -> None:
        self.live: list[Any] = []
        self.copies: list[Any] = []
        self.ends: list[int] = []
        """For each message, how many there are up to its end."""

    def unchanged(self, now: list[Any]) -> int:
        return len(self.ends) if now == self.copies else bisect_right(self.ends, common_prefix(now, self.copies))

    def head(self, count: int) -> "_Column":
        head, end = _Column(), self.ends[count - 1] if count else 0
        head.live, head.copies, head.ends = self.live[:end], self.copies[:end], self.ends[:count]
        return head


class Watch:
    def __init__(self) -> None:
        self.messages: list[Any] = []
        self.saw_bytes = False
        self.opaque: set[int] = set()
        """The indexes of the messages that hold something else, which may change unnoticed."""
        self._containers = _Column()
        self._objects = _Column()
        """They are asked for their `__dict__` each time, since Pydantic may give them another."""

    def extend(self, messages: Iterable[Any]) -> None:
        for message in messages:
            self.messages.append(message)
            self._add(message)
            for column in (self._containers, self._objects):
                column.ends.append(len(column.live))

    def shared_with(self, messages: Sequence[Any]) -> int:
        """How many of these, from the first, equal the watched ones as they were when they were added."""
        own = self.messages
        return min(self.unchanged(), len(own) if messages[: len(own)] == own else common_prefix(own, messages))

    def unchanged(self) -> int:
        containers, objects = self._containers, self._objects
        return min(containers.unchanged(containers.live), objects.unchanged(list(map(vars, objects.live))))

    def head(self, count: int) -> "Watch":
        head = Watch()
        head.messages, head.saw_bytes = self.messages[:count], self.saw_bytes
        head.opaque = {index for index in self.opaque if index < count}
        head._containers, head._objects = self._containers.head(count), self._objects.head(count)
        return head

    def _add(self, message: Any) -> None:
        pending, seen = [message], set()
        for value in pending:
            if type(value) in _SCALARS or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, dict | list | Mapping):
                self._containers.live.append(value)
                self._containers.copies.append(list(value) if isinstance(value, list) else dict(value))
                pending += value if isinstance(value, list) else value.values()
            elif isinstance(value, tuple):
                pending += value
            elif isinstance(value, bytes):
                self.saw_bytes = True
            elif (hasattr(value, "model_dump") or is_dataclass(type(value))) and hasattr(value, "__dict__"):
                self._objects.live.append(value)
                self._objects.copies.append(dict(vars(value)))
                pending += (*vars(value).values(), extra := getattr(value, "__pydantic_extra__", None))
                if extra is not None and value.model_config.get("validate_assignment"):  # it replaces that dict too
                    self.opaque.add(len(self.messages) - 1)
            elif not _is_immutable(value):
                self.opaque.add(len(self.messages) - 1)


def _is_immutable(value: object) -> bool:
    """Only such things, as a date or a `Decimal`, are hashed by their value."""
    hasher: object = type(value).__hash__
    return hasher is not None and hasher is not object.__hash__
