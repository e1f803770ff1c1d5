"""The pieces of words that every match of a pattern must contain, for the index to look up."""

import re
from collections.abc import Iterator

from mcp_context.search.index import spaced_words
from mcp_context.store.database import RequiredWords

ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]+|.)"
_TOKEN = re.compile(
    rf"(?P<unknown>{ESCAPE}|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\])"
    r"|(?P<flags>\(\?[a-zA-Z-]*\))|(?P<group>\((?:\?P?<[^>]*>|\?[a-zA-Z-]*:)?)|(?P<repeat>[*+?]|\{[\d,]*\})|.",
    re.DOTALL,
)
_MOST_LISTS, _MOST_CHOICES, _MOST_GROUPS = 8, 32, 50
_LONGEST = 64


def in_literal(text: str) -> RequiredWords:
    words = spaced_words(text.encode()).decode().split(" ")
    return _best([[word[:_LONGEST]] for word in dict.fromkeys(words) if len(word) >= 3])


def in_regex(pattern: str) -> RequiredWords:
    """For a pattern that RE2 has accepted. Whatever is not plainly required is left out."""
    if "\\Q" in pattern or pattern.count("(") > _MOST_GROUPS:
        return []
    return _in_group(_TOKEN.finditer(pattern))


def _in_group(tokens: Iterator[re.Match[str]]) -> RequiredWords:
    """Reads up to the closing bracket."""
    # A branch is a list of characters and groups.
    branches: list[list[str | RequiredWords]] = [[]]
    for token in tokens:
        if token[0] == ")":
            break
        if token[0] == "|":
            branches.append([])
        elif token.lastgroup == "group":
            branches[-1].append(_in_group(tokens))
        elif token.lastgroup == "repeat":
            branches[-1][-1:] = [" "]
        elif token.lastgroup != "flags":
            branches[-1].append(" " if token.lastgroup == "unknown" else token[0])
    required = [_in_branch(branch) for branch in branches]
    if len(required) == 1:
        return required[0]
    choices = [word for of_branch in required if of_branch for word in of_branch[0]]
    return [choices] if all(required) and len(choices) <= _MOST_CHOICES else []


def _in_branch(branch: list[str | RequiredWords]) -> RequiredWords:
    text = "".join(item if isinstance(item, str) else " " for item in branch)
    return _best(in_literal(text) + [choices for item in branch if not isinstance(item, str) for choices in item])


def _best(required: RequiredWords) -> RequiredWords:
    """Long words are rare."""
    return sorted(required, key=lambda choices: -min(map(len, choices)))[:_MOST_LISTS]
