"""`fit_context` and `compact_history`: keeping the next request inside the window, cheapest step first."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_context.conversation.draft import View
from mcp_context.errors import InputError
from mcp_context.formats import overflow as overflows
from mcp_context.formats.answers import Usage
from mcp_context.formats.overflow import Overflow
from mcp_context.policy import arrival, cards, compact, prune
from mcp_context.policy.budget import Budget, in_own_tokens, take_usage
from mcp_context.policy.compact import Pending
from mcp_context.policy.expiry import fold_spent
from mcp_context.policy.fold import FROZEN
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
    def of(cls, view: View, budget: Budget) -> "Room":
        sizes = (budget.threshold, budget.limit, budget.window or math.inf)
        threshold, limit, window = (in_own_tokens(view, budget, size) for size in sizes)
        # A system prompt and tools that reach the threshold by themselves must still leave room to work in.
        return cls(max(threshold, min(limit / 4, budget.threshold / 4)), limit, window)

    def under(self, refused_tokens: int) -> "Room":
        most = refused_tokens * 0.95
        return Room(min(self.threshold, most * 0.9), min(self.limit, most), min(self.window, most))


def fit(view: View, keep_rounds: int, options: Mapping[str, Any]) -> dict[str, Any]:
    budget = Budget.of(view, options)
    usage = take_usage(view, budget, options["usage"])
    sent_tokens = view.tokens
    refusal = _refusal(view, options["error"], sent_tokens)
    budget = budget.within(view)
    overflowed = refusal is not None or _ran_out(options["finish_reason"], usage, budget)
    turn = [len(view.path), view.path.entries[-1].number if view.path else -1]
    if overflowed and view.memory.get("recovered") == turn:
        view.say("Stopped: the request overflowed again after this turn's one recovery.")
        return _outcome("stop", reason="context_overflow", overflow=True)

    arrival.cut_long_results(view, options["max_bytes"])
    if keep_rounds:
        fold_spent(view, keep_rounds, options["cache"])
    room = Room.of(view, budget)
    if refusal is not None:
        room = room.under(sent_tokens)
    elif overflowed:
        room = room._replace(threshold=min(room.threshold, sent_tokens))
    if overflowed:
        view.remember(recovered=turn)
    elif not budget.window and not budget.summarize_at:
        view.say("No window is known, so an overflow is only mended once reported in `error`. Pass `context_window`.")
    outcome = _relieve(view, budget, room)
    mended = outcome["action"] != "send" or view.tokens < sent_tokens
    return outcome | {"overflow": refusal is not None or (overflowed and mended)}


def resume(view: View, options: Mapping[str, Any], most_attempts: int) -> dict[str, Any]:
    """Take the answer to a summary request."""
    if not view.memory.get("pending"):
        raise InputError('No summary is pending in this conversation. Call this after `action` was "summarize".')
    pending, budget = Pending(*view.memory["pending"]), Budget(*view.memory["budget"])
    if not pending.is_current(view):
        raise InputError("These are not the messages that the summary was asked for. Pass those, or fit them again.")
    pending = pending._replace(attempts=pending.attempts + 1)
    view.keep_tools |= set(view.memory.get("keep_tools") or ())
    overflowed = False
    if options["error"] is None:
        summary, complaint = compact.read_summary(options)
        if summary and compact.put_summary(view, pending, summary):
            view.remember(pending=None)
            return _after_summary(view, budget)
        complaint = complaint or "was no shorter than the conversation"
        shorter = complaint.startswith(("was cut", "was no"))
        retry: Pending | None = pending._replace(complaint=complaint, words=pending.words // (2 if shorter else 1))
    else:
        asked_tokens = view.request.tokens[view.request.before(pending.end)]
        overflowed = _refusal(view, options["error"], asked_tokens + compact.INSTRUCTION_TOKENS) is not None
        complaint = "overflowed" if overflowed else "failed"
        retry = _shorter_request(view, budget.within(view), pending, asked_tokens) if overflowed else pending
    if retry is None or pending.attempts >= most_attempts:
        view.remember(pending=None)
        view.say(f"Stopped: no summary after {pending.attempts} attempts; the last {complaint}. The history is intact.")
        return _outcome("stop", reason="compaction_failed", overflow=overflowed)
    view.say(f"Attempt {pending.attempts} of {most_attempts} {complaint}.")
    return _ask(view, budget, retry) | {"overflow": overflowed}


def _after_summary(view: View, budget: Budget) -> dict[str, Any]:
    room = Room.of(view, budget.within(view))
    outcome = _relieve(view, budget, room)
    if outcome["action"] == "send" and compact.took_opening_thinking(view):
        rest = _summary_request(view, budget, room, len(view.path), urgent=True)
        return _ask(view, budget, rest) if rest else outcome
    return outcome


def _relieve(view: View, budget: Budget, room: Room) -> dict[str, Any]:
    if view.tokens < room.threshold:
        return _outcome("send")
    if view.memory.get("pending") and budget.compaction:
        pending = Pending(*view.memory["pending"])
        if pending.is_current(view) and view.known == len(view.path) and "recovered" not in view.decisions.memory:
            return _ask(view, budget, pending)

    results = [] if view.frozen else prune.prunable(view, view.unfolded_results)
    old = sum(view.age_of(result) >= prune.RECENT_ROUNDS for result in results)
    pruning = prune.plan(view, results, room.threshold * _TARGET, at_least=old)
    if view.known < len(view.path) or view.tokens > room.limit:
        share = room.threshold * _LEAST_FOR_NEWEST_ROUND
        _squeeze_newest(view, room.threshold * _ENOUGH + cards.gain_of(pruning), at_least=share)
    gain = cards.gain_of(pruning)
    enough = view.tokens - gain <= room.threshold * _ENOUGH

    if budget.compaction and not enough:
        # While the whole conversation fits, its summary is better unpruned, and reuses the cached prefix.
        if view.tokens + compact.INSTRUCTION_TOKENS + _summary_tokens(budget, room) > room.window:
            cards.carry_out(view, pruning)
            pruning = []
        if asked := _summary_request(view, budget, room, len(view.path), urgent=view.tokens > room.limit):
            return _ask(view, budget, asked)
    if enough or gain >= room.threshold * _WORTH_AN_EDIT or view.tokens > room.limit:
        cards.carry_out(view, pruning)
    if view.frozen:
        view.say(FROZEN)
    if view.tokens > room.limit:
        _squeeze_newest(view, room.limit, at_least=0)
    if view.tokens <= room.limit:
        return _outcome("send")
    remedy = "nothing more can be summarised" if budget.compaction else "pass compaction=true to allow a summary"
    view.say(f"Stopped: {view.tokens} tokens remain after pruning, and only {max(int(room.limit), 0)} fit; {remedy}.")
    return _outcome("stop", reason="context_overflow")


def _squeeze_newest(view: View, total: float, at_least: float) -> None:
    """Cut the newest round so that the request has `total` tokens, but leave the round `at_least` so many."""
    newest = arrival.newest_round(view)
    rest = view.tokens - sum(result.shown_tokens for result in newest)
    cards.carry_out(view, arrival.squeeze(view, newest, max(total - rest, at_least)))


def _summary_tokens(budget: Budget, room: Room) -> int:
    return int(max(min(budget.max_output or math.inf, _LONGEST_SUMMARY, room.threshold / 4), _SHORTEST_SUMMARY))


def _summary_request(view: View, budget: Budget, room: Room, latest: int, *, urgent: bool) -> Pending | None:
    """For as much of the conversation as leaves room for the answer; None if a summary would not help."""
    max_tokens = _summary_tokens(budget, room)
    end = compact.last_boundary(view, room.window - compact.INSTRUCTION_TOKENS - max_tokens, latest)
    replaced = compact.tokens_replaced(view, compact.replaced_by_summary(view, end), with_summary=False)
    if replaced < max(0 if urgent else room.threshold * _WORTH_A_SUMMARY, compact.INSTRUCTION_TOKENS / 2):
        return None
    return Pending(end, view.path.entries[end - 1].number, max_tokens, words=min(max_tokens, replaced) * 2 // 5)


def _shorter_request(view: View, budget: Budget, refused: Pending, refused_tokens: int) -> Pending | None:
    """From the last conversation that reported usage showed to fit, or else from a good deal less."""
    room = Room.of(view, budget)
    guess = compact.last_boundary(view, refused_tokens * _TARGET, refused.end - 1)
    for latest in (view.memory.get("fitted") or 0, guess):
        if 0 < latest < refused.end and (shorter := _summary_request(view, budget, room, latest, urgent=True)):
            return shorter._replace(attempts=refused.attempts)
    return None


def _ask(view: View, budget: Budget, pending: Pending) -> dict[str, Any]:
    view.remember(pending=list(pending), budget=list(budget), keep_tools=sorted(view.keep_tools) or None)
    view.say("Pruning is not enough: send `summary_request` to the model, and pass its answer to compact_history.")
    return _outcome("summarize", summary_request=compact.request_for(view, pending))


def _refusal(view: View, error: Mapping[str, Any] | None, sent_tokens: int) -> Overflow | None:
    """The overflow that `error` reports, whose sizes are then remembered."""
    if error is None:
        return None
    refusal = overflows.overflow_in(error["status"], error["body"])
    if refusal is None:
        view.say("`error` is no context overflow, so shrinking would not mend it.")
    else:
        if refusal.window:
            view.remember(window=refusal.window)
        if refusal.prompt_tokens:
            view.remember(gauge=[sent_tokens, refusal.prompt_tokens])
    return refusal


def _ran_out(finish_reason: str | None, usage: Usage | None, budget: Budget) -> bool:
    """Whether an answer was cut off by the window, and not by its own limit."""
    at_threshold = usage is not None and usage.input + usage.output >= budget.threshold
    return overflows.is_out_of_window(finish_reason) or (overflows.is_cut_off(finish_reason) and at_threshold)


def _outcome(
    action: Action,
    *,
    summary_request: SummaryRequest | None = None,
    reason: StopReason | None = None,
    overflow: bool = False,
) -> dict[str, Any]:
    return {"action": action, "summary_request": summary_request, "reason": reason, "overflow": overflow}
