"""The one policy on tools and paths: what stays whole, what stays out of the archive, and what reads the archive.

Hooks import this, so it loads little.
"""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, Self

from mcp_context.config.environment import LISTS, Items, items
from mcp_context.errors import InputError

RETRIEVAL = ("grep_history", "read_history")
_RETRIEVAL_PATTERNS = tuple(prefix + name for name in RETRIEVAL for prefix in ("", "*_", "*-"))

# Their results are instructions, the user's own answers or tool definitions, which the model goes on relying on.
ALWAYS_WHOLE = ("skill", "activate_skill", "question", "askuserquestion", "ask_user", "exitplanmode", "toolsearch")
ALWAYS_PRIVATE = (".env", ".env.*", "*.pem", "id_rsa", "id_ecdsa", "id_ed25519")

Aliases = Callable[[str, Any], Iterable[str]]
"""For a call's tool and arguments, the other names by which the user may know the tools behind it."""

# As in `mcp__server__tool`, `mcp_server_tool` and `server.tool`. The `server_tool` of some hosts is not among them,
# since nothing tells it from a tool whose own name has two words.
_HOST_PREFIX = r"(?:.*__|mcp_[^_]+_|.*[./:])?"
_BETWEEN_NAMES = r"""\s/'"`|;&<>(){}\[\],=:@"""
# Where grep, diff and head say which file the lines are from. Gemini CLI puts a label before a command's first line.
_SOURCES = r"(?m)^(?:output: )?(?:(?:file:|\+\+\+|---|==>) .*|[^\s:]+(?=:))"


class Policy:
    """Never changes once made. Names of tools are matched by `is_named`."""

    def __init__(
        self,
        keep_tools: Items = (),
        private_tools: Items = (),
        private_paths: Items = (),
        max_bytes: int | str = 20_000,
        aliases: Aliases | None = None,
    ) -> None:
        if not str(max_bytes).isdecimal() or int(max_bytes) < 256:
            raise InputError("`max_bytes` (--max-bytes or MCP_CONTEXT_MAX_BYTES) must be a whole number from 256.")
        self.keep_tools = (*ALWAYS_WHOLE, *items(keep_tools))
        self.private_tools = tuple(items(private_tools))
        self.private_paths = (*ALWAYS_PRIVATE, *items(private_paths))
        self.max_bytes = int(max_bytes)
        self._aliases = aliases
        self._paths = [_PathPattern(path) for path in self.private_paths]

    @classmethod
    def of(cls, settings: Mapping[str, Any], aliases: Aliases | None = None) -> Self:
        """From settings by name, of which it takes its own."""
        return cls(**{name: settings[name] for name in (*LISTS, "max_bytes") if name in settings}, aliases=aliases)

    def keeping(self, more_tools: Iterable[str] | None) -> Self:
        """This policy, with the results of these tools kept whole too."""
        if not more_tools:
            return self
        wider = object.__new__(type(self))
        vars(wider).update(vars(self), keep_tools=(*self.keep_tools, *more_tools))
        return wider

    def keeps_whole(self, tool: str) -> bool:
        return is_named(tool, self.keep_tools)

    def instruction_key(self, tool: str, arguments: Any, text: str) -> str | None:
        """For a call whose result the model goes on obeying: a key that it shares with the copies that replace it."""
        return f"{tool} {arguments}" if is_named(tool, ALWAYS_WHOLE) else None

    def is_private(self, tool: str, arguments: Any, text: str = "") -> bool:
        """The tool is private, an argument names a private path, or the result quotes lines from one."""
        if self.private_tools:
            names = [tool, *self._aliases(tool, arguments)] if self._aliases else [tool]
            if any(is_named(name, self.private_tools) for name in names):
                return True
        written, text = _plain("\n".join(_strings(arguments))), _plain(text)
        if text and any(path.literal in text for path in self._paths):
            written = "\n".join([written, *re.findall(_SOURCES, text)])
        return bool(written) and any(path.literal in written and path.regex.search(written) for path in self._paths)


def is_retrieval(tool: str) -> bool:
    """Whether this is one of the model's two tools. Their names are distinct enough for any prefix to count."""
    return is_named(tool, _RETRIEVAL_PATTERNS)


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

    @cached_property
    def regex(self) -> re.Pattern[str]:
        char = f"[^{_BETWEEN_NAMES}]"
        wildcards = {"**/": rf"(?:{char}+/)*", "**": r"\S*", "*": f"{char}*", "?": char}
        body = "".join(wildcards.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/?|\*|\?)", self._glob))
        return re.compile(rf"(?<!{char}){body}(?![\w-]|\.\w)")


def _plain(text: str) -> str:
    return text.lower().replace("\\ ", " ").replace("\\", "/")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
