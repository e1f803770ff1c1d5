"""`list`, `show` and `read`. They load neither the engine nor the SDK, to start quickly."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mcp_context.cli import terminal
from mcp_context.cli.options import AllOption, JsonOption, NamespaceOption, StoreOption
from mcp_context.cli.scope import Held, open_scope
from mcp_context.cli.terminal import counted, note, one_line, say, say_json
from mcp_context.errors import InputError
from mcp_context.store import originals
from mcp_context.store.records import Record, describe

if TYPE_CHECKING:
    from mcp_context.savings.totals import Totals

app = typer.Typer()

_PREVIEW_LINES, _PREVIEW_CHARS = 4, 160
_HOW_TO_FILL = "`mcp-context run HOST`, `mcp-context install HOST` and `mcp-context import` fill it."


@app.command("list")
def list_conversations(
    everything: AllOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """List the stored conversations, last used first, each with an estimate of what it saved."""
    from mcp_context.savings.totals import Totals

    with open_scope(store, namespace, everything) as scope:
        held = scope.conversations()
        totals = Totals(scope.store, held)
        if as_json:
            say_json([each.as_json() | {"savings": _savings_of(each, totals)} for each in held])
        elif held:
            scope.say(held, [totals.brief(space, each.name) for space, each in held])
    advice = scope.elsewhere or ("" if held else f" {_HOW_TO_FILL}")
    note(f"{counted(len(held), 'conversation')} in {scope}.{advice}")


@app.command()
def show(
    conversation: Annotated[str, Argument(help="A name from `list`.")],
    full: Annotated[bool, Option("--full", help="Whole texts, not their first lines.")] = False,
    everything: AllOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Show a conversation's originals in order, each with its ref."""
    with open_scope(store, namespace, everything) as scope:
        held = scope.named(conversation)
        records = scope.store.records(held.conversation)
        if as_json:
            stored = list(records)
            messages = list(originals.messages(record for record in stored if record.kind != "output"))
            outputs = list(originals.messages(record for record in stored if record.kind == "output"))
            say_json(held.as_json() | {"messages": messages, "outputs": outputs})
            return
        scope.say([held])
        for record in records:
            if record.ref and (lines := _lines(record.text()) + _attachments(record)):
                say(f"\n{record.ref}  {one_line(describe(record))}")
                shown = lines if full else [_clipped(line) for line in lines[:_PREVIEW_LINES]]
                say("\n".join(f"    {line}" for line in shown))
                if len(shown) < len(lines):
                    say(f"    … {counted(len(lines) - len(shown), 'more line')}")


@app.command()
def read(
    ref: Annotated[str, Argument(help="From a placeholder, `show` or `grep`.")],
    line: Annotated[int, Option(min=1, help="The first line.")] = 1,
    lines: Annotated[int | None, Option(min=1, help="How many lines. By default, all.")] = None,
    everything: AllOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Print one original: exactly into a file or a pipe, and with control codes spelled out on a terminal."""
    with open_scope(store, namespace, everything) as scope:
        held, seq = scope.holding(ref)
        record = next(scope.store.records(held.conversation, seq, seq + 1))
    whole = record.text()
    total = max(len(_lines(whole)), 1)
    if line > total:
        raise InputError(f"--line {line} is out of range: this original has lines 1 to {total}.")
    *wanted, rest = whole.split("\n", line - 1)[-1].split("\n", min(lines or 0, total))
    text = "".join(f"{each}\n" for each in wanted) + (rest if len(wanted) != lines else "")
    if as_json:
        media = [{"mime": part.mime, "base64": part.data} for part in record.parts() if part.mime]
        say_json(held.origin_of(record) | {"line": line, "total_lines": total, "text": text, "media": media})
        return
    note("\n".join([held.heading_of(record), *(f"{each} --json gives its data." for each in _attachments(record))]))
    terminal.say_exactly(text)


def _savings_of(held: Held, totals: "Totals") -> dict[str, object] | None:
    key = held.namespace, held.conversation.name
    parts = (each for each in totals.parts if key in each.by_conversation)
    return next((each.by_conversation[key].as_json() | {"shadow": each.shadow} for each in parts), None)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _clipped(line: str) -> str:
    return line if len(line) <= _PREVIEW_CHARS else f"{line[:_PREVIEW_CHARS]}…"


def _attachments(record: Record) -> list[str]:
    return [f"[{one_line(part.mime[:40])}]" for part in record.parts() if part.mime]
