"""What one call writes in the ledger: its own request, and what it learns of the one before.

A row is written when a request is shaped, before anyone knows whether it will be billed. The next call tells: it brings
the usage, or the provider's refusal, or the same array again.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar, cast

from mcp_context.conversation import tokens
from mcp_context.conversation.session import Session
from mcp_context.formats import overflow
from mcp_context.formats.answers import read_answer, read_usage
from mcp_context.policy import compact, timing
from mcp_context.policy.unshrunk import is_read_back, unshrunk_tokens
from mcp_context.replies import LedgerRow
from mcp_context.store.ledger import Ledger, Posting, Reported, Row, Sizes

Options = TypeVar("Options", bound=Mapping[str, Any])

_RECENT_ROWS = 16
_LONGEST_MODEL_NAME = 200
_NO_NEWS = {"usage": None, "error": None, "finish_reason": None}
_NO_SUMMARY = {"compaction": False, "summarize_at_tokens": None}


def reported_in(usage: dict[str, Any] | None) -> Reported | None:
    found = read_usage(usage) if usage else None
    return found and Reported(found.input, found.output, found.cache_read, found.cache_write, found.long_cache_write)


class Bookkeeper:
    """Follows one call. Make it before the session receives the array."""

    def __init__(self, session: Session, ledger: Ledger, namespace: str, options: Mapping[str, Any]) -> None:
        self._session = session
        self._draft = draft = session.draft
        self._ledger = ledger
        self._namespace = namespace
        self._options = options
        self._last_cursor = session.cursor()
        self._last_length = len(draft.branch)
        self._last_blocks = draft.request.blocks[-1]
        self._last_overhead = draft.overhead_tokens
        self._last_model = draft.model
        self._after_shadow = bool(draft.memory.get("shadow"))

    def for_policy(self, options: Options) -> Options:
        """The options as a policy should see them."""
        seen = dict(options)
        if "usage" in options and options["usage"] is None and self._was_answered():
            seen["usage"] = self._session.reported_usage
        if "usage" in options and self._after_shadow:  # that news is of a request that was not ours
            seen |= _NO_NEWS
        if options.get("shadow"):
            seen |= _NO_NEWS | _NO_SUMMARY
        return cast(Options, seen)

    def for_host(self, outcome: dict[str, Any]) -> dict[str, Any]:
        """The policy's outcome as the host should see it."""
        error = self._options.get("error")
        if self._options.get("shadow"):
            return outcome | {"action": "send", "summary_request": None, "reason": None, "overflow": False}
        if self._after_shadow and error and overflow.overflow_in(error["status"], error["body"]):
            return outcome | {"overflow": True}
        return outcome

    def close(self, outcome: Mapping[str, Any], at: float) -> LedgerRow | None:
        """Leave the posting with the session, which stores it with the step, and return the request's row."""
        repeated = self._draft.layout.known == self._last_length == len(self._draft.branch) > 0
        refused = self._options.get("error") is not None
        reported = None if refused else self._reported(repeated, bool(outcome.get("overflow")))
        unbilled = refused or (repeated and not reported)
        row = None
        if outcome.get("action") != "stop":
            sizes = self._sizes(outcome.get("action") == "summarize")
            if repeated or refused:
                sizes = self._after_what_was_billed(sizes, unbilled)
            # After any error but an overflow, the host need not try again. If it does, the usage makes this row count.
            is_given_up = refused and not outcome.get("overflow") and "summary" not in self._options
            row = Row(at, self._session.cursor(ahead=1), sizes, unbilled=is_given_up)
        self._session.posting = Posting(
            row, reported and (self._last_cursor, reported), self._last_cursor if unbilled else None
        )
        return row and cast(LedgerRow, row.sizes._asdict())

    def _was_answered(self) -> bool:
        """Whether the array goes on from the last one with something that the model wrote."""
        draft = self._draft
        new = draft.branch.entries[draft.layout.known :]
        return draft.layout.known > 0 and any(entry.role == "model" for entry in new)

    def _reported(self, repeated: bool, ran_out: bool) -> Reported | None:
        """What this call says that the last request was billed."""
        if "summary" in self._options:
            answer = self._options["response"] and read_answer(self._options["response"])
            text = answer.text if answer else self._options["summary"]
            return reported_in(answer.usage if answer else None) or Reported(output_tokens=tokens.count(text or ""))
        # A call that is merely made again brings the usage of the request before the last.
        reported = reported_in(self._options.get("usage")) if (ran_out if repeated else self._was_answered()) else None
        _, window = self._draft.memory.get("stated") or (None, None)
        most = window + 2 * self._draft.tokens if window and not self._after_shadow else math.inf
        return reported if reported and reported.input_tokens <= most else None  # any more is a sum

    def _sizes(self, for_summary: bool) -> Sizes:
        draft, request, overhead = self._draft, self._draft.request, self._draft.overhead_tokens
        whole, untouched = unshrunk_tokens(draft, partial(self._ledger.cut, self._namespace))
        ignored = whole[draft.branch.live_from]  # by a provider that has made its own summary
        pending = draft.memory.get("pending") if for_summary else None
        sent = request.tokens_before(pending.end) + compact.INSTRUCTION_TOKENS if pending else draft.tokens
        shadow = bool(draft.memory.get("shadow"))
        read_back = not (for_summary or shadow) and is_read_back(draft)

        cached_before = cached_after = 0
        # Another model has another cache, and the system prompt and the tools come before all else.
        is_same_start = (draft.model, overhead) == (self._last_model, self._last_overhead)
        if is_same_start and not timing.prices_for(draft, self._options.get("cache")).cold:
            shared = self._cached_messages()
            is_ours = shadow or not self._after_shadow
            is_lost_to_host = not shared and draft.layout.cached == draft.layout.known
            cached_before = overhead + (0 if is_lost_to_host else max(whole[untouched] - ignored, 0))
            is_live = request.stops[shared] > draft.branch.live_from
            cached_after = overhead + (min(request.tokens[shared], sent) if is_ours and is_live else 0)
        exists_without_us = not (for_summary or read_back)
        return Sizes(
            model=draft.model and draft.model[:_LONGEST_MODEL_NAME],
            tokens_before=overhead + whole[-1] - ignored if exists_without_us else 0,
            tokens_after=overhead + sent,
            cached_before=cached_before if exists_without_us else 0,
            cached_after=cached_after,
            overhead=overhead,
            read_back=read_back,
            summary=for_summary,
            long_cache=timing.HOUR in draft.branch.marker_seconds.values(),
            shadow=shadow,
            subscription=bool(draft.memory.get("subscription")),
        )

    def _cached_messages(self) -> int:
        """How many of the request's leading messages the provider will find in its cache."""
        draft = self._draft
        shared = draft.request.before(draft.layout.cached)
        if draft.layout.cached == self._last_length or not timing.caches_only_at_ends(draft.model):
            return shared
        return timing.last_end_in_cache(draft, shared, self._last_blocks - timing.LOOK_BACK_BLOCKS)

    def _after_what_was_billed(self, sizes: Sizes, last_is_unbilled: bool) -> Sizes:
        """The conversation's last array was never sent, or only for a summary, so the cache holds less than that."""
        before, after = sizes.cached_before, sizes.cached_after
        for row in self._ledger.latest(self._namespace, self._session.name, _RECENT_ROWS):
            is_last = row.cursor == self._last_cursor
            if row.unbilled or (is_last and last_is_unbilled and not row.reported.input_tokens):
                after = min(after, row.sizes.cached_after)
                before = min(before, row.sizes.cached_before if row.sizes.tokens_before else before)
            elif row.sizes.tokens_before:
                return sizes._replace(cached_before=min(before, row.sizes.tokens_before), cached_after=after)
        return sizes._replace(cached_before=0, cached_after=after)
