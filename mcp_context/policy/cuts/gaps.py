"""Marking what a cut leaves out."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from mcp_context.conversation.blobs import Span
from mcp_context.conversation.pointers import Pointer

_FARTHEST = 10**9


class Gaps(NamedTuple):
    ref: str
    pointer: Pointer
    origin: Callable[[int], int] | None = None
    """For a text that is not the original itself, such as a string inside it: where an offset lies in the original."""

    def within(self, place: Callable[[int], int]) -> "Gaps":
        """For a text derived from this one. `place` takes its offsets to ours."""
        return self._replace(origin=lambda offset: self.offset_of(place(offset)))

    def offset_of(self, offset: int) -> int:
        return self.origin(offset) if self.origin else offset

    def marker(self, what: str, spot: str = "") -> str:
        return f"[... {what} cut: {self.pointer.to(self.ref, spot)}]"

    def marker_at(self, what: str, offset: int) -> str:
        return self.marker(what, f"offset={self.offset_of(offset)}")

    def marker_bytes(self, size: int) -> int:
        """The most that `marked` needs for one gap in `size` bytes."""
        spot = f"offset={_FARTHEST}" if self.origin else f"line={size}, lines={size}"
        return len(self.marker(f"{size} of {size} bytes", spot).encode()) + 2

    def marked(self, data: bytes, kept: Iterable[Span]) -> str:
        """These parts of `data`, verbatim, with a line for each gap."""
        pieces, position, line, characters = [], 0, 1, 0
        for start, end in [*sorted(kept), (len(data), len(data))]:
            if start == end < len(data):
                continue
            if start > position:
                what = f"{start - position} of {len(data)} bytes"
                starts_a_line = data[position - 1 : position] in (b"", b"\n")
                if starts_a_line and not self.origin:
                    lines = data.count(b"\n", position, start - 1) + 1
                    marker = self.marker(what, f"line={line}, lines={lines}")
                else:
                    marker = self.marker_at(what, characters)
                pieces += [b"" if starts_a_line else b"\n", marker.encode(), b"\n"]
            pieces.append(data[max(start, position) : end])
            passed = data[position:end]
            position, line = max(position, end), line + passed.count(b"\n")
            characters += len(passed.decode())
        return b"".join(pieces).decode()


def shares(sizes: list[int], room: int) -> list[int]:
    """Equal parts of `room`, except that what the small ones do not need goes to the others."""
    given = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[index] = min(sizes[index], room // (len(sizes) - done))
        room -= given[index]
    return given


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
