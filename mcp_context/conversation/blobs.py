"""Finding base64 inside text. A part of it is of no use to anyone. Hooks import this, so it loads little."""

import re
from collections.abc import Iterator

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_MARKS = bytes(byte in _ALPHABET for byte in range(256))
_LINE = 60
"""The narrowest that encoders wrap it."""
_SHORTEST = 100
# It goes on over line breaks, also escaped ones, while the lines are full.
_BLOB = rb"(?:[\w+/-]{60,}+(?:\r?\n|(?:\\r)?\\n)(?=[\w+/-]{60}|[\w+/-]*+(?:=|[\r\n\\\"]|\Z)))*+[\w+/-]*+={0,2}"
_DATA_URI = rb"data:[\w/+.-]{1,80};base64,\Z"

Span = tuple[int, int]


def blobs_in(data: bytes) -> Iterator[Span]:
    marks, position = data.translate(_MARKS), 0
    while (start := marks.find(b"\1" * _LINE, position)) >= 0:
        found = re.compile(_BLOB).match(data, start)
        position = found.end() if found else start + _LINE
        if position - start < _SHORTEST:
            continue
        if header := re.compile(_DATA_URI).search(data, max(start - 100, 0), start):
            yield header.start(), position
        elif _looks_encoded(data[start : min(position, start + 400)]):
            yield start, position


def _looks_encoded(sample: bytes) -> bool:
    """As opposed to a rule of dashes, a list of hashes, or long paths and names, which have few capitals."""
    capitals = len(sample) - len(sample.translate(None, _ALPHABET[:26]))
    return capitals > len(sample) / 5 and sample.count(b"_") < len(sample) / 12 and len(set(sample)) > 2
