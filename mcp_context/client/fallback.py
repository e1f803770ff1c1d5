"""What to send when the engine cannot be asked."""

from mcp_context.client.cursor import Exchange
from mcp_context.client.plain import Messages
from mcp_context.formats.markers import without_markers
from mcp_context.jsontext import common_prefix


def last_good_and_new(last: Exchange | None, messages: Messages) -> Messages:
    """The last request that the engine made, followed by what is new. Failing that, the host's own array."""
    if last is None:
        return messages
    fitted: Messages = last.reply["messages"]
    if extension := last.added(messages):
        return fitted + extension[0]
    # The host has moved its cache markers, or taken its latest messages back.
    given, now, bare = ([without_markers(m, plain_text=True) for m in each] for each in (last.given, messages, fitted))
    same = common_prefix(given, now)
    end = len(fitted) - (len(given) - same)
    if end < 0 or bare[end:] != given[same:]:
        return messages
    return [*map(without_markers, fitted[:end]), *messages[same:]]
