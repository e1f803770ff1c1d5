"""A request that has only the newest items, since the provider holds the history.

It lacks the calls, which say who reads a result and whether it is private. So the engine is shown those as well.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp_context import formats
from mcp_context.client.operations import Operations
from mcp_context.client.plain import Messages, plain
from mcp_context.client.sdks.arguments import Arguments
from mcp_context.client.sdks.call import Call
from mcp_context.client.sdks.events import kind_of
from mcp_context.config import environment
from mcp_context.config.policy import Policy
from mcp_context.errors import InputError
from mcp_context.formats.parts import text_of


def note(chat: Operations, item: Any) -> None:
    """Remember an item of the model's reply, if it is a call that the host will answer."""
    with suppress(InputError):  # the host's function may return anything
        if str(kind_of(item)).endswith("_call"):
            item = plain(item)
            for call in formats.detect([item]).read(item).calls:
                chat.memory.note_call(call.id, item)


def call_for(
    chat: Operations, function: Callable[..., Any], items: list[Any], key: str, given: Arguments, named: str | None
) -> Call:
    items = list(map(plain, items))
    format, known = formats.detect(items, named), chat.memory.calls.copy()
    max_bytes = chat.max_bytes or Policy.of(environment.chosen()).max_bytes
    readings = list(map(format.read, items))
    own = {call.id for reading in readings for call in reading.calls}
    calls, shown = dict[str, Any](), list[int]()
    for index, reading in enumerate(readings):
        slots = [slot for slot in reading.slots if slot.call_id not in own]
        calls |= {slot.call_id: known[slot.call_id] for slot in slots if slot.call_id in known}
        # Without its call a result may be a credential file, so it is not stored for nothing.
        unknown = [text_of(format.parts(slot.content)) for slot in slots if slot.call_id not in known]
        if not unknown or any(len(text.encode()) > max_bytes for text in unknown):
            shown.append(index)

    def send(**arguments: Any) -> Any:
        fitted: Messages = arguments[key]
        changed = dict(zip(shown, fitted[len(calls) :], strict=True))
        array = [changed.get(index, item) for index, item in enumerate(items)]
        is_unchanged_prompt = isinstance(given[key], str) and array == items
        return function(**given if is_unchanged_prompt else given | {key: array})

    call = Call(send, [*calls.values(), *(items[index] for index in shown)], key, given, format.name)
    call.options |= {"keep_messages": True, "provider_compacts": True}
    return call
