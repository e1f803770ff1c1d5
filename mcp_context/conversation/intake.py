"""Reading and checking the messages of a call, before anything has changed."""

from typing import NamedTuple

from mcp_context import formats, jsontext
from mcp_context.conversation.facts import Parsed
from mcp_context.errors import InputError
from mcp_context.formats.base import Format, Message
from mcp_context.formats.thinking import signed_blocks


class Incoming(NamedTuple):
    parsed: Parsed
    """Our own copy."""
    possible_formats: frozenset[str]
    """Of the array up to this message."""


def take_in(messages: list[Message], first_index: int, possible: frozenset[str], named: str | None) -> list[Incoming]:
    """Raises InputError, naming the message."""
    chain = []
    for index, message in enumerate(messages, first_index):
        chain.append(possible := formats.narrowed(possible, message, index))
        if named and named not in possible:
            found = " or ".join(sorted(possible))
            raise InputError(
                f"Message {index} is {found}, but `format` says {named}. Correct `format` or leave it out."
            )
    format = formats.FORMATS[named] if named else formats.first_of(possible)
    incoming = []
    for index, (message, so_far) in enumerate(zip(messages, chain, strict=True), first_index):
        try:
            incoming.append(Incoming(parse(jsontext.copied(message), format), so_far))
        except InputError as cause:
            raise InputError(f"Message {index} is malformed: {cause}.") from None
    return incoming


def parse(message: Message, format: Format) -> Parsed:
    return Parsed(message, format, format.read(message), bool(signed_blocks(message)))
