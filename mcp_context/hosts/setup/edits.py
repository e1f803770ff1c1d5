"""The kinds of change that an install makes to a file's text. Each is idempotent, and knows how to undo itself.

Methods raise ValueError, with the cause, for a file that cannot be changed safely.
"""

import json
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_context.hosts.setup import jsonc

NAME = "mcp-context"
SIGNATURE = "`mcp-context install`"
"""In each file that is ours alone, and beside each line that we add to another's."""

_TAKEN = f"it has a server named {NAME} that {SIGNATURE} did not add. Rename or remove that one"


@dataclass
class Edit(ABC):
    path: Path

    @abstractmethod
    def apply(self, text: str) -> str:
        """A file that does not exist has the text ''."""

    @abstractmethod
    def undo(self, text: str, spared: Collection[str]) -> str:
        """`spared` is what `empty_places` gave before the install."""

    @abstractmethod
    def __str__(self) -> str:
        """What it adds. Unlike a diff, this shows none of the user's own settings, which may hold keys."""

    def empty_places(self, text: str) -> list[str]:
        """The user's own empty containers, which `undo` would otherwise clear away with ours."""
        return []


@dataclass
class WholeFile(Edit):
    content: str

    def apply(self, text: str) -> str:
        if text and SIGNATURE not in text:
            raise ValueError(f"{SIGNATURE} did not write it. Move it away")
        return self.content

    def undo(self, text: str, spared: Collection[str]) -> str:
        return "" if SIGNATURE in text else text

    def __str__(self) -> str:
        return "the plugin's code" if self.path.suffix == ".js" else json.dumps(json.loads(self.content))


@dataclass
class GitExclusion(Edit):
    pattern: str
    owner: str
    """Worktrees share one list of exclusions, so each install has its own lines."""

    def apply(self, text: str) -> str:
        return text if self.undo(text, ()) != text else f"{self._comment()}\n{self.pattern}\n{text}"

    def undo(self, text: str, spared: Collection[str]) -> str:
        return re.sub(rf"{re.escape(self._comment())}\r?\n{re.escape(self.pattern)}\r?\n", "", text)

    def __str__(self) -> str:
        return self.pattern

    def _comment(self) -> str:
        return f"# Added by {SIGNATURE} ({self.owner})"


@dataclass
class _JsonEdit(Edit):
    keys: tuple[str, ...]
    value: dict[str, Any]

    @abstractmethod
    def ours(self, data: dict[str, Any]) -> jsonc.Keys | None:
        """Where our value is."""

    @abstractmethod
    def _new(self) -> Any:
        """What belongs at `keys` if nothing is there."""

    def apply(self, text: str) -> str:
        if is_blank(text):
            text = "{\n}\n"
        data = self._parsed(text)
        if ours := self.ours(data):
            # Keys that the user added to our entry, such as an approval, stay.
            value = value_at(data, ours) | self.value
            return text if value_at(data, ours) == value else jsonc.replace(text, ours, value)
        depth = max(depth for depth in range(len(self.keys) + 1) if value_at(data, self.keys[:depth]) is not None)
        new = self._new()
        if depth == len(self.keys):
            if not isinstance(new, list):
                raise ValueError(_TAKEN)
            return jsonc.add(text, self.keys, None, new[0])
        for key in reversed(self.keys[depth + 1 :]):
            new = {key: new}
        return jsonc.add(text, self.keys[:depth], self.keys[depth], new)

    def undo(self, text: str, spared: Collection[str]) -> str:
        keys = None if is_blank(text) else self.ours(self._parsed(text))
        while keys:
            text, keys = jsonc.remove(text, keys), keys[:-1]
            if value_at(jsonc.parse(text), keys) or self._place(keys) in spared or jsonc.has_comments(text, keys):
                break
        return text

    def empty_places(self, text: str) -> list[str]:
        data = {} if is_blank(text) else self._parsed(text)
        paths = (self.keys[: depth + 1] for depth in range(len(self.keys)))
        return [self._place(keys) for keys in paths if value_at(data, keys) in ({}, [])]

    def __str__(self) -> str:
        return f"{'.'.join(self.keys)}: {json.dumps(self.value, ensure_ascii=False)}"

    def _place(self, keys: jsonc.Keys) -> str:
        return f"{self.path}#{'.'.join(map(str, keys))}"

    def _parsed(self, text: str) -> dict[str, Any]:
        try:
            data: dict[str, Any] = jsonc.parse(text)
        except ValueError as error:
            raise ValueError(f"it is not valid JSON ({error})") from None
        value: Any = data
        for depth in range(len(self.keys) + 1):
            kind = type(self._new()) if depth == len(self.keys) else dict
            if not isinstance(value, kind):
                where = f"`{'.'.join(self.keys[:depth])}`" if depth else "it"
                raise ValueError(f"{where} is not {'an object' if kind is dict else 'a list'}")
            if depth == len(self.keys) or self.keys[depth] not in value:
                break
            value = value[self.keys[depth]]
        return data


