"""Making a result's own words fit for one line of ours."""

import re
from collections.abc import Iterable
from functools import lru_cache

from mcp_context import jsontext
from mcp_context.config.secrets import mask_secrets
from mcp_context.conversation import tokens

_READ_CHARS = 1000
_FOLDERS = re.compile(r"(?<![\w:/.~-])(?:[A-Z]:|~|\.{1,2})?[/\\]?(?:[\w.@-]+[/\\]){2,}(?=[\w.@-])")
_UNFIT = re.compile(r"(?:[=_-]{4,}|[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069])+")
_MASKED = re.compile(r"\*{4,}")
_ENCODED = re.compile(r"(?=[a-z0-9+/]*+[A-Z])[A-Za-z0-9+/]{60,}=*|\b0x[0-9a-f]{8,}")


def quoted(text: str, most_tokens: int) -> str:
    """On one line, without secrets or long folders, and ending in `…` where there was more."""
    text = _MASKED.sub("***", mask_secrets(jsontext.well_formed(text[:_READ_CHARS])))
    # A `ref=` that is not ours would be taken for one.
    text = _UNFIT.sub(" ", _ENCODED.sub("…", _FOLDERS.sub("", text))).strip().replace("ref=", "ref ")
    shown = text[: 6 * most_tokens]
    while (size := tokens.count(shown) + (shown != text)) > most_tokens and len(shown) > 1:
        shown = shown[: min(len(shown) * most_tokens // size, len(shown) - 1)]
    if shown == text:
        return text
    words, _, broken = text[: len(shown) + 1].rpartition(" ")
    return f"{words if words and len(broken) < len(words) / 2 else shown}…"


def listed(items: Iterable[str], most_tokens: int, separator: str = " ") -> str:
    """Whole items from the first on, and `…` where there are more."""
    shown: list[str] = []
    for item in items:
        if (most_tokens := most_tokens - cost_of(item)) < 0:
            return f"{separator.join(shown)} …" if shown else ""
        shown.append(item)
    return separator.join(shown)


def is_long_winded(name: str) -> bool:
    """Such as the name of a test, which is a sentence: it costs many tokens, and nothing else refers to it."""
    return len(name) > (32 if name.startswith(("test", "Test")) else 48)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def file_name(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


@lru_cache(maxsize=4096)
def cost_of(word: str) -> int:
    return tokens.count(f" {word}")
