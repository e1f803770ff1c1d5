"""A pattern from a model or a person. RE2 runs it in linear time, whatever it is."""

import re
from typing import Any

import re2

from mcp_context import jsontext, limits
from mcp_context.errors import InputError
from mcp_context.history.segments import words_in

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]+|.)"
_CLASS = r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
# Escapes, classes, repeated characters and counts: all that is left must occur as it is written.
_UNCERTAIN = re.compile(rf"{_ESCAPE}|{_CLASS}|\w(?=[*?{{])|\{{[\d,]*\}}", re.DOTALL)
_SYNTAX = re.compile(rf"{_ESCAPE}|\(\?P?<\w+>|\(\?[a-zA-Z-]+", re.DOTALL)
_NEEDLES = 4


class Pattern:
    """Matches within lines of UTF-8, and ignores case unless it has a capital letter."""

    def __init__(self, pattern: str, *, literal: bool = False) -> None:
        if not isinstance(pattern, str) or not pattern:
            raise InputError("`pattern` must be some text to look for.")
        if len(pattern) > limits.PATTERN_CHARS:
            raise InputError(f"`pattern` is over the limit of {limits.PATTERN_CHARS} characters. Use a part of it.")
        pattern = jsontext.well_formed(pattern)
        options = re2.Options()
        options.log_errors, options.literal, options.never_capture = False, literal, True
        options.case_sensitive = any(map(str.isupper, pattern if literal else _SYNTAX.sub("", pattern)))
        # A pattern that spells out a line break may cross one.
        options.never_nl = "\n" not in pattern and (literal or "\\n" not in pattern)
        try:
            self.regex: Any = re2.compile((pattern if literal else f"(?m){pattern}").encode(), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace").replace("(?m)", "")[:200]
            raise InputError(
                f"Invalid pattern: {cause}. The syntax is RE2, without look-around or back-references. "
                'For plain text, pass mode="literal".'
            ) from None
        certain = pattern if literal else _UNCERTAIN.sub(" ", pattern)
        if not literal and (re.search(r"[|(]", certain) or "\\Q" in pattern):
            certain = ""
        words = {word.decode() for word in words_in(certain.encode()) if len(word) >= 3}
        self.needles = sorted(words, key=len, reverse=True)[:_NEEDLES]
        """Lower-case pieces of words that every match contains."""
