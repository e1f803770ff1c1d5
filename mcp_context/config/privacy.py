"""Whether a call opens a private file, and whether a result shows lines of one. To mention one is neither.

Hooks import this, so patterns are compiled when they are first needed.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from mcp_context.config.calls import lists_files
from mcp_context.config.paths import CredentialFiles, Paths, Span, around, plain

# Arguments that hold what is written, said or sought, without their underscores. Any other may name a file.
_TEXT_KEYS = frozenset(
    "content contents text filetext inserttext oldstring newstring oldstr newstr oldtext newtext newsource codeedit "  # noqa: SIM905
    "body title subject message comment description explanation justification instruction instructions summary "
    "prompt thought plan todos activeform question questions pattern regex exclude excludepattern ignore".split()
)
_CODE_KEYS = ("command", "cmd", "code", "script", "function", "expression", "input", "query", "chars", "")
_QUOTED = r"""(?:"(?:[^"\\$`]|\\.)*+"|'[^']*+')"""
_COMMAND_START = r"(?:^|(?<=[;&|(\n])) *"
# The parts of a command or a patch that are text. Where there is a group, it stays.
_TEXT_IN_A_COMMAND = (
    r"(?s)(\b(?:cat|tee)\b[^\n|]{0,300}?<<-? ?\\?['\"]?(?P<end>\w+)[^\n|]*\n).*?(?:\n\s*(?P=end)\b|$)",
    rf"( (?:-a?m|--message|--title|--body)[ =]){_QUOTED}",
    rf"({_COMMAND_START}(?:echo|printf))(?: +(?:{_QUOTED}|[^\s'\"$`<>|;&]++))++(?! *\|)",
    rf"(\b(?:[ef]?grep|rg)(?: +-[a-dh-zA-Z]+\b)*+ +)(?:{_QUOTED}|[^\s'\"$`<>|;&-][^\s<>|;&]*)",
    r"(--exclude(?:-dir)?[ =]|\b(?:process|meta))(?:(?<=[ =])\S+|\\+\.env)",
)
_PATCH_LINES = r"(?m)^(?!\+\+\+ |--- )[ +-].*"
_LISTING = rf"{_COMMAND_START}(?:ls|tree|stat|test|\[|find(?![^;&|\n]*-exec)|git check-ignore) [^;&|\n$`]*+(?!\|)"

_LINE_CHARS = 500
_COLOUR = r"\x1b\[[\d;]*[mK]"
_JSON_STRING = r'("(?:[^"\\\n]++|\\.)*+)"?'
_LABEL = r"""^(?:output: |.*[:\[,] ?"|")"""  # Gemini CLI's, or the opening of a JSON string
_FOLDERS = r"(?:[a-z]:(?=/)|[\w./~^@{}-]+:(?!\d+:))?(?![\s#])[^:\"'`(=]*"  # with a drive, or a revision of git
_HEADER = r"(?:file:|index:|diff -|\+\+\+ |--- |==> |\*\*\* \w+ file:|<file |<path>)"
_DECORATION = r"[\s#=*:<>\[\]-]*"
# What tells a line of a file from the next name in a listing.
_FILE_LINE = (
    r"\s*(?:(?:line |l)?\d+(?::|-.*=)|(?:export )?[\w./:@-]+ ?=|-----begin |machine \S|[{\[]|[\w-]+: \S"
    r"|\w+://\S+@|[a-z0-9+/]{60})"
)
_PATH_FIELD = r'"(?:\w*path|file|file_?name|name|uri)": ?(?:\{\s*"text": ?)?"[^"]*$'
_CONTENT_FIELD = r'"(?:contents?|text|lines?|patch|diff|match(?:es)?|snippet|data)": ?["\[{]'


