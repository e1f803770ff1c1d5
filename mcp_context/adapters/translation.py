"""A framework's messages as an array that the engine reads, and the engine's edits back on the framework's objects.

The array is in Anthropic's format and is never sent to a model. Each block says which part of which message it stands
for, so whatever the engine leaves alone goes back as the very object that the framework gave.
"""

from collections.abc import Iterable, Iterator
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
    """The array for a list of messages, which can be cut back and extended."""

    def __init__(self) -> None:
        self.array: Messages = []
        self.pieces: list[list[Piece]] = []
        """For each of the framework's messages."""

    def keep(self, count: int) -> None:
        """Forget all but the first `count` of the framework's messages."""
        del self.pieces[count:]
        while self.array and _index_of(self.array[-1]["content"][-1]) >= count:
            last = self.array.pop()
            if left := [block for block in last["content"] if _index_of(block) < count]:
                self.array.append(last | {"content": left})

    def add(self, pieces: Iterable[Piece]) -> None:
        index = len(self.pieces)
        self.pieces.append(list(pieces))
        for role, part, block in self.pieces[index]:
            placed, last = block | {_PLACE: [index, part]}, self.array[-1] if self.array else None
            if last and _group(last["role"], last["content"][-1]) == _group(role, placed):
                self.array[-1] = last | {"content": [*last["content"], placed]}
            else:
                # A text in place of a user's media has no place of its own, and takes the message's.
                own = {_PLACE: [index, part]} if role == "user" and block["type"] not in ("text", "tool_result") else {}
                self.array.append({"role": role, "content": [placed], **own})

    def read(self, fitted: Messages, start: int = 0) -> Iterator[tuple[int | None, Kept | Added]]:
        """What `fitted[start:]` stands for. Each comes with the index of the message that it opens, if it opens one."""
        blocks = (
            _Fitted(None if at else index, message["role"], block)
            for index, message in enumerate(fitted[start:], start)
            for at, block in enumerate(_placed(message))
        )
        for index, group in groupby(blocks, lambda each: _index_of(each.block) if _PLACE in each.block else None):
            run = list(group)
            if index is None:
                yield from ((each.opens, Added(each.role, each.block["text"])) for each in run)
            else:
                yield run[0].opens, self._kept(index, [each.block for each in run])

    def _kept(self, index: int, blocks: list[Block]) -> Kept:
        results, said = {}, dict[int, list[Block]]()
        for role, part, block in self.pieces[index]:
            if block["type"] in _RESULTS:
                results[part] = block.get("content")
            elif role == "user" and block is not STATE:
                said.setdefault(part, []).append(block)
        kept = Kept(index, set(), {}, {})
        for block in blocks:
            part = block[_PLACE][1]
            kept.parts.add(part)
            if block["type"] in _RESULTS:
                if block.get("content") != results[part]:
                    kept.results[part] = _blocks(block["content"])
            elif part in said and block["type"] != STATE["type"]:
                kept.said.setdefault(part, []).append({k: v for k, v in block.items() if k != _PLACE})
        return kept._replace(said={part: left for part, left in kept.said.items() if left != said[part]})


class _Fitted(NamedTuple):
    opens: int | None
    role: Role
    block: Block


def _index_of(block: Block) -> int:
    return int(block[_PLACE][0])


def _group(role: Role, block: Block) -> tuple[Role, int | None]:
    """Blocks in a row share a message if this is equal, as it is for all of a round's results."""
    return role, None if block["type"] == "tool_result" else _index_of(block)


def _placed(message: dict[str, Any]) -> list[Block]:
    blocks = _blocks(message["content"])
    return [{_PLACE: message[_PLACE]} | block for block in blocks] if _PLACE in message else blocks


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
