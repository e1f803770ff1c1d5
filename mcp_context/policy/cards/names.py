"""Choosing the names for an index card."""

from mcp_context.conversation.names import VisibleNames
from mcp_context.policy.cards.wording import cost_of, is_long_winded


def pick_names(names: dict[str, int], visible: VisibleNames, budget: int) -> list[str]:
    """As many of the names that are out of sight as `budget` tokens hold. They become visible."""
    missing = [name for name in visible.missing(names) if not is_long_winded(name)]
    chosen = set()
    # Frequent names matter most, and short ones leave room for more.
    for name in sorted(missing, key=lambda name: len(name) / names[name])[: max(budget, 0)]:
        if budget < 2:
            break
        if (cost := cost_of(name)) <= budget:
            chosen.add(name)
            budget -= cost
    visible.add(chosen)
    return [name for name in missing if name in chosen]
