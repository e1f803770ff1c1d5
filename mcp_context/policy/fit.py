"""`fit_context` and `compact_history`: keeping the next request inside the window, cheapest step first."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_context.conversation.draft import Draft
from mcp_context.conversation.memory import Gauge, PendingSummary
from mcp_context.errors import InputError
from mcp_context.formats import overflow
from mcp_context.formats.answers import Usage
from mcp_context.formats.overflow import Overflow
from mcp_context.policy import arrival, compact, plans, prune
from mcp_context.policy.budget import Budget, in_own_tokens, take_usage
from mcp_context.policy.compact import Complaint
from mcp_context.policy.expiry import fold_expired
from mcp_context.policy.fold import UNSAFE_EDITS
from mcp_context.replies import Action, StopReason, SummaryRequest

# Shares of the threshold.
_TARGET = 0.6
_ENOUGH = 0.8
"""Any closer, and the threshold would soon be reached again."""
_WORTH_AN_EDIT = 0.1
_WORTH_A_SUMMARY = 0.2
_LEAST_FOR_NEWEST_ROUND = 0.25

_LONGEST_SUMMARY, _SHORTEST_SUMMARY = 8192, 256


class Room(NamedTuple):
    """A budget in our own tokens."""

    threshold: float
    limit: float
    """For the next request."""
    window: float

    @classmethod
    def of(cls, draft: Draft, budget: Budget) -> "Room":
        sizes = (budget.threshold, budget.limit, budget.window or math.inf)
        threshold, limit, window = (in_own_tokens(draft, budget, size) for size in sizes)
        # A system prompt and tools that reach the threshold by themselves must still leave room to work in.
        return cls(max(threshold, min(limit / 4, budget.threshold / 4)), limit, window)

    def under(self, refused_tokens: int) -> "Room":
        most = refused_tokens * 0.95
        return Room(min(self.threshold, most * 0.9), min(self.limit, most), min(self.window, most))


def fit(draft: Draft, keep_rounds: int, options: Mapping[str, Any]) -> dict[str, Any]:
    budget = Budget.of(draft, options)
    usage = take_usage(draft, budget, options["usage"])
    sent_tokens = draft.tokens
    refusal = _refusal(draft, options["error"], sent_tokens)
    budget = budget.within(draft)
    overflowed = refusal is not None or _ran_out(options["finish_reason"], usage, budget)
    turn = (len(draft.branch), draft.branch.entries[-1].facts.number if draft.branch else -1)
    if overflowed and draft.memory.get("recovered") == turn:
        draft.say("Stopped: the request overflowed again after this turn's one recovery.")
        return _outcome("stop", reason="context_overflow", overflow=True)

    arrival.cut_long_results(draft, options["max_bytes"])
    if keep_rounds:
        fold_expired(draft, keep_rounds, options["cache"])
    room = Room.of(draft, budget)
    if refusal is not None:
        room = room.under(sent_tokens)
    elif overflowed:
        room = room._replace(threshold=min(room.threshold, sent_tokens))
    if overflowed:
        draft.remember(recovered=turn)
    elif not budget.window and not budget.summarize_at:
        draft.say("No window is known, so an overflow is only mended once reported in `error`. Pass `context_window`.")
    outcome = _relieve(draft, budget, room)
    mended = outcome["action"] != "send" or draft.tokens < sent_tokens
    return outcome | {"overflow": refusal is not None or (overflowed and mended)}


def resume(draft: Draft, options: Mapping[str, Any], most_attempts: int) -> dict[str, Any]:
    """Take the answer to a summary request."""
    if not (pending := draft.memory.get("pending")):
        raise InputError('No summary is pending in this conversation. Call this after `action` was "summarize".')
    if not compact.is_current(draft, pending):
        raise InputError("These are not the messages that the summary was asked for. Pass those, or fit them again.")
    pending, budget = pending._replace(attempts=pending.attempts + 1), Budget(*draft.memory["budget"])
    draft.keep_tools(draft.memory.get("keep_tools"))
    overflowed = False
    if options["error"] is None:
        answer = compact.read_summary(options)
        if not isinstance(answer, Complaint) and compact.put_summary(draft, pending, answer):
            draft.remember(pending=None)
            return _after_summary(draft, budget)
        complaint = answer if isinstance(answer, Complaint) else Complaint.TOO_LONG
        words = pending.words // 2 if complaint in (Complaint.CUT_OFF, Complaint.TOO_LONG) else pending.words
        retry: PendingSummary | None = pending._replace(complaint=complaint, words=words)
    else:
        asked_tokens = draft.request.tokens_before(pending.end)
        overflowed = _refusal(draft, options["error"], asked_tokens + compact.INSTRUCTION_TOKENS) is not None
        complaint = Complaint.OVERFLOWED if overflowed else Complaint.FAILED
        retry = _shorter_request(draft, budget.within(draft), pending, asked_tokens) if overflowed else pending
    if retry is None or pending.attempts >= most_attempts:
        draft.remember(pending=None)
        draft.say(
            f"Stopped: no summary after {pending.attempts} attempts; the last {complaint}. The history is intact."
        )
        return _outcome("stop", reason="compaction_failed", overflow=overflowed)
    draft.say(f"Attempt {pending.attempts} of {most_attempts} {complaint}.")
    return _ask(draft, budget, retry) | {"overflow": overflowed}


def _after_summary(draft: Draft, budget: Budget) -> dict[str, Any]:
    room = Room.of(draft, budget.within(draft))
    outcome = _relieve(draft, budget, room)
    if outcome["action"] == "send" and compact.took_opening_thinking(draft):
        rest = _summary_request(draft, budget, room, len(draft.branch), urgent=True)
        return _ask(draft, budget, rest) if rest else outcome
    return outcome


def _relieve(draft: Draft, budget: Budget, room: Room) -> dict[str, Any]:
    if draft.tokens < room.threshold:
        return _outcome("send")
    pending = draft.memory.get("pending") if budget.compaction else None
    is_repeated_call = draft.layout.known == len(draft.branch) and "recovered" not in draft.decisions.new.memory
    if pending and is_repeated_call and compact.is_current(draft, pending):
        return _ask(draft, budget, pending)

    results = [] if draft.edits_are_unsafe else prune.prunable(draft, draft.layout.foldable)
    old = sum(draft.branch.age_of(result.entry) >= prune.RECENT_ROUNDS for result in results)
    pruning = prune.plan(draft, results, room.threshold * _TARGET, at_least=old)
    if draft.layout.known < len(draft.branch) or draft.tokens > room.limit:
        share = room.threshold * _LEAST_FOR_NEWEST_ROUND
        _squeeze_newest(draft, room.threshold * _ENOUGH + plans.gain_of(draft, pruning), at_least=share)
    gain = plans.gain_of(draft, pruning)
    enough = draft.tokens - gain <= room.threshold * _ENOUGH

    if budget.compaction and not enough:
        # While the whole conversation fits, its summary is better unpruned, and reuses the cached prefix.
        if draft.tokens + compact.INSTRUCTION_TOKENS + _summary_tokens(budget, room) > room.window:
            plans.carry_out(draft, pruning)
            pruning = []
        if asked := _summary_request(draft, budget, room, len(draft.branch), urgent=draft.tokens > room.limit):
            return _ask(draft, budget, asked)
    if enough or gain >= room.threshold * _WORTH_AN_EDIT or draft.tokens > room.limit:
        plans.carry_out(draft, pruning)
    if draft.edits_are_unsafe:
        draft.say(UNSAFE_EDITS)
    if draft.tokens > room.limit:
        _squeeze_newest(draft, room.limit, at_least=0)
    if draft.tokens <= room.limit:
        return _outcome("send")
    remedy = "nothing more can be summarised" if budget.compaction else "pass compaction=true to allow a summary"
    draft.say(f"Stopped: {draft.tokens} tokens remain after pruning, and only {max(int(room.limit), 0)} fit; {remedy}.")
    return _outcome("stop", reason="context_overflow")


def _squeeze_newest(draft: Draft, total: float, at_least: float) -> None:
    """Cut the newest round so that the request has `total` tokens, but leave the round `at_least` so many."""
    newest = arrival.newest_round(draft)
    rest = draft.tokens - sum(map(draft.layout.tokens_of, newest))
    plans.carry_out(draft, arrival.squeeze(draft, newest, max(total - rest, at_least)))


def _summary_tokens(budget: Budget, room: Room) -> int:
    return int(max(min(budget.max_output or math.inf, _LONGEST_SUMMARY, room.threshold / 4), _SHORTEST_SUMMARY))


def _summary_request(draft: Draft, budget: Budget, room: Room, latest: int, *, urgent: bool) -> PendingSummary | None:
    """For as much of the conversation as leaves room for the answer; None if a summary would not help."""
    max_tokens = _summary_tokens(budget, room)
    end = compact.last_boundary(draft, room.window - compact.INSTRUCTION_TOKENS - max_tokens, latest)
    replaced = compact.tokens_replaced(draft, compact.replaced_by_summary(draft, end), with_summary=False)
    if replaced < max(0 if urgent else room.threshold * _WORTH_A_SUMMARY, compact.INSTRUCTION_TOKENS / 2):
        return None
    return PendingSummary(
        end, draft.branch.entries[end - 1].facts.number, max_tokens, words=min(max_tokens, replaced) * 2 // 5
    )


def _shorter_request(
    draft: Draft, budget: Budget, refused: PendingSummary, refused_tokens: int
) -> PendingSummary | None:
    """From the last conversation that reported usage showed to fit, or else from a good deal less."""
    room = Room.of(draft, budget)
    guess = compact.last_boundary(draft, refused_tokens * _TARGET, refused.end - 1)
    for latest in (draft.memory.get("fitted") or 0, guess):
        if 0 < latest < refused.end and (shorter := _summary_request(draft, budget, room, latest, urgent=True)):
            return shorter._replace(attempts=refused.attempts)
    return None


def _ask(draft: Draft, budget: Budget, pending: PendingSummary) -> dict[str, Any]:
    draft.remember(pending=pending, budget=budget, keep_tools=draft.kept_by_call or None)
    draft.say("Pruning is not enough: send `summary_request` to the model, and pass its answer to compact_history.")
    return _outcome("summarize", summary_request=compact.request_for(draft, pending))


def _refusal(draft: Draft, error: Mapping[str, Any] | None, sent_tokens: int) -> Overflow | None:
    """The overflow that `error` reports, whose sizes are then remembered."""
    if error is None:
        return None
    refusal = overflow.overflow_in(error["status"], error["body"])
    if refusal is None:
        draft.say("`error` is no context overflow, so shrinking would not mend it.")
    else:
        if refusal.window:
            draft.remember(window=refusal.window)
        if refusal.prompt_tokens:
            draft.remember(gauge=Gauge(sent_tokens, refusal.prompt_tokens))
    return refusal


def _ran_out(finish_reason: str | None, usage: Usage | None, budget: Budget) -> bool:
    """Whether an answer was cut off by the window, and not by its own limit."""
    at_threshold = usage is not None and usage.input + usage.output >= budget.threshold
    return overflow.is_out_of_window(finish_reason) or (overflow.is_cut_off(finish_reason) and at_threshold)


def _outcome(
    action: Action,
    *,
    summary_request: SummaryRequest | None = None,
    reason: StopReason | None = None,
    overflow: bool = False,
) -> dict[str, Any]:
    return {"action": action, "summary_request": summary_request, "reason": reason, "overflow": overflow}
