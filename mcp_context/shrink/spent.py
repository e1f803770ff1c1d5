"""How `fit_context` folds below its threshold: result by result, when it pays."""

from collections.abc import Mapping
from typing import Any

from mcp_context.shrink import fold
from mcp_context.shrink.view import View


def fold_spent(view: View, keep_rounds: int, cache: Mapping[str, Any] | None) -> None:
    fold.fold(view, keep_rounds, {"timing": "auto", "style": "results", "cache": cache})
