"""A framework's messages as an array that the engine reads, and the engine's edits back on the framework's objects.

The array is in Anthropic's format and is never sent to a model. Each block says which part of which message it stands
for, so whatever the engine leaves alone goes back as the very object that the framework gave.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from mcp_context.client.request import Messages

Block = dict[str, Any]
Role = Literal["system", "user", "assistant"]

_PLACE = "at"


class Piece(NamedTuple):
    role: Role
    part: int
    """Its index within the framework's message. Several pieces may stand for one part."""
    block: Block


class Kept(NamedTuple):
    """What is left of one of the framework's messages."""

    message: int
    parts: set[int]
    results: dict[int, list[Block]]
    """For each part that is a tool result and was shrunk, its new content."""


class Added(NamedTuple):
    """A message of the engine's, such as a summary."""

    role: Role
    text: str


class Translation:
    def __init__(self, messages: Iterable[Sequence[Piece]]) -> None:
        self.array: Messages = []
        self._results: dict[tuple[int, int], Any] = {}
        last = None
        for index, pieces in enumerate(messages):
            for role, part, block in pieces:
                is_result = block["type"] == "tool_result"
                group = (role, None if is_result else index)  # a round's results share a message
                if group != last:
                    self.array.append({"role": role, "content": []})
                self.array[-1]["content"].append(block | {_PLACE: [index, part]})
                last = group
                if is_result:
                    self._results[index, part] = block["content"]

    def read(self, fitted: Messages) -> Iterator[Kept | Added]:
        blocks = ((message["role"], block) for message in fitted for block in _blocks(message["content"]))
        for index, run in groupby(blocks, lambda pair: pair[1].get(_PLACE, [None])[0]):
            if index is None:
                yield from (Added(role, block["text"]) for role, block in run)
                continue
            kept = Kept(index, set(), {})
            for _, block in run:
                part = block[_PLACE][1]
                kept.parts.add(part)
                if block["type"] == "tool_result" and block["content"] != self._results[index, part]:
                    kept.results[part] = _blocks(block["content"])
            yield kept


def _blocks(content: str | list[Block]) -> list[Block]:
    return [text(content)] if isinstance(content, str) else content


def text(content: str) -> Block:
    return {"type": "text", "text": content}


def call(id: str | None, name: str | None, arguments: Any) -> Block:
    return {"type": "tool_use", "id": id or "", "name": name or "", "input": arguments}


def result(id: str, content: str | list[Block], *, is_error: bool) -> Block:
    return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}


def reply(text: str, *, calls_tools: bool, finish_reason: str | None, tokens: tuple[int, int]) -> dict[str, Any]:
    """A framework's response as a provider's raw reply. `tokens` are the input, cached or not, and the output."""
    return {
        "content": [{"type": "text", "text": text}, *([call("", "", {})] if calls_tools else [])],
        "stop_reason": finish_reason,
        "usage": {"input_tokens": tokens[0], "output_tokens": tokens[1]},
    }
