"""How large the next request may be, in our own count corrected by what the provider last reported."""

import math
from collections.abc import Mapping
from typing import Any

from mcp_context.conversation.draft import Draft
from mcp_context.conversation.memory import Gauge, Limits
from mcp_context.errors import InputError
from mcp_context.formats import models
from mcp_context.formats.answers import Usage, read_usage
from mcp_context.formats.windows import window_in

_RESERVE = 16_384
_MOST_TOKENS = 2**64
# Claude counts about a third more than o200k_base does; any more of a difference is a system prompt and tools.
_STEEPEST = 1.35


class Budget(Limits):
    """In the provider's tokens."""

    @classmethod
    def of(cls, draft: Draft, options: Mapping[str, Any]) -> "Budget":
        for name in ("context_window", "summarize_at_tokens"):
            if (options[name] or 0) > _MOST_TOKENS:
                raise InputError(f"`{name}` is limited to {_MOST_TOKENS} tokens. Lower it or leave it out.")
        window = options["context_window"] or window_in(options["model_card"])
        if not window and options["model_card"] is not None:
            draft.say("`model_card` states no context window; pass `context_window`.")
        window = window or models.facts(draft.model).window
        if window and (options["max_output_tokens"] or 0) >= window:
            raise InputError(f"`max_output_tokens` leaves no room in a window of {window} tokens. Lower it.")
        if draft.memory.get("stated") != (draft.model, window):
            # A window that an error named holds only until the host changes its model or its own figure.
            draft.remember(stated=(draft.model, window), window=None)
        at = options["summarize_at_tokens"]
        return cls(window, at, options["max_output_tokens"], options["compaction"] or at is not None)

    def within(self, draft: Draft) -> "Budget":
        """Narrowed to a window that the provider named in an error."""
        window = draft.memory.get("window")
        return self._replace(window=min(self.window or window, window)) if window else self

    @property
    def limit(self) -> float:
        return max(self.window - (self.max_output or 0), self.window // 8) if self.window else math.inf

    @property
    def threshold(self) -> float:
        usual = max(self.window - _RESERVE, self.window // 2) if self.window else math.inf
        return min(self.summarize_at or usual, self.limit)


def in_own_tokens(draft: Draft, budget: Budget, size: float) -> float:
    """The count of ours at which the provider would count `size`."""
    ours, theirs = draft.memory.get("gauge") or Gauge()
    if not ours:
        return size - theirs
    if size >= theirs:
        return float(ours + (size - theirs) / min(max(theirs / ours, 1), _STEEPEST))
    # Going down, take the difference for a fixed overhead, as far as that is believable.
    overhead = min(max(theirs - ours, 0), budget.limit * 0.75)
    return float(ours * (size - overhead) / (theirs - overhead))


def take_usage(draft: Draft, budget: Budget, reported: dict[str, Any] | None) -> Usage | None:
    """Set the gauge by the last request's usage."""
    if reported is None:
        return None
    usage = read_usage(reported)
    if usage is None:
        draft.say("`usage` holds no count of input tokens and was ignored; pass the provider's own usage object.")
        return None
    entries = draft.branch.entries
    end = len(entries)
    while end > draft.layout.known and entries[end - 1].role != "model":
        end -= 1
    if end > draft.layout.known:
        while end > draft.layout.known and entries[end - 1].role == "model":
            end -= 1
    elif usage.input == (draft.memory.get("gauge") or Gauge()).theirs:
        return usage  # the same report again, about a request before the last
    elif draft.idle_seconds is None:
        end = len(entries)
    extends = end == draft.layout.known and draft.idle_seconds is not None
    ours = draft.layout.last_request_tokens if extends else draft.request.tokens_before(end)
    if budget.window and usage.input > budget.window + ours * _STEEPEST:
        draft.say("`usage` is too large for one request and was ignored; pass the last request's, not a sum.")
        return None
    draft.remember(gauge=Gauge(ours, usage.input), fitted=end)
    return usage
