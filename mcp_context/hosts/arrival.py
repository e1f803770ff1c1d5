"""One result on its way from a tool to the model: archive it first, and only then offer something shorter."""

import os
import time
from typing import Any, NamedTuple

from mcp_context import jsontext
from mcp_context.api import limits
from mcp_context.config.policy import Policy, is_retrieval
from mcp_context.conversation.pointers import Pointer
from mcp_context.policy.calls import reads_file
from mcp_context.policy.truncate import truncate
from mcp_context.store.archive import archive_output
from mcp_context.store.store import Store


class Archive(NamedTuple):
    """Where the results of one repository go. It needs no engine, which a hook in its own process cannot afford."""

    store: Store
    namespace: str
    rules: Policy

    def receive(self, conversation: str, tool: str, arguments: Any, text: str, room: int | None = None) -> str | None:
        """What the model should get in place of `text`, if anything.

        `room` lowers the limit in bytes, as where the host has made a preview itself, which ours must not outgrow.
        """
        if not text or is_retrieval(tool) or self.rules.is_private(tool, arguments, text):
            return None
        ref = archive_output(
            self.store, self.namespace, conversation, text, tool=tool, call=_written(arguments), at=time.time()
        )
        if self.spares(tool, arguments):
            return None
        return truncate(text, min(self.rules.max_bytes, room or self.rules.max_bytes), ref, Pointer())

    def spares(self, tool: str, arguments: Any) -> bool:
        return self.rules.keeps_whole(tool) or reads_file(tool, arguments)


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


def _written(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return str(arguments)
    return "\n".join(f"{key}: {jsontext.readable(value)}" for key, value in arguments.items())
