"""Truncating results before they are first sent, which costs neither cache nor reasoning."""

from mcp_context.config.calls import reads_file
from mcp_context.config.policy import is_retrieval
from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Result
from mcp_context.conversation.decisions import Cut
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.render import shows_media
from mcp_context.errors import InputError
from mcp_context.policy import lossless, plans
from mcp_context.policy.cards.body import structured_value
from mcp_context.policy.cuts import truncate
from mcp_context.policy.cuts.gaps import size_of
from mcp_context.policy.plans import Plan

_LONGEST_FILE_BYTES = 256 * 1024
_SHORTEST_BYTES = 256
# What a result must save to be worth a ref and a spelling that is not the tool's own.
_LEAST_SAVED_TOKENS, _LEAST_SAVED_SHARE = 100, 0.15


def cut_long_results(draft: Draft, max_bytes: int) -> None:
    """A file that the model asked for is spared here; `squeeze` cuts it if there turns out to be no room."""
    start = min(draft.layout.known, draft.branch.start_of(draft.branch.rounds))
    plan = Plan()
    for result in _cuttable(draft, start):
        facts = result.facts
        if draft.layout.replacement_of(result):
            continue
        if tightened := _tightened(draft, result, max_bytes):
            plan += tightened
        elif len(facts.text) > max_bytes // 4 and (not _is_file(result) or size_of(facts.text) > _LONGEST_FILE_BYTES):
            plan += _replaced_by(draft, result, _truncated(draft, facts.text, max_bytes, facts.ref, result))
    plans.carry_out(draft, plan)


def _tightened(draft: Draft, result: Result, max_bytes: int) -> Plan:
    """Only in the newest round, which no provider has cached yet, and only if all of it then fits."""
    facts, call = result.facts, result.call and result.call.call
    if draft.branch.age_of(result.entry) or facts.tokens < 2 * _LEAST_SAVED_TOKENS or len(facts.text) > 8 * max_bytes:
        return []
    if not call or lossless.may_be_edited(call.tool, call.arguments) or structured_value(result) is not None:
        return []
    text = lossless.tightened(call.tool, facts.text, facts.ref, draft.pointer)
    plan = _replaced_by(draft, result, text) if text and size_of(text) <= max_bytes else []
    return plan if plans.gain_of(draft, plan) >= max(_LEAST_SAVED_TOKENS, _LEAST_SAVED_SHARE * facts.tokens) else []


def _is_file(result: Result) -> bool:
    return result.call is not None and reads_file(result.tool, result.call.call.arguments)


def squeeze_newest(draft: Draft, total: float, at_least: float) -> None:
    """Cut the newest round so that the request has `total` tokens, but leave the round `at_least` so many."""
    newest = _cuttable(draft, draft.branch.start_of(draft.branch.rounds))
    rest = draft.tokens - sum(map(draft.layout.tokens_of, newest))
    plans.carry_out(draft, squeeze(draft, newest, max(total - rest, at_least)))


def squeeze(draft: Draft, results: list[Result], room: float) -> Plan:
    """Cuts that fit these results into `room` tokens together, taking from the largest first."""
    plan, layout = Plan(), draft.layout
    results = sorted(results, key=layout.tokens_of)
    for index, result in enumerate(results):
        facts, share = result.facts, room / (len(results) - index)
        if layout.tokens_of(result) > share:
            keeps_media = shows_media(layout.replacement_of(result))
            media = facts.media_tokens if keeps_media else tokens.count(_in_place_of_media(draft, result))
            text = cut_to_tokens(draft, facts.text, facts.ref, facts.tokens - facts.media_tokens, share - media, result)
            plan += _replaced_by(draft, result, text)
        room -= plan[-1][1].tokens if plan and plan[-1][0] is result else layout.tokens_of(result)
    return plan


def cut_to_tokens(
    draft: Draft, text: str, ref: str, size: int, most: float, result: Result | None = None
) -> str | None:
    """A text of about `size` tokens cut to `most`, or as near as a cut gets. None if it needs no cut, or has none."""
    cut, max_bytes = None, size_of(text)
    while size > most and max_bytes > _SHORTEST_BYTES:
        max_bytes = max(int(max_bytes * min(most / max(size, 1), 0.9)), _SHORTEST_BYTES)
        if shorter := _truncated(draft, text, max_bytes, ref, result):
            cut, size = shorter, tokens.count(shorter)
    return cut


def is_spared(draft: Draft, result: Result) -> bool:
    """Whether it stays uncut while the request can be sent with it."""
    return draft.is_kept(result) or is_retrieval(result.tool, result.call and result.call.call.arguments)


def _cuttable(draft: Draft, start: int) -> list[Result]:
    if draft.edits_are_unsafe:
        start = max(start, draft.branch.with_thinking[-1].position)
    return [
        result
        for entry in draft.layout.shown_from(start)
        if entry.role != "model"  # it has already seen what the provider ran for it
        for result in entry.results
        if isinstance(draft.layout.replacement_of(result), Cut | None) and not is_spared(draft, result)
    ]


def _replaced_by(draft: Draft, result: Result, text: str | None) -> Plan:
    if text is None:
        return []
    keeps_media = shows_media(draft.layout.replacement_of(result))
    text += "" if keeps_media else _in_place_of_media(draft, result)
    cut = Cut(text, tokens.count(text) + (result.facts.media_tokens if keeps_media else 0), keeps_media)
    return [(result, cut)] if cut.tokens < draft.layout.tokens_of(result) else []


def _in_place_of_media(draft: Draft, result: Result) -> str:
    return f"\n{draft.pointer.to_media(result.facts.ref)}" if result.facts.media_tokens else ""


def _truncated(draft: Draft, text: str, max_bytes: int, ref: str, result: Result | None) -> str | None:
    """A text that is no result is the user's paste, which like a file is cut as it is written."""
    value, is_file = (structured_value(result), _is_file(result)) if result else (None, True)
    try:
        return truncate(text, max_bytes, ref, draft.pointer, value=value, is_file=is_file)
    except InputError:  # a long hint can leave no room for the marker
        return None
