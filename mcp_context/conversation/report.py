"""What a reply says about the call: its note, and its edits for a caller with a cursor."""

from collections.abc import Callable

from mcp_context import jsontext
from mcp_context.conversation.draft import View
from mcp_context.conversation.lines import common_prefix
from mcp_context.formats.base import Message
from mcp_context.formats.models import binds_thinking
from mcp_context.replies import Edit


def refs_taken_out(view: View) -> list[str]:
    results = [result for result, _ in view.decisions.stand_ins]
    for span in view.decisions.spans:
        results += (result for entry in span.entries for result in entry.results if not result.card)
    return list(dict.fromkeys(result.ref for result in results))


def note(view: View, is_deleted: Callable[[str], bool]) -> str:
    decisions, path = view.decisions, view.path
    done = {
        "Truncated {} result{}.": len({result for result, stand_in in decisions.stand_ins if not stand_in.age}),
        "Folded {} result{}.": sum(bool(stand_in.age) for _, stand_in in decisions.stand_ins),
        "Replaced {} round{} with notes.": sum(bool(span.age) for span in decisions.spans),
        "Put a summary in place of {} message{}.": sum(len(span.entries) for span in decisions.spans if not span.age),
        "Removed the thinking that this invalidates from {} message{}.": len(decisions.unthought),
    }
    notes = [text.format(count, "s" * (count > 1)) for text, count in done.items() if count]
    if decisions.unthought and binds_thinking(view.model) is None:
        notes.append("Naming the model in `model` allows more: folds inside tool loops, and thinking kept where valid.")
    notes += view.notes
    if path.orphans:
        first = next(iter(path.orphans)).entry.line
        notes.append(f"Orphan results, which answer no call, pass through: {len(path.orphans)}, from message {first}.")
    if path.unanswered:
        first = next(iter(path.unanswered)).entry.line
        notes.append(f"Orphan calls, which have no result, pass through: {len(path.unanswered)}, from message {first}.")
    if path.foreign:
        state = (
            "were deleted for good"
            if is_deleted(next(iter(path.foreign)).foreign or "")
            else "are stored with that one"
        )
        notes.append(
            f"{len(path.foreign)} placeholders are from another or earlier conversation; their originals {state}."
        )
    return " ".join(notes) or "Nothing needed to change."


def edits_between(old: list[Message], new: list[Message], start: int) -> list[Edit]:
    """Both lists are the part of an array from index `start` on."""
    if len(old) == len(new):
        changed = (index for index, (before, after) in enumerate(zip(old, new, strict=True)) if before != after)
        return [{"start": start + index, "delete": 1, "insert": [jsontext.copied(new[index])]} for index in changed]
    head = common_prefix(old, new)
    tail = common_prefix(old[head:][::-1], new[head:][::-1])
    insert = [jsontext.copied(message) for message in new[head : len(new) - tail]]
    return [{"start": start + head, "delete": len(old) - head - tail, "insert": insert}]
