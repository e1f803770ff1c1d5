"""Writing for people. Stored text came from tools and web pages, so it never reaches a terminal as control codes."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from mcp_context.display import UNSAFE, visible
from mcp_context.display import counted as counted
from mcp_context.display import one_line as one_line
from mcp_context.errors import ContextError

_DATABASE_URL = re.compile(r"(postgres(?:ql)?://)[^\s\"]+")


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
    _write(UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")


def note(text: str) -> None:
    """On standard error, so that it stays out of pipes."""
    print(visible(text), file=sys.stderr)


def say_table(head: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has `<` or `>` for each column. No cell is cut or wrapped, since names get copied from here."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for title, side in zip(head, align, strict=True):
        table.add_column(title, justify="left" if side == "<" else "right", no_wrap=True)
    for row in rows:
        table.add_row(*map(one_line, row))
    console = Console(width=sys.maxsize, markup=False, emoji=False)
    for line in console.render_lines(table, pad=False):
        say("".join(segment.text for segment in line).rstrip())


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
