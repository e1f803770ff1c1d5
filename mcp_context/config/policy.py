"""What the user keeps whole, and what the user keeps out of the archive. Hooks import this, so it loads little."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Self

from mcp_context.errors import InputError

KEEP_TOOLS = "MCP_CONTEXT_KEEP_TOOLS"
PRIVATE_TOOLS = "MCP_CONTEXT_PRIVATE_TOOLS"
PRIVATE_PATHS = "MCP_CONTEXT_PRIVATE_PATHS"
MAX_BYTES = "MCP_CONTEXT_MAX_BYTES"

# Their results are instructions, the user's own answers or tool definitions, which the model goes on relying on.
ALWAYS_WHOLE = ("skill", "activate_skill", "question", "askuserquestion", "ask_user", "exitplanmode", "toolsearch")
ALWAYS_PRIVATE = (".env", ".env.*", "*.pem", "id_rsa", "id_ecdsa", "id_ed25519")

_BETWEEN_NAMES = r"""\s/'"`|;&<>(){}\[\],=:@"""
# Where grep, diff and head say which file the lines are from. Gemini CLI puts a label before a command's first line.
_SOURCES = r"(?m)^(?:output: )?(?:(?:file:|\+\+\+|---|==>) .*|[^\s:]+(?=:))"


class Policy:
    def __init__(
        self,
        keep_tools: Iterable[str] = (),
        private_tools: Iterable[str] = (),
        private_paths: Iterable[str] = (),
        max_bytes: int = 20_000,
    ) -> None:
        self.keep_tools = [*ALWAYS_WHOLE, *keep_tools]
        self.private_tools = list(private_tools)
        self.private_paths = [*ALWAYS_PRIVATE, *private_paths]
        self.max_bytes = max_bytes
        self._paths = [_PathPattern(path) for path in self.private_paths]

    @classmethod
    def load(cls, variables: Mapping[str, str]) -> Self:
        """From `MCP_CONTEXT_*` variables, whose lists have commas between their items."""
        size = variables.get(MAX_BYTES) or "20000"
        if not size.isdecimal() or int(size) < 256:
            raise InputError(f"--max-bytes or {MAX_BYTES} must be a whole number from 256.")
        keep, tools, paths = (items(variables.get(name, "")) for name in (KEEP_TOOLS, PRIVATE_TOOLS, PRIVATE_PATHS))
        return cls(keep, tools, paths, int(size))

    def keeps_whole(self, tool: str) -> bool:
        return _named(tool, self.keep_tools)

    def is_private(self, tool: str, arguments: Any, text: str = "") -> bool:
        """The tool is private, an argument names a private path, or the result quotes lines from one."""
        if _named(tool, self.private_tools):
            return True
        written, text = _plain("\n".join(_strings(arguments))), _plain(text)
        if any(path.literal in text for path in self._paths):
            written = "\n".join([written, *re.findall(_SOURCES, text)])
        return any(path.is_in(written) for path in self._paths)


def items(listed: str) -> list[str]:
    return [item.strip() for item in listed.split(",") if item.strip()]


class _PathPattern:
    """Whole names anywhere in a path, since a command may spell one file from any folder."""

    def __init__(self, pattern: str) -> None:
        home = _plain(os.path.expanduser("~")).rstrip("/")  # noqa: PTH111 (pathlib is slow to import)
        pattern = _plain(pattern).removeprefix(f"{home}/")
        names = [name for name in pattern.split("/") if name not in ("", "~", ".", "..")]
        while len(names) > 1 and names[0] == "**":
            del names[0]
        while len(names) > 1 and names[-1] in ("*", "**"):
            del names[-1]
        self._glob = "/".join(names)
        self.literal = max(self._glob.replace("?", "*").replace("/", "*").split("*"), key=len)

    def is_in(self, text: str) -> bool:
        if self.literal not in text:
            return False
        char = f"[^{_BETWEEN_NAMES}]"
        wildcards = {"**/": rf"(?:{char}+/)*", "**": r"\S*", "*": f"{char}*", "?": char}
        body = "".join(wildcards.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/?|\*|\?)", self._glob))
        return re.search(rf"(?<!{char}){body}(?![\w-]|\.\w)", text) is not None


def _named(tool: str, patterns: list[str]) -> bool:
    tool = tool.lower()
    return any(fnmatchcase(tool, each.lower()) if "*" in each else tool == each.lower() for each in patterns)


def _plain(text: str) -> str:
    return text.lower().replace("\\ ", " ").replace("\\", "/")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
