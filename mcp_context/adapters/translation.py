"""A framework's messages as an array that the engine reads, and the engine's edits back on the framework's objects.

The array is in Anthropic's format and is never sent to a model. Each block says which part of which message it stands
for, so whatever the engine leaves alone goes back as the very object that the framework gave.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from mcp_context.client.plain import Messages
from mcp_context.formats.base import is_program

Block = dict[str, Any]
Role = Literal["system", "user", "assistant"]

_PLACE = "at"
_RESULTS = ("tool_result", "mcp_tool_result")

TYPED: Block = {"type": "typed_result"}
"""The engine never replaces a result that holds a block which it does not know."""
STATE: Block = {"type": "mcp_tool_listing"}
"""Nor does it leave out a message that holds this one."""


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
    said: dict[int, list[Block]]
    """For each part of a user's words and media that was cut, what is left of it."""


class Added(NamedTuple):
    """A message of the engine's, such as a summary."""

    role: Role
    text: str


class Translation:
    def __init__(self, messages: Iterable[Sequence[Piece]]) -> None:
        self.array: Messages = []
        self._results: dict[tuple[int, int], Any] = {}
        self._said: dict[tuple[int, int], list[Block]] = {}
        last = None
        for index, pieces in enumerate(messages):
            for role, part, block in pieces:
                is_result = block["type"] == "tool_result"
                group = (role, None if is_result else index)  # a round's results share a message
                if group != last:
                    self.array.append({"role": role, "content": []})
                self.array[-1]["content"].append(block | {_PLACE: [index, part]})
                last = group
                if block["type"] in _RESULTS:
                    self._results[index, part] = block.get("content")
                elif role == "user" and block is not STATE:
                    self._said.setdefault((index, part), []).append(block)

    def read(self, fitted: Messages) -> Iterator[Kept | Added]:
        blocks = ((message["role"], block) for message in fitted for block in _placed(_blocks(message["content"])))
        for index, run in groupby(blocks, lambda pair: pair[1].get(_PLACE, [None])[0]):
            if index is None:
                yield from (Added(role, block["text"]) for role, block in run)
                continue
            kept = Kept(index, set(), {}, {})
            for _, block in run:
                part = block[_PLACE][1]
                kept.parts.add(part)
                if block["type"] in _RESULTS:
                    if block.get("content") != self._results[index, part]:
                        kept.results[part] = _blocks(block["content"])
                elif (index, part) in self._said and block["type"] != STATE["type"]:
                    kept.said.setdefault(part, []).append({k: v for k, v in block.items() if k != _PLACE})
            yield kept._replace(said={at: left for at, left in kept.said.items() if left != self._said[index, at]})


def _placed(blocks: list[Block]) -> list[Block]:
    """A text in place of a user's media has no place of its own, and joins the words or media beside it."""
    place = next((block[_PLACE] for block in blocks if _PLACE in block and block["type"] != "tool_result"), None)
    return blocks if place is None else [block if _PLACE in block else block | {_PLACE: place} for block in blocks]


def _blocks(content: str | list[Block]) -> list[Block]:
    return [text(content)] if isinstance(content, str) else content


def text(content: str) -> Block:
    return {"type": "text", "text": content}


def call(id: str | None, name: str | None, arguments: Any, caller: Any = None) -> Block:
    block = {"type": "tool_use", "id": id or "", "name": name or "", "input": arguments}
    return block | {"caller": caller} if is_program(caller) else block


def thinking(content: str | None, signature: Any) -> Block:
    """The engine removes it once it is stale, if it has a signature. So give only Claude's."""
    return {"type": "thinking", "thinking": content or "", "signature": signature}


def may_be_claude(model: Any) -> bool:
    """On Bedrock, the ARN of a profile does not say which model is behind it."""
    return "claude" in str(model).lower() or ":application-inference-profile/" in str(model)


def text_in(blocks: list[Block]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def result(id: str, content: str | list[Block], *, is_error: bool) -> Block:
    return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}


def reply(text: str, *, calls_tools: bool, finish_reason: str | None, tokens: tuple[int, int]) -> dict[str, Any]:
    """A framework's response as a provider's raw reply. `tokens` are the input, cached or not, and the output."""
    return {
        "content": [{"type": "text", "text": text}, *([call("", "", {})] if calls_tools else [])],
        "stop_reason": finish_reason,
        "usage": {"input_tokens": tokens[0], "output_tokens": tokens[1]},
    }
