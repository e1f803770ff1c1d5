"""Which conversations stay in memory between their calls. Any other is rebuilt from the store."""

import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mcp_context import limits
from mcp_context.conversation.session import Session
from mcp_context.store.records import Record
from mcp_context.store.store import Conversation

Key = tuple[str, str]
"""A namespace and a name."""

_IDLE_SECONDS = 600
_MOST_REMEMBERED = 20_000
# Fitted to what tracemalloc counts. A session shares an original's strings, copies its dicts and lists, and derives its
# plain text and the names in it.
_SESSION_BYTES, _ORIGINAL_BYTES = 16_000, 1_600
_CONTAINER_COPIES, _DERIVED_BYTES_PER_TOKEN = 1.5, 6


@dataclass(slots=True)
class Resident:
    session: Session
    stored: Conversation | None = None
    """What the session has caught up with."""
    bytes: int = _SESSION_BYTES
    """An estimate of its memory."""

    def counting(self, records: Iterable[Record]) -> Iterator[Record]:
        """Pass on the records that the session takes in, and add their memory."""
        for record in records:
            self.bytes += 0 if record.kind == "output" else _footprint(record)  # a session passes over outputs
            yield record


class Residents:
    """The sessions that no call is using, within a limit. One that is alone stays whatever its size."""

    def __init__(self, megabytes: int = limits.MEMORY_MB) -> None:
        self.bytes = 0
        self._most_bytes = megabytes * 10**6
        self._lock = threading.Lock()
        self._held: OrderedDict[Key, tuple[Resident, float]] = OrderedDict()
        """With the time of its last use, oldest first."""
        self._last_use: OrderedDict[Key, float] = OrderedDict()
        """Also of those that are not held."""

    def take(self, key: Key) -> Resident | None:
        with self._lock:
            return self._pop(key) if key in self._held else None

    def put(self, key: Key, resident: Resident) -> None:
        """It displaces only those that were not used between its own last two calls.

        Where more conversations take turns than fit, the same ones therefore stay. If the least recently used always
        went, each would go just before its turn, and every call would be a rebuild.
        """
        with self._lock:
            now = time.perf_counter()
            used_before = self._last_use.pop(key, now)
            self._last_use[key] = now
            if len(self._last_use) > _MOST_REMEMBERED:
                self._last_use.popitem(last=False)
            while self._held:
                oldest, (_, its_use) = next(iter(self._held.items()))
                crowded = self.bytes + resident.bytes > self._most_bytes
                if now - its_use > _IDLE_SECONDS or (crowded and its_use <= used_before):
                    self._pop(oldest)
                elif crowded:
                    return
                else:
                    break
            self._held[key] = (resident, now)
            self.bytes += resident.bytes

    def _pop(self, key: Key) -> Resident:
        resident = self._held.pop(key)[0]
        self.bytes -= resident.bytes
        return resident


def _footprint(record: Record) -> int:
    size: float = _ORIGINAL_BYTES + _DERIVED_BYTES_PER_TOKEN * record.meta["tokens"] if record.ref else 0
    values = [record.body]
    for value in values:
        if isinstance(value, dict | list):
            size += _CONTAINER_COPIES * sys.getsizeof(value)
            values += value.values() if isinstance(value, dict) else value
        else:
            size += sys.getsizeof(value)
    return round(size)