class JsonServer(_JsonEdit):
    def ours(self, data: dict[str, Any]) -> jsonc.Keys | None:
        return self.keys if _is_our_server(value_at(data, self.keys)) else None

    def _new(self) -> Any:
        return self.value


class JsonHook(_JsonEdit):
    """Goes after the user's own hooks, since Codex remembers approvals by position."""

    def ours(self, data: dict[str, Any]) -> jsonc.Keys | None:
        for group, _ in enumerate(value_at(data, self.keys) or ()):
            for index, hook in enumerate(value_at(data, [*self.keys, group, "hooks"]) or ()):
                if NAME in (value_at(hook, ["name"]), value_at(hook, ["server"])):
                    return [*self.keys, group, "hooks", index]
        return None

    def _new(self) -> Any:
        return [{"hooks": [self.value]}]


@dataclass
class TomlServer(Edit):
    """Edits the text itself: tomlkit's undo leaves blank lines, and takes the next table's comment along."""

    value: dict[str, Any]

    # A table runs to its last line that is neither blank nor a comment; a comment after that is the next table's.
    _TABLE = re.compile(
        rf"""(?:\r?\n){{0,2}}^\[mcp_servers\.(["']?){NAME}\1[.\]][^\r\n]*"""
        r"""(?:(?:\s*\#.*$)*\s*^[ \t]*[^\s\[\#][^\r\n]*)*""",
        re.MULTILINE,
    )

    def apply(self, text: str) -> str:
        found = value_at(parse_toml(text), ["mcp_servers", NAME])
        if found is not None and not _is_our_server(found):
            raise ValueError(_TAKEN)
        value = (found or {}) | self.value
        if value == found:
            return text
        text = self.undo(text, ())
        lines = [f"[mcp_servers.{NAME}]", *(f"{key} = {_toml(item)}" for key, item in value.items())]
        body = text.rstrip("\r\n")
        changed = (
            body + _newline(text).join(["", "", *lines] if body else lines) + (text[len(body) :] if body else "\n")
        )
        if value_at(parse_toml(changed), ["mcp_servers", NAME]) != value:
            raise ValueError("its `mcp_servers` cannot be added to")
        return changed

    def undo(self, text: str, spared: Collection[str]) -> str:
        expected = parse_toml(text)
        if not _is_our_server(value_at(expected, ["mcp_servers", NAME])):
            return text
        del expected["mcp_servers"][NAME]
        changed = self._TABLE.sub("", text)
        if {"mcp_servers": {}} | parse_toml(changed) != expected:
            raise ValueError(f"its `mcp_servers.{NAME}` was rewritten by hand. Remove that table yourself")
        return changed

    def __str__(self) -> str:
        return f"mcp_servers.{NAME} = {_toml(self.value)}"


@dataclass
class TomlDefault(Edit):
    """A top-level setting, unless the user has chosen a value, here or in the file that this one overrides."""

    key: str
    value: int
    overridden: Path

    def apply(self, text: str) -> str:
        bom = "\ufeff" * text.startswith("\ufeff")
        below = self.overridden.read_text("utf-8", "replace") if self.overridden.is_file() else ""
        if self.key in parse_toml(text) or self.key in parse_toml(self.undo(below, ())):
            return text
        return bom + self._line() + _newline(text) + text[len(bom) :]

    def undo(self, text: str, spared: Collection[str]) -> str:
        return re.sub(rf"{re.escape(self._line())}(\r?\n)?", "", text, count=1)

    def __str__(self) -> str:
        return f"{self.key} = {self.value}"

    def _line(self) -> str:
        return f"{self} # Added by {SIGNATURE}"


def is_blank(text: str) -> bool:
    return "".join(text.removeprefix("\ufeff").split()) in ("", "{}")


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not valid TOML, or would not be with one more table ({error})") from None


def value_at(data: Any, keys: jsonc.Keys) -> Any:
    for key in keys:
        in_list = isinstance(data, list) and isinstance(key, int)
        data = data[key] if in_list else data.get(key) if isinstance(data, dict) else None
    return data


def _is_our_server(server: Any) -> bool:
    return "--repository" in (value_at(server, ["args"]) or ())


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
