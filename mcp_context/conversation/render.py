"""One message as the provider should see it: the host's own, with our decisions applied."""

from mcp_context import jsontext
from mcp_context.conversation.branch import Entry, Result
from mcp_context.conversation.decisions import Card, Cut, Replacement
from mcp_context.formats import thinking
from mcp_context.formats.base import Content, Message, put
from mcp_context.formats.markers import markers_in, without_markers


def render(entry: Entry, replacements: list[Replacement | None], *, without_thinking: bool = False) -> Message | None:
    """None for a message that held nothing but thinking that is now removed."""
    message, format, reading, has_thinking = entry.given
    for result, slot, replacement in zip(entry.results, reading.slots, replacements, strict=True):
        if replacement == result.sent_back:
            continue
        content = _restored(result, slot.content) if _needs_original(result, replacement) else slot.content
        if replacement:
            content = format.saying(content, replacement.text, keep_media=isinstance(replacement, Cut))
        message = put(message, slot.path, slot.content, content)
    if has_thinking and without_thinking:
        message = thinking.without_thinking(message)
        if format.is_empty(message):
            return None
    return jsontext.with_well_formed_strings(message) if entry.facts.ill_formed else message


def blocks_of(entry: Entry) -> int:
    """The positions that it takes up when a provider looks back for a cached prefix."""
    reading = entry.given.reading
    return max(len(reading.said) + len(reading.reasoning) + len(reading.calls) + len(reading.slots), 1)


def _needs_original(result: Result, replacement: Replacement | None) -> bool:
    """What the host sent is the better start, since it has today's cache markers. But a card has lost the media."""
    if result.sent_back is None:
        return False
    return replacement is None or (isinstance(replacement, Cut) and isinstance(result.sent_back, Card))


def _restored(result: Result, sent_back: Content) -> Content:
    content = result.facts.content
    return content if any(markers_in(sent_back)) else without_markers(content)
