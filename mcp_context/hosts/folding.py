"""Folding a host's history, and saying what changed in terms that a plugin can apply to the host's own objects."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mcp_context import jsontext
from mcp_context.api.options import FormatName
from mcp_context.config.policy import Policy
from mcp_context.engine import Engine
from mcp_context.formats import FORMATS
from mcp_context.formats.base import Format, Message, Slot
from mcp_context.hosts.privacy import masked, text_in
from mcp_context.replies import Reply


class Folded(NamedTuple):
    placeholders: dict[int, tuple[str, str]]
    """For the n-th result of the array, if it is folded: its call's id and its new text."""
    private_tokens: int
    """About how much the engine never saw, and so left out of its counts."""
    reply: Reply


def fold(
    engine: Engine,
    rules: Policy,
    messages: Sequence[Message],
    *,
    format: FormatName,
    conversation: str,
    model: str | None,
    timing: Literal["auto", "now"],
) -> Folded:
    kind, given = FORMATS[format], masked(messages, rules, format)
    tools = {call.tool for message in given for call in kind.read(message).calls}
    reply = engine.fold_history(
        given,
        format=format,
        conversation=conversation,
        model=model,
        timing=timing,
        keep_tools=sorted(filter(rules.keeps_whole, tools)),
    )
    placeholders, private_chars = {}, 0
    slots = zip(_slots(kind, messages), _slots(kind, given), _slots(kind, reply.messages), strict=True)
    for position, (original, sent, returned) in enumerate(slots):
        if sent.content != original.content:
            private_chars += len(text_in(kind, original.content))
        elif returned.content != sent.content:
            text = text_in(kind, returned.content)
            # The engine also mends halves of surrogate pairs, and that is no reason to rebuild a result.
            if text != jsontext.well_formed(text_in(kind, sent.content)):
                placeholders[position] = (original.call_id, text)
    return Folded(placeholders, private_chars // 4, reply)


def _slots(kind: Format, messages: Sequence[Message]) -> Iterator[Slot]:
    return (slot for message in messages for slot in kind.read(message).slots)
