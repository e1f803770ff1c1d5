"""Cutting one text to a size, by its kind. Every gap is marked with the call that reads it.

Hooks import this on every tool call, so the rest is loaded only for a text that needs a cut.
"""

from typing import Any

from mcp_context import jsontext
from mcp_context.conversation.pointers import Pointer


def truncate(
    text: str, max_bytes: int, ref: str, pointer: Pointer, *, value: Any = None, is_file: bool = False
) -> str | None:
    """`text` within `max_bytes` of UTF-8, markers included; None when it already fits.

    Args:
        value: The JSON value, where `text` is only its readable form.
        is_file: The model asked for it as a file, and may edit it, so HTML keeps its markup.

    Raises:
        InputError: `max_bytes` leaves no room for a marker.
    """
    text = jsontext.well_formed(text)
    if len(text) <= max_bytes and len(text.encode()) <= max_bytes:
        return None
    from mcp_context.policy.cuts.gaps import Gaps
    from mcp_context.policy.cuts.kinds import cut

    return cut(text, max_bytes, Gaps(ref, pointer), value, is_file)
