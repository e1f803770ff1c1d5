"""`stats`: what was saved, and what the store holds."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mcp_context.cli import terminal
from mcp_context.cli.files import private_file
from mcp_context.cli.options import AllOption, JsonOption, NamespaceOption, StoreOption
from mcp_context.cli.scope import open_scope
from mcp_context.cli.terminal import one_line, say
from mcp_context.savings import statement
from mcp_context.savings.stats_page import page
from mcp_context.savings.totals import Totals

app = typer.Typer()


@app.command()
def stats(
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with a chart.")] = None,
    everything: AllOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Say what was saved, by day, model and conversation, and how much disk the store takes."""
    with open_scope(store, namespace, everything) as scope:
        held = {space: scope.store.conversations(space) for space in scope.namespaces}
        totals = Totals(scope.store, ((space, each) for space, found in held.items() for each in found))
        disk = scope.store.database.disk_bytes() if scope.exists else 0
    if html:
        with private_file(html, spare=Path(scope.location)) as written:
            written.write(page(totals, f"Savings in {scope}"))
        terminal.note(f"Wrote {html}.")
    stored = {
        space: {"conversations": len(found), "bytes": sum(each.size for each in found)} for space, found in held.items()
    }
    if as_json:
        first, *others = totals.parts or [totals.real]
        terminal.say_json(
            {"store": scope.location, "disk_bytes": disk, "here": scope.here, "namespaces": stored}
            | {"savings": first.as_json(), "shadow_savings": others[0].as_json() if others else None}
            | {"cut_on_arrival": {"results": totals.cut_results, "tokens": sum(totals.cut_tokens.values())}}
        )
        return
    _say_savings(totals)
    rows = [
        (scope.label(space), f"{row['conversations']:,}", terminal.size(row["bytes"])) for space, row in stored.items()
    ]
    terminal.say_table(("Namespace", "Conversations", "Originals"), rows, "<>>")
    say(f"\nThe store is {one_line(scope.location)}, and takes {terminal.size(disk)} in all.{scope.elsewhere}")


def _say_savings(totals: Totals) -> None:
    if not totals.parts:
        say("No requests are on record yet. `mcp-context replay` says what past conversations would have saved.\n")
    for savings in totals.parts:
        say(f"{savings.sentence}\n")
        for head, rows, _, left_out in statement.tables(savings, whole=False):
            terminal.say_table(head, rows, "<" + ">" * (len(head) - 1))
            say(left_out and f"{left_out}\n")
    if notes := statement.notes(totals):
        say("".join(f"- {note}\n" for note in notes))
