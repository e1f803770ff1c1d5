"""Keeping private results out of an array, since the engine stores every message that it is given."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mcp_context.config.policy import Policy
from mcp_context.formats import base, detect
from mcp_context.formats.base import Call, Format, Message
from mcp_context.formats.parts import text_of

WITHHELD = "[private]"
_ARGUMENTS = ("input", "args", "arguments", "action")


def masked(
    messages: Sequence[Message],
    rules: Policy,
    format: str | None = None,
    aliases: Callable[[Message, Call], Iterable[str]] | None = None,
) -> list[Message]:
    """A copy of the same shape, without private results and the arguments of private calls.

    `aliases` gives the other names by which the user may know the tools behind a call.
    """
    kind = detect(messages, format)
    private: dict[str, bool] = {}  # ids repeat, so the latest call with an id counts
    copy = []
    for message in messages:
        reading = kind.read(message)
        for call in reading.calls:
            by_alias = aliases is not None and any(rules.is_private(alias, None) for alias in aliases(message, call))
            private[call.id] = by_alias or rules.is_private(call.tool, call.arguments)
        if ids := {call.id for call in reading.calls if private[call.id]}:
            message = _without_arguments(message, ids)
        for slot in reading.slots:
            if private.get(slot.call_id) or rules.is_private(slot.tool, None, text_in(kind, slot.content)):
                message = base.put(message, slot.path, slot.content, kind.saying(slot.content, WITHHELD, False))
        copy.append(message)
    return copy


def text_in(kind: Format, content: base.Content) -> str:
    return text_of(kind.parts(content))


def _without_arguments(value: Any, ids: set[str], inside: bool = False) -> Any:
    """Each format has a call's arguments in, or just below, the object that has its id."""
    if isinstance(value, list):
        return [_without_arguments(item, ids) for item in value]
    if not isinstance(value, dict):
        return value
    if inside or any(base.label(value.get(key)) in ids for key in ("id", "call_id", "toolCallId")):
        inside = True
        value = value | {key: "{}" if isinstance(value[key], str) else {} for key in _ARGUMENTS if key in value}
    return {key: _without_arguments(item, ids, inside) for key, item in value.items()}
