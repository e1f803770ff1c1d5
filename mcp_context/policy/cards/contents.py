"""What a card says of a result, by the result's kind."""

import re

from mcp_context.config.calls import command_of, is_shell, purpose_of
from mcp_context.conversation.branch import Result
from mcp_context.conversation.names import VisibleNames
from mcp_context.formats.base import Call
from mcp_context.policy.cards import outcome, outline, records
from mcp_context.policy.cards.body import Body
from mcp_context.policy.cards.wording import quoted

_LABEL_TOKENS = 7
_ERROR_TOKENS = 20
_LEAST_TOKENS = 8
_LOOKS = re.compile(r"(?:cd \S+ && )?(?:ls|find|grep|rg|git (?:log|diff|show|status))\b")
_DOCUMENTS = (".md", ".mdx", ".rst", ".txt", ".html", ".htm")


def described(result: Result, body: Body, visible: VisibleNames, budget: int, labelled: bool) -> list[str]:
    """Which result it is, how it ended and what is in it. It leaves about half of `budget` for names."""
    call = result.call.call if result.call else Call("", result.tool, None, "")
    purpose, file = purpose_of(call.tool, call.arguments)
    budget = max(budget // 2, _LEAST_TOKENS)
    is_command = is_shell(call.tool) or body.exit_code is not None
    ending = "" if body.value is not None and not body.failed else outcome.ending_of(result, body)
    succeeded, only_looks = body.exit_code == 0, purpose == "code" or file or _LOOKS.match(command_of(call.arguments))
    pieces = [
        outcome.with_status(body, ending, _ERROR_TOKENS) or ("exit 0" if succeeded and not only_looks else ""),
    ]
    if body.failed or "fail" in ending.lower():
        error = outcome.first_error(body)
        pieces.append(quoted(error, _ERROR_TOKENS) if error not in ending and budget > _LEAST_TOKENS else "")
    elif body.value is not None:
        pieces += records.described(body.value, budget)
    elif files := outline.diffed_files(body.text, budget):
        pieces.append(f"diff of {files}")
    elif outline.is_page(body.text) or (file or "").lower().endswith(_DOCUMENTS):
        pieces.append(outline.headings(body.text, budget))
    elif (file or "").lower().endswith((".csv", ".tsv")) and _first_line(call) == 1:
        pieces.append(outline.table(body.text, budget))
    elif purpose == "code":
        definitions = outline.definitions(
            body.text, _first_line(call) if file else None, visible, max(budget * 2 // 3, 12)
        )
        pieces.append(definitions and f"defines {definitions}")
    elif purpose == "other" and not (is_command or ending):
        pieces.append(outline.headings(body.text, budget))
    # A card is stored, and the arguments of a private call are not.
    if (labelled or (file and purpose == "code")) and not result.facts.private:
        pieces.insert(0, outcome.label_of(call, _LABEL_TOKENS))
    return [piece for piece in pieces if piece]


def in_outline(body: Body, *, is_file: bool) -> list[str]:
    """For a result of which there is nothing else to say. A file's last line is not how the call ended."""
    lines = body.text.strip().splitlines()
    if is_file and len(lines) > 1:
        return [f"{len(lines)} lines"]
    size = f"{len(lines)} lines, ending: " if len(lines) > 1 else ""
    return [size + quoted(lines[-1], _LEAST_TOKENS)] if lines else []


def _first_line(call: Call) -> int | None:
    """The line of the file at which the result starts, where that is certain."""
    first, _ = outcome.lines_asked_for(call)
    words = command_of(call.arguments).split()
    files = [word for word in words[3 * (words[:1] == ["cd"]) :] if "." in word]
    return None if len(files) > 1 or "tail" in words or ("sed" in words and not first) else first or 1
