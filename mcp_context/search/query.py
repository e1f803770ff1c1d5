"""A JMESPath query over a result that is JSON, within limits of time and memory."""

import json
import re
import time
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from mcp_context import jsontext, limits
from mcp_context.config.secrets import mask_secrets
from mcp_context.errors import InputError
from mcp_context.formats.parts import Part

_MOST_SECONDS = 5
_BUILT_CHARS, _BUILT_TIMES = 2_000_000, 10
"""A query may build values of this size in all, and so many times the size of the JSON."""
_BUILDERS = frozenset({"multi_select_list", "multi_select_dict", "function_expression", "literal"})
_MOST_WRAPPERS, _MOST_STARTS, _MOST_KEYS, _SHAPE_CHARS = 4, 5, 20, 700
_START = re.compile(r"(?m)^(?:Output: )?(?=[\[{])")
_GAP = re.compile(r"[ \t\r]*(?:\n\s*|\Z)")
_OPENING = re.compile(r'\{\s*"|\[\s*[\[{"]')
_LATER_VALUE = re.compile(rf"(?m)^(?:{_OPENING.pattern})")
_RESULT_KEYS = frozenset({"content", "structuredContent", "isError", "_meta"})
_SYNTAX = (
    "The syntax is JMESPath, not jq: length(items), items[0], items[:5].name, items[?state=='open'].id, "
    'items[?total > `100`].{id: id, total: total}, sum(items[].total), keys(@), "odd-key", '
    "from_json(body).id."
)
_TOO_MUCH = "`query` needs too much time or memory. Ask for less, such as one field of a slice: items[:100].id."
_decode_from = json.JSONDecoder(strict=False).raw_decode


class Answer(NamedTuple):
    text: str
    summary: str


def answer(parts: list[Part], query: str, *, masked: bool) -> Answer:
    if not query.strip() or len(query) > limits.PATTERN_CHARS:
        raise InputError(f"`query` must have 1 to {limits.PATTERN_CHARS} characters. {_SYNTAX}")
    try:
        document = _masked(_document(parts)) if masked else _document(parts)
        room = _BUILT_CHARS + _BUILT_TIMES * sum(len(part.text) for part in parts)
        value = _evaluated(document, query, room)
        if value is None or value == []:
            return Answer(
                f"{jsontext.compact(value)}\nThe JSON is {_shape(document)[:_SHAPE_CHARS]}", "nothing selected"
            )
        if isinstance(value, list):
            text, summary = "\n".join(map(jsontext.compact, value)), f"{len(value)} selected, one on each line"
        else:
            text, summary = value if isinstance(value, str) else jsontext.compact(value), "selected"
    except RecursionError:
        raise InputError(
            "The JSON or the `query` is nested too deeply. Leave `query` out to read it as text."
        ) from None
    return Answer(jsontext.well_formed(text), summary)


def _evaluated(document: Any, query: str, room: int) -> Any:
    try:
        return _Bounded(room).visit(jmespath.compile(query).parsed, document)
    except (JMESPathError, TypeError, ValueError, OverflowError) as error:
        cause = re.sub(r"(?s)(for value: .{60}).*(, expected)", r"\1…\2", str(error))[:300]
        advice = f"The JSON is {_shape(document)[:_SHAPE_CHARS]}\n{_SYNTAX}"
        raise InputError(jsontext.well_formed(f"`query` failed: {cause}\n{advice}")) from None


class _Functions(Functions):
    def __init__(self, room: int) -> None:
        self._room = room

    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, array: list[str]) -> str:
        """The only function whose result can be vastly larger than its arguments."""
        if len(separator) * len(array) > self._room:
            raise InputError(_TOO_MUCH)
        return separator.join(array)

    @signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        return json.loads(text)


class _Bounded(TreeInterpreter):
    def __init__(self, room: int) -> None:
        super().__init__(Options(custom_functions=_Functions(room)))
        self._room = room
        self._deadline = time.thread_time() + _MOST_SECONDS
        self._visits = 0

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        self._visits += 1
        if self._visits % 256 == 0 and time.thread_time() > self._deadline:
            raise InputError(_TOO_MUCH)
        value = super().visit(node, *args, **kwargs)
        if node["type"] in _BUILDERS:
            # Measured in full, since `[@, @]` doubles what must be written however little it allocates.
            self._room -= len(jsontext.compact(value)) if isinstance(value, list | dict | str) else 1
            if self._room < 0:
                raise InputError(_TOO_MUCH)
        return value


def _document(parts: list[Part]) -> Any:
    """Several values, as in JSON Lines, make an array."""
    values = [value for part in parts for value in ([part.value] if part.kind == "json" else _values_in(part.text))]
    if not values:
        raise InputError("This original is not JSON, or not whole. Leave `query` out, or search it with grep_history.")
    document = values[0] if len(values) == 1 else values
    for _ in range(_MOST_WRAPPERS):
        if not (inner := [value for text in _wrapped_texts(document) for value in _values_in(text)]):
            break
        document = inner[0] if len(inner) == 1 else inner
    return document


def _values_in(text: str) -> list[Any]:
    """Those that follow each other from the start of a line, after any lines of a host's own."""
    text = text.removeprefix("\ufeff").strip()
    for _, start in zip(range(_MOST_STARTS), _START.finditer(text), strict=False):
        values, position = [], start.end()
        while text.startswith(("[", "{"), position):
            try:
                value, end = _decode_from(text, position)
            except ValueError:
                break
            if not (gap := _GAP.match(text, end)):
                break
            values.append(value)
            position = gap.end()
        # A count over the first rows of a cut result would pass for that of all.
        rest = text[position:]
        if values and not _LATER_VALUE.search(rest):
            return values
        if values or _OPENING.match(rest):
            return []
    return []


def _wrapped_texts(value: Any) -> list[str]:
    """The text of MCP's text blocks, or of an object with one key."""
    if isinstance(value, dict) and isinstance(value.get("content"), list) and value.keys() <= _RESULT_KEYS:
        value = value["content"]
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    blocks = value if isinstance(value, list) else [value]
    if all(isinstance(block, dict) and block.get("type") == "text" for block in blocks):
        return [str(block.get("text")) for block in blocks]
    return [value] if isinstance(value, str) else []


def _masked(document: Any) -> Any:
    """Before the query runs, or a filter could test a guess at a secret."""
    if isinstance(document, list):
        return [_masked(item) for item in document]
    if isinstance(document, dict):
        return {mask_secrets(key): _masked_under(key, value) for key, value in document.items()}
    return mask_secrets(document) if isinstance(document, str) else document


def _masked_under(key: str, value: Any) -> Any:
    """A key such as `password` makes a secret of its value."""
    if isinstance(value, list | dict | bool | None):
        return _masked(value)
    opening = f'"{key}": ' + '"' * isinstance(value, str)
    hidden = mask_secrets(f"{opening}{value}")[len(opening) :]
    return _masked(value if hidden == str(value) else hidden)


def _shape(value: Any, depth: int = 3) -> str:
    if isinstance(value, list):
        return f"[{len(value)} × {_shape(value[0], depth)}]" if value else "[]"
    if isinstance(value, str) and _OPENING.match(value):
        return "string for from_json()"
    if not isinstance(value, dict):
        return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")
    fields = [f"{key[:40]}: {_shape(value[key], depth - 1)}" for key in list(value)[: _MOST_KEYS if depth else 0]]
    return jsontext.well_formed("{" + ", ".join(fields + ["…"] * (len(fields) < len(value))) + "}")
