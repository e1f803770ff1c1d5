"""A placeholder is an index card: the result's size, its ref, and the names in it that are visible nowhere else."""

from collections.abc import Iterable

from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Result
from mcp_context.conversation.decisions import Card
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.names import VisibleNames
from mcp_context.conversation.pointers import FOLDED
from mcp_context.policy.cards.names import pick_names
from mcp_context.policy.plans import Plan

_FRAME_TOKENS = 18
_MOST_NAME_TOKENS = 1000


def likely_gain(draft: Draft, result: Result) -> int:
    """The tokens that a card would save, without the work of writing it."""
    size = draft.layout.tokens_of(result)
    return size - size // 16 - _FRAME_TOKENS


def names_for(draft: Draft, result: Result, visible: VisibleNames) -> list[str]:
    budget = min(max((draft.layout.tokens_of(result) - result.facts.media_tokens) // 10, 12), _MOST_NAME_TOKENS)
    return pick_names(draft.names.of(result.facts), visible, budget)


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
    facts, names = result.facts, names_for(draft, result, visible)
    size = f"{facts.tokens} tokens{' with media' if facts.media_tokens else ''}"
    return f"{FOLDED}{size} {draft.pointer.to(facts.ref)}{' names: ' if names else ''}{' '.join(names)}]"
