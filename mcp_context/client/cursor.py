"""The caller's side of a cursor: send only the new messages, and rebuild the whole array from the edits."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mcp_context.client.plain import Messages
from mcp_context.errors import StaleCursor
from mcp_context.jsontext import with_well_formed_strings
from mcp_context.replies import apply_edits


class Exchange(NamedTuple):
    """One call of an array tool. Neither array may be changed afterwards."""

    given: Messages
    reply: dict[str, Any]
    """The reply's fields, always with the whole array as `messages`."""

    def added(self, messages: Messages) -> tuple[Messages, int] | None:
        """What `messages` adds to either array, and that array's tokens. None when it extends neither."""
        for array, tokens in ((self.given, "tokens_before"), (self.reply["messages"], "tokens_after")):
            if messages[: len(array)] == array:
                return messages[len(array) :], self.reply[tokens]
        return None


def exchange(tool: Callable[[dict[str, Any]], dict[str, Any]], messages: Messages, last: Exchange | None) -> Exchange:
    """Call `tool` with what `messages` adds to the `last` exchange, or failing that with all of them."""
    if last and (extension := last.added(messages)):
        added, known_tokens = extension
        with suppress(StaleCursor):
            reply = tool({"messages": added, "cursor": last.reply["cursor"]})
            whole = [*last.reply["messages"], *map(with_well_formed_strings, added)]
            apply_edits(whole, reply["edits"])
            # The server has counted the last reply's array, where the host may have passed its originals.
            tokens = reply["tokens_before"] - last.reply["tokens_after"] + known_tokens
            return Exchange(messages, reply | {"messages": whole, "edits": None, "tokens_before": tokens})
    return Exchange(messages, tool({"messages": messages}) | {"edits": None})
