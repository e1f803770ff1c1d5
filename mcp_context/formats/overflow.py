"""Telling a context overflow from the errors that look like one."""

import re
from typing import Any, NamedTuple

_LOOK_ALIKE = re.compile(
    r"tokens per (minute|day)|\btpm\b|rate.?limit|quota|throttling|request_too_large|string_above_max_length"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds (the |this )?(model.{1,2}s )?context window"
    r"|input tokens exceed the configured limit|prompt is too long|prompt too long|exceed context limit"
    r"|exceeds the maximum number of tokens allowed|input is too long for requested model"
    r"|longer than the maximum model length|exceed_context_size_error|exceeds the available context size"
    r"|longer than the context length|reduce the length of the messages|maximum prompt length is"
    r"|model_context_window_exceeded"
)
_NUMBER = r"(\d[\d,]{2,11})"
_WINDOW = re.compile(
    rf"(?:maximum (?:context|prompt|model) length (?:is |of |\()|configured limit of |tokens allowed \(|> "
    rf"|n_ctx\W{{1,4}}|for model with ){_NUMBER}"
)
_PROMPT = [
    re.compile(pattern)
    for pattern in (
        rf"{_NUMBER} (?:tokens )?(?:in the messages|input tokens|of text input)",
        rf"(?:too long: |context limit: |token count \(|n_prompt_tokens\W{{1,4}}|resulted in |contains ){_NUMBER}",
    )
]
_OUT_OF_WINDOW = "model_context_window_exceeded"
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", _OUT_OF_WINDOW}


class Overflow(NamedTuple):
    """What the provider said of the sizes, if anything."""

    window: int | None = None
    prompt_tokens: int | None = None


def overflow_in(status: int | None, body: Any) -> Overflow | None:
    text = str(body)[:20_000].lower()
    if status == 429 or _LOOK_ALIKE.search(text) or not _OVERFLOW.search(text):
        return None
    # vLLM stops counting once it is past the window.
    counted = "at least" not in text and "upper bound" not in text
    prompt_tokens = (_number(_PROMPT[0], text) or _number(_PROMPT[1], text)) if counted else None
    return Overflow(_number(_WINDOW, text), prompt_tokens)


def is_cut_off(finish_reason: str | None) -> bool:
    return (finish_reason or "").lower().removeprefix("finishreason.") in _CUT_OFF


def is_out_of_window(finish_reason: str | None) -> bool:
    return finish_reason == _OUT_OF_WINDOW


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[1].replace(",", "")) or None if found else None
