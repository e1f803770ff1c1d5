"""Measuring inline media. What is damaged is the provider's to judge. The libraries load only when they are needed."""

import binascii
import io

from mcp_context.formats.parts import Part

_USUAL_BYTES_PER_SECOND = {"audio/pcm": 32_000, "audio/l16": 32_000, "audio/": 8_000, "video/": 125_000}


def bytes_of(part: Part) -> bytes:
    """Empty for media that is not inline."""
    try:
        return binascii.a2b_base64(f"{part.data or ''}==")  # padding may be left out, and more does no harm
    except ValueError:
        return b""


def pixels(image: bytes) -> tuple[int, int]:
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(image))
    except Exception:
        return 0, 0
    return width, height


def pdf_pages(data: bytes) -> int:
    """0 for what is no PDF."""
    if not data.startswith(b"%PDF"):
        return 0
    from pypdf import PdfReader

    try:
        return max(len(PdfReader(io.BytesIO(data)).pages), 1)
    except Exception:
        return 1


def seconds(recording: bytes, mime: str) -> float:
    """As its header says; or else, as for raw samples and WebM, from its size at a usual bit rate."""
    from tinytag import TinyTag

    try:
        stated = TinyTag.get(file_obj=io.BytesIO(recording), tags=False).duration
    except Exception:
        stated = None
    rate = next(rate for kind, rate in _USUAL_BYTES_PER_SECOND.items() if mime.lower().startswith(kind))
    return stated or len(recording) / rate
