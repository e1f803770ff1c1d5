"""The `mcp-context` command. It loads only the module of the command that is run, so that each starts quickly."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from mcp_context.errors import ContextError

COMMANDS = {
    "serve": "serve",
    **dict.fromkeys(["install", "uninstall", "doctor"], "install"),
    **dict.fromkeys(["list", "show", "grep", "read", "stats"], "browse"),
    **dict.fromkeys(["import", "export"], "transfer"),
    **dict.fromkeys(["delete", "gc"], "cleanup"),
    **dict.fromkeys(["fold", "prune", "truncate"], "filters"),
    "replay": "replay",
}
"""For each command, the module of this package whose `app` holds it."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Typer's own tracebacks can show local variables, which hold conversations and tokens.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    wanted = COMMANDS.get(arguments[0]) if arguments else None
    for module in [wanted] if wanted else dict.fromkeys(COMMANDS.values()):
        app.add_typer(import_module(f"{__name__}.{module}").app)
    try:
        app(arguments, prog_name="mcp-context")
    except ContextError as error:
        typer.echo(f"mcp-context: {error}", err=True)
        sys.exit(2)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("mcp-context"))
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Take old tool output out of an agent's requests, keep it on disk, and get it back."""
