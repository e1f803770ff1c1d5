"""A message array as a provider's cache sees it: one block after another."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from mcp_context.conversation.tokens import count, count_parts
from mcp_context.errors import InputError
from mcp_context.formats.base import Call, Format, Message, Reading
from mcp_context.formats.parts import Part, text_of
from mcp_context.jsontext import common_prefix

_WORD = re.compile(r"\w{6,}", re.ASCII)
_UNGUESSABLE = re.compile(r"[^_]_+[^_]|[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z]")
_GUTTER = re.compile(r"\s*(?:\d+[→\t:|-]\s*)?[+-]*")
_LINE_CHARS = 25
_ENVELOPE_TOKENS, _CALL_ENVELOPE_TOKENS = 4, 20


@dataclass(frozen=True)
class Block:
    """Its `names` and `lines` are the measure's own, so that no change to the shrinking rules can move them."""

    kind: Literal["user", "reasoning", "speech", "call", "result"]
    text: str
    media: tuple[Part, ...] = ()
    call: Call | None = field(default=None, compare=False)
    """For a result, the call behind it."""

    @property
    def by_model(self) -> bool:
        return self.kind not in ("user", "result")

    @cached_property
    def tokens(self) -> int:
        envelope = _CALL_ENVELOPE_TOKENS if self.kind == "call" else _ENVELOPE_TOKENS
        return envelope + count(self.text) + count_parts(list(self.media))

    @cached_property
    def names(self) -> frozenset[str]:
        """Words that a model cannot guess: snake_case, camelCase, or letters next to digits."""
        return frozenset(filter(_UNGUESSABLE.search, set(_WORD.findall(self.text))))

    @cached_property
    def lines(self) -> frozenset[str]:
        """Lines too long to guess, without their number, diff sign and indentation."""
        bare = (_GUTTER.sub("", line, 1).strip() for line in self.text.splitlines() if len(line) >= _LINE_CHARS)
        return frozenset(line for line in bare if len(line) >= _LINE_CHARS)


class BlockReader:
    """Reads arrays that mostly repeat the one before, and so keeps the blocks of the message at each index."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self._messages: list[Message] = []
        self._found: list[list[Block]] = []
        self._open: list[tuple[Call, ...]] = []
        """After each message, the calls that await a result."""

    def copy(self) -> "BlockReader":
        reader = BlockReader(self._format)
        reader._messages, reader._found, reader._open = self._messages.copy(), self._found.copy(), self._open.copy()
        return reader

    def read(self, messages: Sequence[Message]) -> list[list[Block]]:
        """Each message's blocks."""
        for index in range(common_prefix(self._messages, messages), len(messages)):
            message = messages[index]
            if self._messages[index : index + 1] != [message]:
                open_calls = list(self._open[index - 1] if index else ())
                try:
                    self._found[index : index + 1] = [list(self._blocks(self._format.read(message), open_calls))]
                except InputError as error:
                    raise InputError(f"Message {index} cannot be read: {error}.") from None
                self._open[index : index + 1] = [tuple(open_calls)]
        self._messages[: len(messages)] = messages
        return self._found[: len(messages)]

    def _blocks(self, reading: Reading, open_calls: list[Call]) -> Iterator[Block]:
        for slot in reading.slots:
            parts = self._format.parts(slot.content)
            call = next((call for call in open_calls if call.id == slot.call_id), None)
            if call:
                open_calls.remove(call)
            yield Block("result", text_of(parts), _media(parts), call)
        yield from (Block("reasoning", text) for text in reading.reasoning)
        for part in reading.said:
            yield Block("speech" if reading.role == "model" else "user", part.text, _media([part]))
        yield from (Block("call", "\n".join(_values(call.arguments))) for call in reading.calls)
        open_calls += reading.calls


def _media(parts: list[Part]) -> tuple[Part, ...]:
    return tuple(part._replace(value=None) for part in parts if part.kind == "media")  # a moved marker is no edit


def _values(arguments: Any) -> Iterator[str]:
    if isinstance(arguments, dict | list):
        for value in arguments.values() if isinstance(arguments, dict) else arguments:
            yield from _values(value)
    elif arguments is not None:
        yield str(arguments)
