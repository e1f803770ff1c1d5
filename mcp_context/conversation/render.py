"""One message as the provider should see it: the host's own, with our decisions applied."""

from mcp_context import jsontext
from mcp_context.conversation.facts import Entry, Result
from mcp_context.formats.base import Content, Message, put
from mcp_context.formats.markers import markers_in, without_markers
from mcp_context.formats.thinking import without_thinking


def render(entry: Entry) -> Message | None:
    """None for a message that held nothing but thinking that is now removed."""
    message, format, reading, held, thinks = entry.given
    for result, slot, kept in zip(entry.results, reading.slots, held, strict=True):
        if result.shown == kept:
            continue
        # What the host sent has today's cache markers, but a placeholder has lost the media.
        needs_original = kept is not None and not (result.shown and (result.shown.age or not kept.age))
        whole = _restored(result, slot.content) if needs_original else slot.content
        if result.shown:
            whole = format.stand_in(whole, result.shown.text, keep_media=not result.shown.age)
        message = put(message, slot.path, slot.content, whole)
    if thinks and entry.unthought:
        message = without_thinking(message)
        if not message.get("content") and not reading.calls:
            return None
    return jsontext.with_well_formed_strings(message) if entry.ill_formed else message


def tokens_of(entry: Entry) -> int:
    has_thinking = entry.given.thinks and not entry.unthought
    own = entry.tokens - (0 if has_thinking else entry.thinking_tokens)
    return own + sum(result.shown_tokens for result in entry.results)


def blocks_of(entry: Entry) -> int:
    """The positions that it takes up when a provider looks back for a cached prefix."""
    reading = entry.given.reading
    return max(len(reading.said) + len(reading.reasoning) + len(reading.calls) + len(reading.slots), 1)


def _restored(result: Result, kept: Content) -> Content:
    return result.content if any(markers_in(kept)) else without_markers(result.content)
