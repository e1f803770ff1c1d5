"""What still applies when the messages that said it are replaced: instructions, kept results and the user's words.

A model that writes a summary may drop or reword these, so they are repeated after it, verbatim.
"""

from mcp_context.conversation import tokens
from mcp_context.conversation.branch import Entry, Result
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.kinds import Kind
from mcp_context.formats.parts import text_of
from mcp_context.store.records import call_label

_MOST_POINTERS = 20


def still_in_force(draft: Draft, replaced: list[Entry], budget: float) -> list[str]:
    """In order. What does not fit in `budget` tokens, counting from the newest, is pointed at."""
    sections: list[str] = []
    pointers, seen = 0, set()
    for result in (result for entry in reversed(replaced) for result in reversed(entry.results)):
        arguments = result.call.call.text if result.call else ""
        if draft.kind_of(result) not in (Kind.INSTRUCTION, Kind.KEPT) or (result.tool, arguments) in seen:
            continue
        seen.add((result.tool, arguments))
        pointer = draft.pointer.to(result.facts.ref)
        whole = f"[Still in force, {pointer}:]\n{_written_out(result, arguments)}"
        if (size := tokens.count(whole)) <= budget:
            sections.append(whole)
            budget -= size
        elif (pointers := pointers + 1) <= _MOST_POINTERS:
            sections.append(
                f"[Still in force, but too long to repeat: {result.tool}({call_label(arguments)}) {pointer}]"
            )
    return sections[::-1]


def latest_prompt(draft: Draft, replaced: list[Entry], budget: float) -> list[str]:
    prompt = next((entry for entry in reversed(draft.branch.entries) if entry.is_prompt), None)
    if prompt is None or not replaced[0].position <= prompt.position <= replaced[-1].position:
        return []
    pointer = draft.pointer.to(prompt.facts.ref)
    if prompt.facts.tokens > budget:
        return [f"[The user's latest message is too long to repeat: {pointer}]"]
    return [f"[The user's latest message, {pointer}:]\n{text_of(prompt.facts.original.reading.said)}"]


def _written_out(result: Result, arguments: str) -> str:
    """With the whole call, since a to-do list is in its arguments."""
    return f"{result.tool}({arguments})\n{result.facts.text}"
