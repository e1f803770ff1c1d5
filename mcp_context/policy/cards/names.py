"""Choosing the names for an index card."""

from functools import lru_cache

from mcp_context.conversation import tokens
from mcp_context.conversation.names import VisibleNames


def pick_names(names: dict[str, int], visible: VisibleNames, budget: int) -> list[str]:
    """As many of the names that are out of sight as `budget` tokens hold. They become visible."""
    missing = visible.missing(names)
    chosen = set()
    # Frequent names matter most, and short ones leave room for more.
    for name in sorted(missing, key=lambda name: len(name) / names[name])[:budget]:
        if budget < 2:
            break
        if (cost := _cost(name)) <= budget:
            chosen.add(name)
            budget -= cost
    visible.add(chosen)
    return [name for name in missing if name in chosen]


@lru_cache(maxsize=4096)
def _cost(name: str) -> int:
    return tokens.count(f" {name}")
