"""Noticing that a host has cut or cleared an old result by itself, as Gemini CLI and Claude Code do.

It is still the same result, so its card stays as it is and its ref opens the original, not what the host left.
"""

import re

from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Entry, PairedCall
from mcp_context.conversation.decisions import HostCut
from mcp_context.conversation.facts import MessageFacts, ResultFacts
from mcp_context.formats.parts import Part, text_of

_SAYS_SO = re.compile(r"(?i)truncat|cleared|masked|omitted|compacted|output too large|saved to")


class EarlierAnswers:
    """The results that the model has seen, among those that a call took off the branch."""

    def __init__(self, taken_off: list[Entry]) -> None:
        last_model = max((entry.position for entry in taken_off if entry.role == "model"), default=-1)
        seen = (result for entry in taken_off if entry.position < last_model for result in entry.results)
        self._by_call = {_identity(result.call): result.facts for result in seen if result.call}

    def cut_by_host(self, call: PairedCall | None, parts: list[Part]) -> tuple[ResultFacts, HostCut] | None:
        earlier = self._by_call.get(_identity(call)) if call and self._by_call else None
        if earlier is None or earlier.private or any(part.kind in ("media", "opaque") for part in parts):
            return None
        text = text_of(parts)
        is_smaller = len(text) < len(earlier.text) or earlier.media_tokens
        if is_smaller and len(_SAYS_SO.findall(text)) > len(_SAYS_SO.findall(earlier.text[: len(text)])):
            return earlier, HostCut(text, tokens.count(text), keeps_media=False)
        return None


def _identity(call: PairedCall) -> tuple[MessageFacts, object]:
    return call.entry.facts, call.call.path
