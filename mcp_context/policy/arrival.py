"""Truncating results before they are first sent, which costs neither cache nor reasoning."""

from mcp_context.config.policy import is_retrieval
from mcp_context.conversation import tokens
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Result, StandIn
from mcp_context.errors import InputError
from mcp_context.policy import cards
from mcp_context.policy.calls import reads_file
from mcp_context.policy.truncate import truncate

_LONGEST_FILE_BYTES = 256 * 1024
_SHORTEST_BYTES = 256


def cut_long_results(view: View, max_bytes: int) -> None:
    """A file that the model asked for is spared here; `squeeze` cuts it if there turns out to be no room."""
    start = min(view.known, view.path.start_of(view.path.rounds))
    plan = cards.Plan()
    for result in _cuttable(view, start):
        if not result.shown and len(result.text) > max_bytes // 4:
            asked_for = result.call is not None and reads_file(result.tool, result.call.call.arguments)
            if not asked_for or _size(result.text) > _LONGEST_FILE_BYTES:
                plan += _cut(view, result, max_bytes)
    cards.carry_out(view, plan)


def newest_round(view: View) -> list[Result]:
    return _cuttable(view, view.path.start_of(view.path.rounds))


def squeeze(view: View, results: list[Result], room: float) -> cards.Plan:
    """Cuts that fit these results into `room` tokens together, taking from the largest first."""
    plan = cards.Plan()
    results = sorted(results, key=lambda result: result.shown_tokens)
    for index, result in enumerate(results):
        share = room / (len(results) - index)
        size, shown = _size(result.shown.text if result.shown else result.text), result.shown_tokens
        cut = cards.Plan()
        while shown > share and size > _SHORTEST_BYTES:
            text_share = (share - result.media_tokens) / max(shown - result.media_tokens, 1)
            size = max(int(size * min(text_share, 0.9)), _SHORTEST_BYTES)
            cut = _cut(view, result, size) or cut
            shown = cut[0][1].tokens if cut else shown
        plan += cut
        room -= shown
    return plan


def _cuttable(view: View, start: int) -> list[Result]:
    if view.frozen:
        start = max(start, view.path.thinkers[-1].position)
    return [
        result
        for entry in view.path.entries[start:]
        for result in entry.results
        if not (entry.hidden_by or result.pinned or (result.shown and result.shown.age))
        if not (view.is_kept(result) or is_retrieval(result.tool))
    ]


def _cut(view: View, result: Result, max_bytes: int) -> cards.Plan:
    try:
        text = truncate(result.text, max_bytes, result.ref, view.pointer)
    except InputError:  # a long hint can leave no room for the marker
        return []
    if text is None:
        return []
    cut = StandIn(text, tokens.count(text) + result.media_tokens, 0)
    return [(result, cut)] if cut.tokens < result.shown_tokens else []


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
