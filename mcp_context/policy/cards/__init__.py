"""A placeholder is an index card: the result's size, its ref, and the names in it that are visible nowhere else."""

from collections.abc import Iterable

from mcp_context.conversation import tokens
from mcp_context.conversation.draft import View
from mcp_context.conversation.facts import Result, StandIn
from mcp_context.conversation.names import Visible, names_of
from mcp_context.policy.cards.names import pick_names

OPENING = "[Folded "
_FRAME_TOKENS = 18
_MOST_NAME_TOKENS = 1000

Plan = list[tuple[Result, StandIn]]


def likely_gain(result: Result) -> int:
    """The tokens that a card would save, without the work of writing it."""
    size = result.shown_tokens
    return size - size // 16 - _FRAME_TOKENS


def name_budget(result: Result) -> int:
    return min(max((result.shown_tokens - result.media_tokens) // 10, 12), _MOST_NAME_TOKENS)


def write_cards(view: View, results: Iterable[Result], window: int) -> Plan:
    """Cards for the results that they make smaller. A rewind lifts a card once it is among the last `window` rounds."""
    leaving = dict.fromkeys(results)
    if not leaving:
        return []
    visible = view.sight.without(leaving)
    plan = []
    # A name that several results share goes to the newest.
    for result in reversed(leaving):
        age = max(min(view.age_of(result), window), 1)
        card = result.card._replace(age=age) if result.card else _card(view, result, visible, age)
        if card.tokens < result.shown_tokens and (result.media_tokens or len(card.text) < len(result.text)):
            plan.append((result, card))
    return plan[::-1]


def gain_of(plan: Plan) -> int:
    return sum(result.shown_tokens - stand_in.tokens for result, stand_in in plan)


def carry_out(view: View, plan: Plan) -> None:
    for result, stand_in in plan:
        view.replace(result, stand_in)
        result.names = None  # only a rewind would need them again
    if plan:
        view.refresh()


def _card(view: View, result: Result, visible: Visible, age: int) -> StandIn:
    names = pick_names(names_of(result), visible, name_budget(result))
    size = f"{result.tokens} tokens{' with media' if result.media_tokens else ''}"
    text = f"{OPENING}{size} {view.pointer.to(result.ref)}{' names: ' if names else ''}{' '.join(names)}]"
    return StandIn(text, tokens.count(text), age)
