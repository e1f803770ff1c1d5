"""The names of the model's two tools, which each host prefixes in its own way."""

RETRIEVAL = ("grep_history", "read_history")


def is_retrieval(tool: str) -> bool:
    return tool.endswith(RETRIEVAL)
