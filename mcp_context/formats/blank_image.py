"""A blank image for where a provider insists on one. It carries our text, so we know it when it comes back."""

import base64
import zlib

_SIDE = 32
_TEXT_CHUNK = b"iTXt"
_TEXT_HEADER = b"mcp-context\0\0\0\0\0"  # the keyword; then no compression, language or translated keyword


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + kind + data + zlib.crc32(kind + data).to_bytes(4, "big")


_START = b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", _SIDE.to_bytes(4, "big") * 2 + b"\x08\0\0\0\0")  # 8-bit grey
_END = _chunk(b"IDAT", zlib.compress((b"\0" + b"\xff" * _SIDE) * _SIDE)) + _chunk(b"IEND", b"")
_URL = "data:image/png;base64,"
_URL_START = _URL + base64.b64encode(_START).decode()


def url_saying(text: str) -> str:
    return _URL + base64.b64encode(_START + _chunk(_TEXT_CHUNK, _TEXT_HEADER + text.encode()) + _END).decode()


def text_in(url: object) -> str | None:
    """None for any image but ours."""
    if not isinstance(url, str) or not url.startswith(_URL_START):
        return None
    try:
        rest = base64.b64decode(url.removeprefix(_URL_START))
        kind, data = rest[4:8], rest[8 : 8 + int.from_bytes(rest[:4], "big")]
        is_ours = kind == _TEXT_CHUNK and data.startswith(_TEXT_HEADER)
        return data.removeprefix(_TEXT_HEADER).decode() if is_ours else None
    except ValueError:
        return None
