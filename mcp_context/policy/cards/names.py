"""Choosing the names for an index card."""

from mcp_context.conversation.names import VisibleNames
from mcp_context.policy.cards.wording import cost_of, is_long_winded


def pick_names(names: dict[str, int], visible: VisibleNames, budget: int, text: str) -> list[str]:
    """As many of the names that are out of sight as `budget` tokens hold. They become visible.

    `text` is what the result says. A name from the frame around that is left out.
    """
    missing = [name for name in visible.missing(names) if not is_long_winded(name)]
    chosen = set()
    # Frequent names matter most, and short ones leave room for more.
    for name in sorted(missing, key=lambda name: len(name) / names[name])[: max(budget, 0)]:
        if budget < 2:
            break
        if (cost := cost_of(name)) <= budget and _stands_whole_in(text, name):
            chosen.add(name)
            budget -= cost
    visible.add(chosen)
    return [name for name in missing if name in chosen]


def _stands_whole_in(text: str, name: str) -> bool:
    """Not as a piece of an id, as `8f3a2b` is in `ord-8f3a2b`, nor with the end of an escape, as in `%20error`."""
    at = text.find(name)
    if name[0].isdigit() and text[at - 1 : at] in ("%", "\\"):
        return False
    is_joined = "-" in (text[at - 1 : at], text[at + len(name) : at + len(name) + 1])
    return at >= 0 and not (is_joined and "_" not in name and any(map(str.isdigit, name)))
