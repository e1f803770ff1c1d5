"""Truncating results before they are first sent, which costs neither cache nor reasoning."""

from mcp_context.config.calls import reads_file
from mcp_context.config.policy import is_retrieval
from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Result
from mcp_context.conversation.decisions import Card, Cut
from mcp_context.conversation.draft import Draft
from mcp_context.errors import InputError
from mcp_context.policy import plans
from mcp_context.policy.plans import Plan
from mcp_context.policy.truncate import truncate

_LONGEST_FILE_BYTES = 256 * 1024
_SHORTEST_BYTES = 256


def cut_long_results(draft: Draft, max_bytes: int) -> None:
    """A file that the model asked for is spared here; `squeeze` cuts it if there turns out to be no room."""
    start = min(draft.layout.known, draft.branch.start_of(draft.branch.rounds))
    plan = Plan()
    for result in _cuttable(draft, start):
        if len(result.facts.text) > max_bytes // 4 and not draft.layout.replacement_of(result):
            asked_for = result.call is not None and reads_file(result.tool, result.call.call.arguments)
            if not asked_for or _size(result.facts.text) > _LONGEST_FILE_BYTES:
                plan += _cut(draft, result, max_bytes)
    plans.carry_out(draft, plan)


def newest_round(draft: Draft) -> list[Result]:
    return _cuttable(draft, draft.branch.start_of(draft.branch.rounds))


def squeeze(draft: Draft, results: list[Result], room: float) -> Plan:
    """Cuts that fit these results into `room` tokens together, taking from the largest first."""
    plan, layout = Plan(), draft.layout
    results = sorted(results, key=layout.tokens_of)
    for index, result in enumerate(results):
        share, media = room / (len(results) - index), result.facts.media_tokens
        size, shown = _size((layout.replacement_of(result) or result.facts).text), layout.tokens_of(result)
        cut = Plan()
        while shown > share and size > _SHORTEST_BYTES:
            text_share = (share - media) / max(shown - media, 1)
            size = max(int(size * min(text_share, 0.9)), _SHORTEST_BYTES)
            cut = _cut(draft, result, size) or cut
            shown = cut[0][1].tokens if cut else shown
        plan += cut
        room -= shown
    return plan


def _cuttable(draft: Draft, start: int) -> list[Result]:
    if draft.edits_are_unsafe:
        start = max(start, draft.branch.with_thinking[-1].position)
    return [
        result
        for entry in draft.branch.entries[start:]
        if not draft.layout.span_over(entry)
        for result in entry.results
        if not (result.facts.pinned or isinstance(draft.layout.replacement_of(result), Card))
        if not (draft.is_kept(result) or is_retrieval(result.tool))
    ]


def _cut(draft: Draft, result: Result, max_bytes: int) -> Plan:
    facts = result.facts
    try:
        text = truncate(facts.text, max_bytes, facts.ref, draft.pointer)
    except InputError:  # a long hint can leave no room for the marker
        return []
    if text is None:
        return []
    cut = Cut(text, tokens.count(text) + facts.media_tokens)
    return [(result, cut)] if cut.tokens < draft.layout.tokens_of(result) else []


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
