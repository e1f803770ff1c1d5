"""What we tell the model: the server's instructions, the notice for a system message, and its two tools."""

from typing import NamedTuple

from mcp_context.api.options import GrepOptions, ReadOptions
from mcp_context.api.schemas import Schema, input_schema

HOST_ARGUMENTS = ("conversation", "cursor")
"""They say who asks, so a model must not choose them where its host can."""

INSTRUCTIONS = (
    "If a tool result shows a placeholder, a gap or a list of earlier rounds with `ref=`, the full text is stored: "
    "read_history opens it by that ref, and grep_history searches all that is stored. "
    "Use them when you need earlier output that is no longer in sight. "
    "Any other tool of this server is for the host program to call, not for the model."
)


def history_notice(keep_rounds: int = 7) -> str:
    """A paragraph for the host's system message. Empty when folding is off."""
    if keep_rounds == 0:
        return ""
    return (
        "To save room, older tool results in this conversation are replaced by placeholders, and long ones are cut. "
        "Older rounds of your own calls may be left out, and are then listed in the result before them. "
        "Nothing is lost: each of these gives a `ref`. Call read_history with that ref to see the original, "
        "or grep_history to search everything so far. Do that instead of guessing what a result said, and never copy "
        "a placeholder into a file or a command. When a result holds something that you will need later, "
        "note it down in your reply."
    )


class ModelTool(NamedTuple):
    name: str
    description: str
    schema: Schema


def model_tools(*, bound: bool = False) -> list[ModelTool]:
    """The two retrieval tools. `bound` leaves out the `HOST_ARGUMENTS`, for a host that fills them in itself."""
    tools = [
        ModelTool(
            "grep_history",
            "Search earlier messages, tool calls and results, including those folded or cut. "
            "Newest first, with the read_history call that opens each.",
            input_schema(GrepOptions, pattern={"type": "string", "description": "All lower case ignores case."}),
        ),
        ModelTool(
            "read_history",
            "Read the original of a folded or cut result, or a round's calls and results. A long one comes in pages; "
            "to count or filter JSON, pass `query`.",
            input_schema(ReadOptions, ref={"type": "string", "description": "From a placeholder, gap, list or hit."}),
        ),
    ]
    if bound:
        for tool in tools:
            for name in HOST_ARGUMENTS:
                del tool.schema["properties"][name]
    return tools
