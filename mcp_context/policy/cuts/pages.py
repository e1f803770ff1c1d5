"""Cutting HTML, which keeps its text and its links, and loses its markup, styles and scripts."""

import html
import re
from bisect import bisect_right

from mcp_context.policy.cuts import lines
from mcp_context.policy.cuts.gaps import Gaps, size_of

_OPENING_CHARS = 2000
_PAGE = re.compile(r"(?im)^(?:Output: )?[\s\ufeff]*?(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body)\b")
_MARKUP = re.compile(
    r"(?is)<(?:(script|style|svg|template)\b(?:[^<>]*+(?<=/)>|.*?(?:</\1\s*>|\Z))|!--.*?(?:-->|\Z)"
    r"|(?P<tag>[/!?]?[a-z][a-z0-9]*+)(?P<attributes>(?:[^<>\"]++|\"[^\"<]*+\"|\")*+)>)"
)
_LINK = re.compile(r"""\bhref=["']?(?!#|data:|javascript:)([^\s"']{1,200})(?![^\s"'])""")
_BLOCKS = "p div br hr tr ul ol dl dt dd pre title table section article header footer nav main form option blockquote"
_SHOWN_AS = {
    **dict.fromkeys([prefix + tag for tag in _BLOCKS.split() for prefix in ("", "/")], "\n"),
    **{f"h{level}": f"\n{'#' * level} " for level in range(1, 7)},
    **{f"/h{level}": "\n" for level in range(1, 7)},
    "li": "\n- ",
    "/td": " | ",
    "/th": " | ",
}
_SPACES = re.compile(r"\s+")


def cut(text: str, max_bytes: int, gaps: Gaps) -> str | None:
    if not (page := _PAGE.search(text, 0, _OPENING_CHARS)):
        return None
    shown, offsets, origins = _text_of(text, page.start())
    note = gaps.marker_at("only the text of this HTML follows; its markup, styles and scripts are", page.start()) + "\n"
    gaps = gaps.within(lambda offset: origins[bisect_right(offsets, offset) - 1])
    room = max_bytes - size_of(note)
    if room < gaps.marker_bytes(size_of(shown)):
        return None
    return note + (shown if size_of(shown) <= room else lines.cut(shown, room, gaps))


def _text_of(page: str, position: int) -> tuple[str, list[int], list[int]]:
    """With the offset in it of each stretch of text, and that stretch's offset in the page."""
    pieces, offsets, origins = [page[:position]], [0], [0]
    length, pending, link, is_preformatted = position, "", None, False
    for found in _MARKUP.finditer(f"{page}<br>", position):
        words = page[position : found.start()]
        if words.strip() or (words and is_preformatted):
            words = html.unescape(words if is_preformatted else _SPACES.sub(" ", words))
            offsets.append(length)
            origins.append(position)
            pieces.append(pending + (words.lstrip(" ") if pending and not is_preformatted else words))
            length, pending = length + len(pieces[-1]), ""
        elif words:
            pending = pending or " "
        position, tag = found.end(), (found["tag"] or "").lower()
        if tag == "a":
            link = _LINK.search(found["attributes"])
        elif tag == "/a" and link:
            pieces.append(f" ({html.unescape(link[1])})")
            length, link = length + len(pieces[-1]), None
        elif mark := _SHOWN_AS.get(tag):
            is_preformatted = tag == "pre" or (is_preformatted and tag != "/pre")
            if mark == " | ":
                pending += mark
            elif mark != "\n" or "\n" not in pending:
                pending = mark if length else mark[1:]
    return "".join(pieces), offsets, origins
