"""`replay`: what would this save me? It works on a store in memory, so the user's own is not touched."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mcp_context.cli import terminal
from mcp_context.cli.files import expect_input, note_bad_lines, private_file
from mcp_context.cli.options import FormatOption, JsonOption
from mcp_context.errors import InputError
from mcp_context.transcripts import open_rows, transcripts

app = typer.Typer()


@app.command()
def replay(
    file: Annotated[Path, Argument(help="A Claude Code or Codex log, a message array, or - for standard input.")],
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with a chart and each fold.")] = None,
    tool: Annotated[
        Literal["fit_context", "fold_history"], Option(help="What to call before each request.")
    ] = "fit_context",
    keep_rounds: Annotated[
        int | None, Option(min=1, help="For folding, and for the sliding window. By default, 7.")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="By default, the one that the file names.")] = None,
    context_window: Annotated[
        int, Option(min=1, metavar="TOKENS", help="`fit_context` prunes as a request nears it.")
    ] = 1_000_000,
    cache_read: Annotated[float, Option(min=0, help="Price of a cached token, where plain input is 1.")] = 0.1,
    cache_write: Annotated[float, Option(min=0.01, help="Price of caching a token, likewise.")] = 1.25,
    format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what mcp-context would have saved on a conversation. Nothing is stored, and no model is called."""
    from mcp_context.config.settings import Settings
    from mcp_context.replay.meter import Prices
    from mcp_context.savings.measure import Setup, measure
    from mcp_context.savings.page import page
    from mcp_context.savings.report import HEAD

    if not (keep_rounds := Settings.load(keep_rounds=keep_rounds).keep_rounds):
        raise InputError("MCP_CONTEXT_KEEP_ROUNDS is 0, which turns folding off. Pass --keep-rounds.")
    expect_input(file)
    with open_rows(file) as rows:
        found = transcripts(rows, required=True)
    note_bad_lines(file, rows.bad)
    setup = Setup(tool, keep_rounds, model, context_window, Prices(cache_read, cache_write), format)
    report = measure(found[0], file.name, setup, partial(terminal.progress, "Replaying"))
    if html:
        with private_file(html, spare=file) as written:
            written.write(page(report))
    if as_json:
        ways = {way.key: way.as_json() for way in report.ways}
        folds = [step.request for step in report.steps if step.folded]
        terminal.say_json({"requests": report.requests, **ways, "folds_at": folds, "notes": report.notes})
    else:
        terminal.say(f"{terminal.one_line(report.source)}\n")
        terminal.say_table(HEAD, [way.row() for way in report.ways], "<" + ">" * (len(HEAD) - 1))
        terminal.say(f"\n{report.headline}\n{report.caveat}".rstrip() + "\n")
        terminal.say("\n".join(f"- {terminal.one_line(note)}" for note in report.notes))
    if html:
        terminal.note(f"Wrote {html}. It holds the conversation's tool output, so read it before you share it.")
