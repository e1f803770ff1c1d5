"""Compression with a checksum, so that damage on disk is an error and never a wrong original."""

import threading
from typing import Any

import zstandard

from mcp_context import jsontext
from mcp_context.errors import StoreError


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()
DAMAGED = "The store is corrupt: a record is missing or fails its checksum. Restore it from a backup."


def pack(data: bytes) -> bytes:
    return _codecs.compressor.compress(data)


def unpack(packed: bytes | None) -> bytes:
    try:
        return _codecs.decompressor.decompress(packed or b"?")
    except (zstandard.ZstdError, MemoryError, OverflowError, TypeError) as error:
        raise StoreError(DAMAGED) from error


def parse(data: bytes) -> Any:
    try:
        return jsontext.from_bytes(data)
    except (ValueError, AttributeError) as error:
        raise StoreError(DAMAGED) from error
