"""The content codings that the proxy can read."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import zstandard

Convert = Callable[[bytes], bytes]
ERRORS = (zlib.error, zstandard.ZstdError)


class Coding(NamedTuple):
    encode: Convert
    new_decoder: Callable[[], Convert]
    """A decoder takes the pieces of one body in order."""


def _zlib(window_bits: int) -> Coding:
    return Coding(
        partial(zlib.compress, level=1, wbits=window_bits), lambda: zlib.decompressobj(window_bits).decompress
    )


CODINGS = {
    "identity": Coding(bytes, lambda: bytes),
    "gzip": _zlib(16 + zlib.MAX_WBITS),
    "deflate": _zlib(zlib.MAX_WBITS),
    "zstd": Coding(
        partial(zstandard.compress, level=1),
        lambda: zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress,
    ),
}


def named(content_encoding: str | None) -> Coding | None:
    return CODINGS.get((content_encoding or "identity").strip().lower())


def readable_among(accept_encoding: str) -> str:
    """The header without the codings in which we could not read a reply's usage or error."""
    offers = [offer for offer in accept_encoding.split(",") if named(offer.partition(";")[0])]
    return ",".join(offers).strip() or "identity"
