"""What a card says of a text's parts: the definitions in source, the headings of a page, the files of a diff."""

import html
import re
from collections.abc import Iterator
from itertools import islice

from mcp_context.conversation.names import VisibleNames, names_in
from mcp_context.policy.cards.wording import cost_of, file_name, is_long_winded, listed, quoted

_NUMBER = r"(?: *(\d{1,7})(?:→|\t|: |\| ?|[:-]))?"
_MODIFIERS = r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|final|abstract|async) )*+"
_DEFINITION = re.compile(
    rf"\n{_NUMBER}(?:([ \t]*+){_MODIFIERS}"
    r"(?:(?:def|class|func(?: \([^)\n]*\))?|function\*?|fn|fun|struct|enum|trait|interface|module|impl) "
    r"|type (?=\w+(?: =| struct| interface|<))|(?<=export )const )|const (?=\w+ = (?:async )?\())"
    r"([A-Za-z_$][\w$]{0,60})(?= ?[(<\[{:=]| (?:struct|interface|extends|implements|for)\b|\r?\n)"
)
_GAP = re.compile(r"\d (?:\w+ )?(?:truncated|elided)|[\[<(]\W*(?:\w+ )?truncated|Warning: truncated")
"""Where a host left lines out, so that those after it cannot be counted."""
_HEADING = re.compile(rf"\n{_NUMBER}(#{{1,3}}) +([^\n]+)")
_HTML = re.compile(r"(?i)<!doctype html|<html[\s>]")
_HTML_HEADING = re.compile(r"(?is)<(title|h[1-3])\b[^<>]*>(.{1,400}?)</\1>")
_TAG = re.compile(r"<[^<>]*>")
_TITLE = re.compile(r"(?m)^(?:- )?(?:Page )?Title: (.+)")
_ROLE_HEADING = re.compile(r'- heading "([^"\n]+)"')
_DIFFED_FILE = re.compile(r"(?m)^diff --git .* \"?b/([^\"\n]+)")
_SENTENCE = re.compile(r"(?m)^[^\W\d_](?:[^\W_]|[ ,'’，、-]){20}[^\n]*")
_FRAMES = ("Result", "Ran Playwright code", "Page state")
_FIRST_FEW = 2
_MOST = 300
_HEADING_TOKENS = 10


def definitions(text: str, first_line: int | None, visible: VisibleNames, budget: int) -> str:
    """`name:line` for each, the outer ones first where not all fit. `first_line` counts for a text without numbers.

    Past the first few, only those that the request shows nowhere else.
    """
    found = list(islice(_definitions_in(f"\n{text}", first_line), _MOST))
    chosen: dict[str, int] = {}
    for index, (_, name, item) in sorted(enumerate(found), key=lambda each: each[1][0]):
        if len(chosen) < _FIRST_FEW or (names_in(name) and visible.missing([name]) and not is_long_winded(name)):
            if (budget := budget - cost_of(item)) < 0:
                break
            chosen[item] = index
    return " ".join([*sorted(chosen, key=chosen.__getitem__), *"…" * (0 < len(chosen) < len(found))])


def _definitions_in(text: str, first_line: int | None) -> Iterator[tuple[int, str, str]]:
    """Each with its indentation, its name, and that name with its line."""
    gap = _GAP.search(text) if first_line and ("truncated" in text or "elided" in text) else None
    line, position = (first_line or 1) - 1, 0
    for found in _DEFINITION.finditer(text):
        number, indentation, name = found.groups("")
        line, position = line + text.count("\n", position, found.start() + 1), found.start() + 1
        if not number and first_line and not (gap and gap.start() < position):
            number = str(line)
        if not name.startswith("__"):
            yield len(indentation), name, f"{name}:{int(number)}" if number else name


def is_page(text: str) -> bool:
    return bool(_HTML.search(text, 0, 1000))


def headings(text: str, budget: int) -> str:
    """The title and headings, or for a text without any its opening words."""
    if is_page(text):
        titles = [html.unescape(_TAG.sub("", found[2])) for found in islice(_HTML_HEADING.finditer(text), _MOST)]
    elif title := _TITLE.search(text, 0, 1000):  # a browser's or a fetcher's account of a page
        rest = text[title.end() :]
        titles = [title[1], *(_ROLE_HEADING.findall(rest) or _marked_headings(rest))]
    else:
        titles = _marked_headings(text)
    if distinct := [title for title in dict.fromkeys(titles) if title.strip() and title not in _FRAMES]:
        return listed((quoted(title, _HEADING_TOKENS) for title in distinct), max(budget, _HEADING_TOKENS + 1), " | ")
    sentence = _SENTENCE.search(text, 0, 200)
    return f'"{quoted(sentence[0], min(budget, 2 * _HEADING_TOKENS))}"' if sentence else ""


def table(text: str, budget: int) -> str:
    header, _, rows = text.strip().partition("\n")
    return f"columns: {quoted(header, max(budget, _HEADING_TOKENS))}" if rows and re.search("[,;\t]", header) else ""


def diffed_files(text: str, budget: int) -> str:
    paths = _DIFFED_FILE.findall(text) if "diff --git " in text else ()
    return listed((quoted(name, 20) for name in dict.fromkeys(map(file_name, paths))), budget)


def _marked_headings(text: str) -> list[str]:
    """In a block of code, `#` opens a comment."""
    outside = "\n".join(text.split("```")[::2])
    return [found[3].strip("#* \r") for found in islice(_HEADING.finditer(f"\n{outside}"), _MOST)]
