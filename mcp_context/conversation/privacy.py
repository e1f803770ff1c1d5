"""Blanking what the policy calls private, before anything is derived from it or stored.

The request still gets the real thing, from the host's own array.
"""

from mcp_context.config.policy import Policy
from mcp_context.conversation.branch import PairedCall
from mcp_context.conversation.facts import Parsed, ResultFacts
from mcp_context.formats.base import Content, Format, Reading, Slot, put

WITHHELD = "[private]"


def private_calls(policy: Policy, reading: Reading) -> tuple[int, ...]:
    return tuple(index for index, call in enumerate(reading.calls) if policy.is_private(call.tool, call.arguments))


def is_private_result(policy: Policy, slot: Slot, call: PairedCall | None, text: str) -> bool:
    return (call is not None and call.private) or policy.is_private(slot.tool, None, text)


def blanked_content(format: Format, content: Content) -> Content:
    return format.saying(content, WITHHELD, keep_media=False)


def blanked(given: Parsed, calls: tuple[int, ...], results: tuple[ResultFacts, ...]) -> Parsed:
    """The message as it may be stored."""
    message, format, reading, _ = given
    for result, slot in zip(results, reading.slots, strict=True):
        if result.private:
            message = put(message, slot.path, slot.content, result.content)
    if calls:
        message = format.without_arguments(message, calls)
    return given if message is given.message else given._replace(message=message, reading=format.read(message))
