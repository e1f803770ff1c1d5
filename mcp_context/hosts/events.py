"""Reading a tool's result out of what a host tells its hooks."""

import os
from typing import Any

from mcp_context import limits

Event = dict[str, Any]
"""What a host tells a hook, or the hook's answer, in the host's own terms."""


def spilled(path: str) -> str | None:
    """The whole of an output that the host moved to a file, unless that is larger than a request may be."""
    with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        if os.fstat(file.fileno()).st_size > limits.REQUEST_BYTES:
            return None
        return file.read().decode(errors="replace")


def text_of_blocks(blocks: list[Any]) -> tuple[str, bool]:
    """The text in a list of MCP or Gemini blocks, and whether that is all they hold."""
    texts = [block if isinstance(block, str) else block.get("text") for block in blocks]
    return "\n".join(filter(None, texts)), None not in texts
