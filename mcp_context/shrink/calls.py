"""What a call is for, as far as its tool's name and its arguments tell."""

import re
from typing import Any

_READERS = re.compile(r"(?i)(?:^|[_.:/-])(?:read|view|open|cat)(?:_?(?:many_|text_|multiple_)?files?)?$")
_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "filename", "file", "target_file")
# One plain command that prints files, perhaps after `cd` and before a filter that picks lines.
_SHELL_READ = re.compile(
    r"\s*(?:cd\s+\S+\s*&&\s*)?(?:cat|nl|head|tail|sed\s+-n)\s[^|;&<>\n]*?([^\s|;&<>]+)\s*(?:\|\s*(?:sed|head|tail)\s[^|;&]*)?"
)


def file_read(tool: str, arguments: Any) -> str | None:
    """The file that the call asks to see, if that is what it does."""
    if not isinstance(arguments, dict):
        return None
    command = arguments.get("command") or arguments.get("cmd")
    if _READERS.search(tool) or command == "view":
        return next((arguments[key] for key in _PATH_KEYS if isinstance(arguments.get(key), str)), tool)
    if isinstance(command, list) and command:
        command = command[-1]
    found = _SHELL_READ.fullmatch(command) if isinstance(command, str) and len(command) < 500 else None
    return found[1].strip("'\"") if found else None


def reads_file(tool: str, arguments: Any) -> bool:
    return file_read(tool, arguments) is not None
