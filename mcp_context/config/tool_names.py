"""Matching the names of tools, which each host spells with a prefix of its own."""

import fnmatch
import re
from functools import lru_cache

# As in `mcp__server__tool`, `mcp_server_tool` and `server.tool`. The `server_tool` of some hosts is not among them,
# since nothing tells it from a tool whose own name has two words.
_HOST_PREFIX = r"(?:.*__|mcp_[^_]+_|.*[./:])?"


@lru_cache(maxsize=4096)
def is_named(tool: str, patterns: tuple[str, ...]) -> bool:
    """The one matcher of tool names. It ignores case and a host's prefix, and `*` stands for any characters."""
    tool = tool.lower()
    names = (each.lower() for each in patterns)
    # The plain test first saves a hook's process from compiling anything for most names.
    return any(_name_regex(name).fullmatch(tool) for name in names if name.rpartition("*")[2] in tool)


@lru_cache(maxsize=256)
def _name_regex(pattern: str) -> re.Pattern[str]:
    return re.compile(_HOST_PREFIX + fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", pattern)))
