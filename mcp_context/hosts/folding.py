"""Folding a host's history, and saying what changed in terms that a plugin can apply to the host's own objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_context import jsontext
from mcp_context.api.options import Cache, FormatName
from mcp_context.engine import Engine
from mcp_context.formats import FORMATS
from mcp_context.formats.base import Format, Message, Slot
from mcp_context.formats.parts import text_of
from mcp_context.replies import Reply

# The host knows its own window and compacts by itself. With one that is never reached, the engine prunes nothing,
# asks for no summary and never says to stop.
_BOUNDLESS_WINDOW = 2**60
# A host adds remarks of its own to what a hook has cut, and they must not bring on a second cut.
REMARKS_BYTES = 2000


class Replacement(NamedTuple):
    call_id: str
    text: str
    keeps_media: bool
    """It is a cut, which leaves a result's images in place. A fold takes them out."""


class Folded(NamedTuple):
    replacements: dict[int, Replacement]
    """For the n-th result of the array, if it is folded or cut."""
    reply: Reply


def fold(
    engine: Engine,
    messages: Sequence[Message],
    *,
    format: FormatName,
    conversation: str,
    model: str | None,
    cache: Cache | None = None,
) -> Folded:
    """By the rule of `fit_context`, which also cuts a long result that reached no hook."""
    kind = FORMATS[format]
    reply = engine.fit_context(
        messages,
        format=format,
        conversation=conversation,
        model=model,
        cache=cache,
        context_window=_BOUNDLESS_WINDOW,
        max_bytes=engine.policy.max_bytes + REMARKS_BYTES,
    )
    replacements = {}
    slots = zip(_slots(kind, messages), _slots(kind, reply.messages), strict=True)
    for position, (given, returned) in enumerate(slots):
        if returned.content != given.content:
            parts = kind.parts(returned.content)
            texts = [part for part in parts if part.kind != "media"]
            # The engine also mends halves of surrogate pairs, and that is no reason to rebuild a result.
            if text_of(parts) != jsontext.well_formed(text_of(kind.parts(given.content))):
                replacements[position] = Replacement(given.call_id, text_of(texts), len(texts) < len(parts))
    return Folded(replacements, reply)


def _slots(kind: Format, messages: Sequence[Message]) -> Iterator[Slot]:
    return (slot for message in messages for slot in kind.read(message).slots)
