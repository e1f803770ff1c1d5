"""The same content in fewer tokens: JSON without its padding, and a terminal's output as the terminal would show it."""

import json
import re
from typing import Any

from mcp_context import jsontext
from mcp_context.config.calls import command_of, files_named, is_shell, purpose_of
from mcp_context.conversation.pointers import Pointer

_FEWEST_ROWS = 5
_MOST_COLUMNS = 20
"""In a wider table, a model would lose count of which value is which."""
_FRAME_CHARS = 300

_SHOWS_FILES = re.compile(r"(?i)file|notebook|blob|source|edit|patch|diff")
_PRINTS_FILES = re.compile(r"\b(?:cat|bat|sed|nl|diff|git show)\b|\.(?:json|ipynb)\w*\b")
_JSON_START = re.compile(r"(?m)^(?:Output: )?(?=[\[{])")
_COLOUR = re.compile(r"\x1b\[(?:[\d;]*m|[012]?K|\?25[hl])")
# What a carriage return has overwritten. Only progress, since in other text it may be all that ends a line.
_OVERWRITTEN = re.compile(r"(?<![^\r\n])(?=[^\r\n]*?(?:\d ?%|\d/\d))[^\r\n]*+\r(?=[^\r\n])")
_NOT_ASCII = re.compile(r"[^ -~]")
_TABLES = "lists of objects as $keys and $rows"


class _Number(str):
    """As it was spelled, since `1.10` or an id of 20 digits would not survive as a float."""


class _Object(tuple[tuple[str, Any], ...]):
    """Its pairs, since a key may occur twice."""


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_Object)


def may_be_edited(tool: str, arguments: Any) -> bool:
    """Whether the result may show a file, which an edit would have to quote to the letter."""
    if purpose_of(tool, arguments)[0] in ("code", "prose") or _SHOWS_FILES.search(tool.rpartition("__")[2]):
        return True
    return any(map(_PRINTS_FILES.search, [command_of(arguments), *files_named(arguments)]))


def tightened(tool: str, text: str, ref: str, pointer: Pointer) -> str | None:
    """With a last line that says what was done. None where there is nothing to gain."""
    shorter, how = _tight_json(text) or (is_shell(tool) and _as_shown(text)) or (text, "")
    return f"{shorter.rstrip()}\n[Complete, but {how}. Verbatim: {pointer.to(ref)}]" if how else None


def _as_shown(text: str) -> tuple[str, str] | None:
    if "\x1b" not in text and "\r" not in text:
        return None
    shown = _OVERWRITTEN.sub("", _COLOUR.sub("", text))
    return (shown, "without colour codes and overwritten progress") if shown != text else None


def _tight_json(text: str) -> tuple[str, str] | None:
    if not (found := _JSON_START.search(text, 0, _FRAME_CHARS)):
        return None
    try:
        value, end = _DECODER.raw_decode(text, found.end())
        if len(text) - end > _FRAME_CHARS:
            return None
        if (inner := _text_in_block(value)) is not None:
            shorter, how = _tight_json(inner) or (jsontext.well_formed(inner), "out of its JSON envelope")
        else:
            shorter = _NOT_ASCII.sub(_escaped_unless_plain, _spelled(value))
            how = f"minified, with {_TABLES}" if '{"$keys":' in shorter else "minified"
    except (ValueError, RecursionError):
        return None
    return None if '"$keys"' in text else (text[: found.end()] + shorter + text[end:], how)


def _text_in_block(value: Any) -> str | None:
    """The text of an MCP content block that a host has passed on as JSON, if the block says nothing else."""
    said = [pair for pair in value if pair[1] is not None] if isinstance(value, _Object) else []
    text = dict(said).get("text")
    return text if len(said) == 2 and ("type", "text") in said and type(text) is str else None


def _spelled(value: Any) -> str:
    if isinstance(value, _Number):
        return value
    if isinstance(value, _Object):
        return "{" + ",".join(f"{jsontext.compact(key)}:{_spelled(item)}" for key, item in value) + "}"
    if not isinstance(value, list):
        return jsontext.compact(value)
    if len(value) >= _FEWEST_ROWS and (columns := _columns(value)) and len(columns) <= _MOST_COLUMNS:
        rows = ",".join(f"[{','.join(map(_spelled, row))}]" for row in zip(*columns.values(), strict=True))
        return f'{{"$keys":{jsontext.compact(list(columns))},"$rows":[{rows}]}}'
    return f"[{','.join(map(_spelled, value))}]"


def _columns(rows: list[Any]) -> dict[str, list[Any]]:
    """Empty unless all are objects with the same keys. Objects within give columns such as `address.city`."""
    if not all(isinstance(row, _Object) for row in rows):
        return {}
    keys = [key for key, _ in rows[0]]
    if len(set(keys)) < len(keys) or "." in "".join(keys) or any([key for key, _ in row] != keys for row in rows):
        return {}
    columns: dict[str, list[Any]] = {}
    for index, key in enumerate(keys):
        values = [row[index][1] for row in rows]
        columns |= {f"{key}.{name}": inner for name, inner in _columns(values).items()} or {key: values}
    return columns


def _escaped_unless_plain(found: re.Match[str]) -> str:
    """What cannot be seen stays an escape."""
    return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]
