"""What a card says of a text's parts: the definitions in source, the headings of a page, the files of a diff."""

import html
import re
from itertools import islice

from mcp_context.policy.cards.wording import cost_of, file_name, listed, quoted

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
_MOST = 300
_HEADING_TOKENS = 10


def definitions(text: str, first_line: int | None, budget: int) -> str:
    """`name:line` for each, the outer ones first where not all fit. `first_line` counts for a text without numbers."""
    found, text = [], f"\n{text}"
    gap = _GAP.search(text) if first_line and ("truncated" in text or "elided" in text) else None
    line, position = (first_line or 1) - 1, 0
    for match in islice(_DEFINITION.finditer(text), _MOST):
        line, position = line + text.count("\n", position, match.start() + 1), match.start() + 1
        number = int(match[1]) if match[1] else first_line and not (gap and gap.start() < position) and line
        if not match[3].startswith("__"):
            found.append((len(match[2] or ""), position, f"{match[3]}:{number}" if number else match[3]))
    chosen = []
    for _, position, item in sorted(found):
        if (budget := budget - cost_of(item)) < 0:
            break
        chosen.append((position, item))
    return " ".join([*dict.fromkeys(item for _, item in sorted(chosen)), *"…" * (0 < len(chosen) < len(found))])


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
