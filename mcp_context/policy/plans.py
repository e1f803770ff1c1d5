"""A plan is a list of replacements that can be weighed before any of them is made."""

from mcp_context.conversation.branch import Result
from mcp_context.conversation.decisions import Replacement
from mcp_context.conversation.draft import Draft

Plan = list[tuple[Result, Replacement]]


def gain_of(draft: Draft, plan: Plan) -> int:
    return sum(draft.layout.tokens_of(result) - replacement.tokens for result, replacement in plan)


def carry_out(draft: Draft, plan: Plan) -> None:
    for result, replacement in plan:
        draft.replace(result.facts, replacement)
    if plan:
        draft.refresh()
