"""Writing for people. Stored text came from tools and web pages, so it never reaches a terminal as control codes."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from unicodedata import combining, east_asian_width

from mcp_context.errors import ContextError

# Control characters but tab and line feed, those that reorder text, and halves of a surrogate pair.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DATABASE_URL = re.compile(r"(postgres(?:ql)?://)[^\s\"]+")


def visible(text: str) -> str:
    """With each control character spelled out, as in `\\x1b[31m`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def without_secrets(text: str) -> str:
    """A database's URL may hold a password in several places."""
    return _DATABASE_URL.sub(r"\1…", text)


def say(text: str = "") -> None:
    _write(visible(text) + "\n")


def say_exactly(text: str) -> None:
    """For a file or a pipe, the text itself."""
    _write(visible(text) if sys.stdout.isatty() else text)


def say_json(value: object, indent: int | None = None) -> None:
    say_json_text(json.dumps(value, ensure_ascii=False, indent=indent))


def say_json_text(text: str) -> None:
    """JSON's own escapes keep the value as it is, and are safe to show."""
    _write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")


def note(text: str) -> None:
    """On standard error, so that it stays out of pipes."""
    print(visible(text), file=sys.stderr)


def say_table(head: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has `<` or `>` for each column. No cell is cut or wrapped, since names get copied from here."""
    cells = [[one_line(cell) for cell in row] for row in (head, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for cell, width, side in zip(row, widths, align, strict=True):
            padding = " " * (width - _width(cell))
            padded.append(cell + padding if side == "<" else padding + cell)
        say("  ".join(padded).rstrip())


@contextmanager
def progress(doing: str, total: int | None, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields the function that advances it."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda amount: bar.advance(task, amount)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(amount: float) -> str:
    for unit in ("B", "kB", "MB"):
        if amount < 999.5:
            return f"{amount:.{0 if unit == 'B' or amount >= 100 else 1}f} {unit}"
        amount /= 1000
    return f"{amount:.1f} GB"


def date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _write(text: str) -> None:
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))  # UTF-8 and bare line feeds, in any locale
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        if isinstance(error, BrokenPipeError):  # `head` has seen enough
            sys.exit(0)
        raise ContextError(f"The output cannot be written: {error.strerror}.") from None


def _width(text: str) -> int:
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
