"""`delete` and `gc`, the only ways in which stored history goes."""

import re
import time
from typing import Annotated

import typer
from typer import Argument, Option

from mcp_context.cli import terminal
from mcp_context.cli.options import AllOption, JsonOption, NamespaceOption, StoreOption
from mcp_context.cli.scope import Held, Scope, open_scope
from mcp_context.cli.terminal import counted, note, size
from mcp_context.errors import InputError

app = typer.Typer()

YesOption = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
DryRunOption = Annotated[bool, Option("--dry-run", "-n", help="Only say what would be removed.")]
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "year": 365 * 86400}
# A bare `m` could be minutes or months, and a wrong guess would delete nearly everything.
_UNITS = {"s": "second", "min": "minute", "h": "hour", "d": "day", "w": "week", "y": "year"}


@app.command()
def delete(
    conversations: Annotated[list[str], Argument(help="Names from `list`.")],
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    everything: Annotated[bool, Option("--all", "-a", help="Look for these names in every namespace.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Remove conversations for good, and free their disk."""
    with open_scope(store, namespace, everything) as scope:
        held = [scope.named(name) for name in dict.fromkeys(conversations)]
        _remove(scope, held, yes=yes, dry_run=dry_run, as_json=as_json)


@app.command()
def gc(
    older_than: Annotated[str, Option(metavar="AGE", help="Since the last use, such as 12h, 30d, 8w or 1y.")],
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    everything: AllOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Remove the conversations that have not been used for some time, and free their disk."""
    cutoff = time.time() - _seconds(older_than)
    with open_scope(store, namespace, everything) as scope:
        held = [each for each in scope.conversations() if each.conversation.used < cutoff]
        note(f"{counted(len(held), 'conversation')} unused for {older_than} in {scope}.{scope.elsewhere}")
        _remove(scope, held, yes=yes, dry_run=dry_run, as_json=as_json, unused_only=True)


def _remove(
    scope: Scope,
    held: list[Held],
    *,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    unused_only: bool = False,
) -> None:
    if held and not as_json:
        scope.say(held)
    what = f"{counted(len(held), 'conversation')} with {size(sum(each.size for _, each in held))} of originals"
    freed = 0
    if held and dry_run:
        note(f"This would delete {what}.")
    elif held:
        if not yes:
            _confirm(f"Delete {what} for good? Placeholders that point there will stop working.")
        if unused_only:  # one may have been resumed while the question stood
            held = [each for each in held if _is_unchanged(scope, each)]
        before = scope.store.database.disk_bytes()
        with terminal.progress("Deleting", None):
            scope.store.delete([each.conversation for each in held])
        freed = max(before - scope.store.database.disk_bytes(), 0)
        note(f"Deleted {counted(len(held), 'conversation')}, which freed {size(freed)} of disk.")
    if as_json:
        terminal.say_json(
            {"conversations": [each.as_json() for each in held], "dry_run": dry_run, "freed_bytes": freed}
        )


def _is_unchanged(scope: Scope, held: Held) -> bool:
    now = scope.store.conversation_by_id(held.conversation.id)
    return now is not None and now.used == held.conversation.used


def _confirm(question: str) -> None:
    note(f"{question} [y/N]")
    try:
        agreed = input().strip().lower() in ("y", "yes")
    except EOFError:
        agreed = False
    if not agreed:
        note("Nothing was deleted. Pass --yes to delete without being asked.")
        raise typer.Exit(1)


def _seconds(age: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", age.strip().lower())
    unit = found and _UNITS.get(found[2], found[2].removesuffix("s"))
    if not found or unit not in _SECONDS:
        raise InputError(f"--older-than {age!r} needs a number and one of the units {', '.join(_UNITS)}, as in 30d.")
    return float(found[1]) * _SECONDS[unit]
