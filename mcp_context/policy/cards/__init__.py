"""A placeholder is an index card: its ref, what the result was, how it ended, and the names visible nowhere else."""

from collections.abc import Iterable

from mcp_context.config.calls import purpose_of, reads_file
from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Result
from mcp_context.conversation.decisions import Card
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.names import VisibleNames, names_in
from mcp_context.conversation.pointers import FOLDED
from mcp_context.policy.cards.body import body_of
from mcp_context.policy.cards.contents import described, in_outline
from mcp_context.policy.cards.names import pick_names
from mcp_context.policy.plans import Plan

_FRAME_TOKENS = 18
_SHARE, _SHARE_OF_OUTPUT = 10, 12
"""A card gets one token for this many in its result. A model comes back for names in a file, seldom in a log."""
_LEAST_TOKENS, _MOST_TOKENS = 12, 1000
_ONE_PAGE_TOKENS = 2000
"""Up to here one call reads it all back, so its size would tell the model nothing."""
_MOST_TOKENS_FOR_JSON = 100
"""Its keys say what a query can get."""


def likely_gain(draft: Draft, result: Result) -> int:
    """The tokens that a card would save, without the work of writing it."""
    size = draft.layout.tokens_of(result)
    return size - size // 16 - _FRAME_TOKENS


def names_for(draft: Draft, result: Result, visible: VisibleNames) -> list[str]:
    return pick_names(draft.names.of(result.facts), visible, _budget(draft, result), result.facts.text)


def write_cards(draft: Draft, results: Iterable[Result], recent_rounds: int) -> Plan:
    """Cards for the results that they make smaller. A rewind lifts a card once it is among the `recent_rounds`."""
    leaving = dict.fromkeys(results)
    if not leaving:
        return []
    visible = draft.names.without(leaving)
    plan = Plan()
    # A name that several results share goes to the newest.
    for result in reversed(leaving):
        facts, earlier = result.facts, draft.decisions.cards.get(result.facts)
        text = earlier.text if earlier else _card_text(draft, result, visible)
        card = Card(text, tokens.count(text), max(min(draft.branch.age_of(result.entry), recent_rounds), 1))
        if card.tokens < draft.layout.tokens_of(result) and (facts.media_tokens or len(text) < len(facts.text)):
            plan.append((result, card))
    return plan[::-1]


def _card_text(draft: Draft, result: Result, visible: VisibleNames) -> str:
    facts, body, budget = result.facts, body_of(result), _budget(draft, result)
    names = draft.names.of(facts)
    if body.value is not None:
        budget = min(budget, _MOST_TOKENS_FOR_JSON)
    pieces = described(result, body, visible, budget, labelled=_has_siblings(draft, result))
    said = "; ".join(pieces)
    visible.add(names_in(said))
    # What is said holds names too, so it takes some of their room.
    if picked := pick_names(names, visible, max(budget - tokens.count(said) // 2, _LEAST_TOKENS), body.text):
        pieces.append(f"names: {' '.join(picked)}")
    if not pieces and not facts.private:
        pieces = in_outline(body, is_file=bool(result.call and reads_file(result.tool, result.call.call.arguments)))
    size = f"{facts.tokens} tokens " if facts.tokens >= _ONE_PAGE_TOKENS else ""
    opening = f"{FOLDED}{size}{'with media ' * bool(facts.media_tokens)}{draft.pointer.to(facts.ref)}"
    return f"{opening}{'; ' if draft.pointer.hint else ' '}{'; '.join(pieces)}]" if pieces else f"{opening}]"


def _has_siblings(draft: Draft, result: Result) -> bool:
    """After parallel calls, a model would otherwise have to count to tell which result is which."""
    position = result.entry.position
    return sum(len(entry.results) for entry in draft.branch.entries[max(position - 1, 0) : position + 2]) > 1


def _budget(draft: Draft, result: Result) -> int:
    size = draft.layout.tokens_of(result) - result.facts.media_tokens
    purpose, _ = purpose_of(result.tool, result.call.call.arguments if result.call else None)
    return min(max(size // (_SHARE_OF_OUTPUT if purpose == "output" else _SHARE), _LEAST_TOKENS), _MOST_TOKENS)