def call_opens(paths: Paths, tool: str, arguments: Any) -> bool:
    # The names in a folder that the user chose may be private too. Those of credential files are no secret.
    may_list = isinstance(paths, CredentialFiles)
    for key, value in _arguments(arguments, ""):
        if not paths.may_be_in(plain(value)) or (may_list and lists_files(tool)):
            continue
        text = plain(_without_text(value, may_list))
        if any(paths.covers(text, span, in_code=key in _CODE_KEYS) for span in paths.found_in(text)):
            return True
    return False


def result_quotes(paths: Paths, text: str) -> bool:
    if not (text and paths.may_be_in(text.lower())):
        return False
    text = plain(re.sub(_COLOUR, "", _unescaped(text)))
    return any(_is_source(text, span) and paths.covers(text, span, in_code=False) for span in paths.found_in(text))


def _arguments(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _arguments(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            if (name := name.lower().replace("_", "")) not in _TEXT_KEYS:
                yield from _arguments(item, name)


def _without_text(command: str, without_listings: bool) -> str:
    if "*** Begin Patch" in command or command.startswith(("@@", "--- ", "diff --git")):
        command = re.sub(_PATCH_LINES, "", command.replace("\\n", "\n") if "Patch\\n" in command else command)
    for pattern in _TEXT_IN_A_COMMAND:
        command = re.sub(pattern, r"\1 ", command)
    return re.sub(_LISTING, "", command) if without_listings else command


def _unescaped(text: str) -> str:
    """With the JSON strings in it decoded, at any depth, also where the JSON around them is cut short."""

    def decoded(found: re.Match[str]) -> str:
        try:
            return '"' + _unescaped(json.loads(found[1] + '"')) + '"' if "\\" in found[0] else found[0]
        except ValueError:
            return found[0]

    return re.sub(_JSON_STRING, decoded, text) if "\\" in text else text


def _is_source(text: str, span: Span) -> bool:
    """Whether the path stands where grep, diff, head and their like say which file the lines are from."""
    before, after = around(text, span, _LINE_CHARS)
    if before.endswith(("process", "import.meta")):  # by far the most frequent, in source code
        return False
    if below := re.match(r'/[^:"\0]*?(?=[:"\0]|-\d+-|\s*$)', after):  # the rest of the path, for a private folder
        after = after[below.end() :]
    if after.startswith('"') and _is_record(text, span, before, after):
        return True
    before = re.sub(_LABEL, "", before)
    if re.match(_HEADER, before):
        return True
    if not re.fullmatch(_DECORATION + _FOLDERS if re.fullmatch(_DECORATION, after) else _FOLDERS, before):
        return False
    if after.strip() == ":" and " " in before and "/" not in before:  # `if config.env:`
        return False
    if re.fullmatch(_DECORATION, after):
        following = text[span[1] : span[1] + 4 * _LINE_CHARS].split("\n")[1:]
        lines = (line for line in following if not (re.fullmatch(_DECORATION, line) or line.startswith("#")))
        return bool(re.match(_FILE_LINE, next(lines, "")))
    # A count, or a message such as `.env: no such file`, is no line of the file.
    if re.match(r':\d+\s*(?:$|")|: (?![\w-]+:)[a-z]', after):
        return False
    is_unnumbered_context = "-" in text[slice(*span)] and after.startswith("=")  # `.env-KEY=1`
    return is_unnumbered_context or bool(re.match(r"[:\0]|-\d+-|-\w+=", after))


def _is_record(text: str, span: Span, before: str, after: str) -> bool:
    """A JSON object with the path and some content, or with the path as the key to it."""
    if re.match(r'": ?"[^"]*=', after):
        return True
    if not re.search(_PATH_FIELD, before):
        return False
    start, end = span
    earlier = text[max(start - _LINE_CHARS, 0) : start].rpartition("{")[2]
    later = text[end : end + 2 * _LINE_CHARS]
    if re.match(r'\s*"text"', earlier):  # as in `rg --json`
        return bool(re.match(r'[^"]*"\s*\},\s*"lines"', later))
    return bool(re.search(_CONTENT_FIELD, earlier + later.partition("}")[0]))
