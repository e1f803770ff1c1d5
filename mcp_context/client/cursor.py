"""The caller's side of a cursor: send only the new messages, and rebuild the whole array from the edits."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mcp_context.client.request import Messages
from mcp_context.errors import StaleCursor
from mcp_context.jsontext import with_well_formed_strings
from mcp_context.replies import apply_edits


class Exchange(NamedTuple):
    """One call of an array tool. Neither array may be changed afterwards."""

    given: Messages
    reply: dict[str, Any]
    """The reply's fields, always with the whole array as `messages`."""

    def added(self, messages: Messages) -> Messages | None:
        """What `messages` adds to either array, or None when it extends neither."""
        arrays = self.given, self.reply["messages"]
        return next((messages[len(array) :] for array in arrays if messages[: len(array)] == array), None)


def exchange(tool: Callable[[dict[str, Any]], dict[str, Any]], messages: Messages, last: Exchange | None) -> Exchange:
    """Call `tool` with what `messages` adds to the `last` exchange, or failing that with all of them."""
    if last and (added := last.added(messages)) is not None:
        with suppress(StaleCursor):
            reply = tool({"messages": added, "cursor": last.reply["cursor"]})
            whole = [*last.reply["messages"], *map(with_well_formed_strings, added)]
            apply_edits(whole, reply["edits"])
            return Exchange(messages, reply | {"messages": whole})
    return Exchange(messages, tool({"messages": messages}))
