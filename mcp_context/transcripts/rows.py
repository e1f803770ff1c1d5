"""The JSON values in a file: one document, or JSON Lines."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from zstandard import ZstdDecompressor, ZstdError

from mcp_context.errors import InputError

STANDARD_INPUT = Path("-")
_SAMPLE_LINES = 20
_BLANK = re.compile(r"\s*")
_UNDECODED = re.compile("[\udc80-\udcff]")


class BadLine(NamedTuple):
    line: int
    cause: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}"


class Row(NamedTuple):
    line: int
    value: Any


class Rows:
    """Iterates once over a file's values. Lines that cannot be used, here or by the reader, collect in `bad`."""

    def __init__(self, text: IO[str], path: Path) -> None:
        self.path = path
        self.bad: list[BadLine] = []
        self._rows = self._read(text)
        self.head = list(islice(self._rows, _SAMPLE_LINES))
        """The first few rows, by which a file is recognised. Iteration includes them."""
        if not self.head:
            raise InputError(f"{self.bad[0]}." if self.bad else "it is empty.")

    def __iter__(self) -> Iterator[Row]:
        return chain(self.head, self._rows)

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """A log's records, also when a tool such as `jq -s` has gathered them in one array."""
        for line, value in self:
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict):
                    yield line, item
                else:
                    self.reject(line, "not a JSON object")

    def reject(self, line: int, cause: str) -> None:
        self.bad.append(BadLine(line, cause))

    def _read(self, text: IO[str]) -> Iterator[Row]:
        sample = list(islice(text, _SAMPLE_LINES))
        if not _is_lines(sample):
            yield from _documents("".join(sample) + text.read())
            return
        for number, line in enumerate(chain(sample, text), 1):
            if line.strip():
                try:
                    yield Row(number, _value(line))
                except (ValueError, RecursionError) as error:
                    self.reject(number, _cause(error))


@contextmanager
def open_rows(path: Path) -> Iterator[Rows]:
    """Open a file, a `.gz` or `.zst` one (as Codex keeps its older logs), or standard input.

    Raises:
        InputError: It cannot be read, or holds no JSON. The text, like that of any `InputError` from within the
            block, starts with the file's name.
    """
    with _binary(path) as binary:
        encoding = json.detect_encoding(binary.peek(4)[:4])
        # A log that was cut inside a character loses that line alone.
        with io.TextIOWrapper(binary, encoding, errors="surrogateescape") as text:
            yield Rows(text, path)


def read_text(path: Path, most_bytes: int = -1) -> str:
    """A command's output, from any file that `open_rows` takes. Stray bytes stay legible, as `\\xe9`."""
    with _binary(path) as binary:
        data = binary.read(most_bytes)
    encoding = json.detect_encoding(data)
    # Unlike JSON, output may have a NUL among its first bytes, as that of `find -print0` does.
    if encoding.endswith(("-le", "-be")) and data.count(0) < len(data) / 3:
        encoding = "utf-8"
    return data.decode(encoding, errors="backslashreplace")


@contextmanager
def _binary(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
            stream: Any = file
            if path.suffix.lower() == ".gz":
                stream = gzip.GzipFile(fileobj=file)
            elif path.suffix.lower() == ".zst":
                stream = ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield io.BufferedReader(stream)
    except (InputError, OSError, EOFError, UnicodeError, zlib.error, ZstdError) as error:
        name = "standard input" if path == STANDARD_INPUT else path
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _is_lines(sample: list[str]) -> bool:
    """Whether these lines stand alone. An array with one message a line opens with a bracket, and has commas."""
    filled = [line.strip() for line in sample if line.strip()]
    whole = sum(line.startswith("{") and line.endswith("}") for line in filled)
    return 2 * whole >= len(filled) > 0 and not filled[0].startswith("[") and not filled[0].endswith(("[", "{"))


def _value(text: str) -> Any:
    _check_decoded(text)
    return json.loads(text.lstrip("\ufeff"))  # files that were joined keep their byte-order marks


def _documents(text: str) -> Iterator[Row]:
    """Usually one; `jq .` makes several of JSON Lines."""
    line, counted, end = 1, 0, 0
    try:
        _check_decoded(text)
        while (blank := _BLANK.match(text, end)) and (start := blank.end()) < len(text):
            line, counted = line + text.count("\n", counted, start), start
            value, end = json.JSONDecoder().raw_decode(text, start)
            yield Row(line, value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"line {getattr(error, 'lineno', line)}: {_cause(error)}.") from None


def _check_decoded(text: str) -> None:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        raise json.JSONDecodeError("a byte that is not UTF-8", text, found.start())


def _cause(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "JSON that is nested too deeply" if isinstance(error, RecursionError) else "a number that is too long"
    found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    if not found.strip():
        return "not valid JSON: it ends too early, so it may have been cut off"
    return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}, near {found!a}"
