"""What a card says of JSON: how many rows, their keys, how to get the next page, and whole ids."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mcp_context import jsontext
from mcp_context.config.secrets import mask_secrets
from mcp_context.policy.cards.wording import counted, listed

_DEPTH = 3
_SAMPLE = 100
_LONGEST_VALUE = 80
_STATE = re.compile(
    r"(?i)^next|cursor|page_?token|has_?(?:more|next)"
    r"|^(?:total_?(?:count|results|rows|items|pages|size)?|page|offset|count|status|state|ok|success)$"
)
_ROWS = ("results", "items", "data", "rows", "records")
_ID = re.compile(r"(?i:(?:^|_)(?:id|uuid|key|number|sha|slug|code))$|[a-z]I[dD]$")
_WORD = re.compile(r"[\w.:@/+=#-]+")


def size_of(value: Any) -> str:
    place, rows = _rows_in(value)
    return "" if rows is None else counted(len(rows), "row") + (f" in {place}" if place else "")


def described(value: Any, budget: int) -> list[str]:
    place, rows = _rows_in(value)
    records = [row for row in (rows or [value])[:_SAMPLE] if isinstance(row, dict)]
    keys = list(dict.fromkeys(key for record in records for key in islice(record, _SAMPLE) if _is_word(key)))
    around = _fields(value, place) if isinstance(value, dict) else ()
    state = (pair for key, item in around if _STATE.search(key) and (pair := _pair(key, item)))
    pieces = [size_of(value), listed(state, max(budget // 2, 40)), _titled("keys", listed(keys, max(budget // 2, 12)))]
    if id_key := next(filter(_ID.search, keys), "name" if "name" in keys else None):
        ids = (pair.partition("=")[2] for record in records if (pair := _pair(id_key, record.get(id_key))))
        pieces.append(_titled(id_key, listed(dict.fromkeys(ids), max(budget // 2, 25))))
    return pieces


def _rows_in(value: Any) -> tuple[str, list[Any] | None]:
    """The array that is the bulk of the value, and the path to it."""
    if isinstance(value, list):
        return "", value
    arrays = [(path, item) for path, item in _walk(value, "", _DEPTH) if isinstance(item, list)]
    place, rows = max(arrays, key=lambda array: len(array[1]), default=("", None))
    is_record = len(value) > 6 and place not in _ROWS  # which may have some short lists
    if rows is None:
        return "", None
    is_field = "." in place and not all(isinstance(row, dict | list) for row in rows)  # such as `metadata.tags`
    if (is_record or is_field) and len(rows) < len(value):
        return "", None
    return place, rows


def _fields(value: dict[str, Any], rows_at: str) -> Iterator[tuple[str, Any]]:
    return ((path.rpartition(".")[2], item) for path, item in _walk(value, "", _DEPTH if rows_at else 1))


def _walk(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, item in islice(value.items(), _SAMPLE) if depth and isinstance(value, dict) else ():
        if _is_word(key):
            yield path + key, item
            yield from _walk(item, f"{path}{key}.", depth - 1)


def _pair(key: str, value: Any) -> str:
    """Whole or not at all, since a part of an id or a cursor would be taken for the whole."""
    if isinstance(value, dict | list | float) or value is None:
        return ""
    pair = f"{key}={value if isinstance(value, str) else jsontext.compact(value)}"
    if len(pair) > len(key) + _LONGEST_VALUE or not _WORD.fullmatch(pair) or "ref=" in pair:
        return f"{key}=…" if value and _STATE.search(key) else ""
    return pair if mask_secrets(pair) == pair else ""


def _is_word(key: str) -> bool:
    return len(key) <= 40 and key.isprintable() and "ref=" not in key and (len(key) < 20 or mask_secrets(key) == key)


def _titled(title: str, items: str) -> str:
    return items and f"{title}: {items}"
