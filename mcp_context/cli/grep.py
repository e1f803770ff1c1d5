"""`grep`. It parses its own arguments, because Typer takes longer to start than a search of a gigabyte takes to run."""

import heapq
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice, repeat

from mcp_context.cli.scope import Held, Scope, note_other_stores, open_scope
from mcp_context.cli.terminal import counted, note, one_line, say, say_json
from mcp_context.errors import InputError
from mcp_context.search.pattern import Pattern
from mcp_context.search.search import Hit, search
from mcp_context.store.store import default_location

SUMMARY = "Search everything stored, newest first. Exits with 1 when nothing matches."


def main(arguments: list[str]) -> int:
    """Returns the exit status."""
    options = _parser().parse_args(arguments)
    pattern, on_terminal = _pattern(options), sys.stdout.isatty()
    count, previous = 0, None
    with open_scope(options.store, options.namespace, options.all, remind=False) as scope:
        for namespace, hit in islice(_hits(scope, pattern, options), options.max_count):
            held = Held(namespace, hit.conversation)
            if options.json:
                where = {"line": hit.line, "offset": hit.offset, "text": hit.text}
                say_json(held.origin_of(hit.record) | where | {"before": hit.before, "after": hit.after})
            elif on_terminal:
                if hit.record.ref != previous:
                    say("\n" * bool(count) + held.heading_of(hit.record))
                _say_hit(hit, "")
            else:
                _say_hit(hit, f"{one_line(hit.conversation.name)}:{hit.record.ref}:")
            count, previous = count + 1, hit.record.ref
    note(f"{counted(count, 'hit')} in {scope}.{scope.elsewhere}")
    if not (count or options.store):  # looking would slow every search that succeeds
        note_other_stores(default_location())
    return 0 if count else 1


def _parser() -> ArgumentParser:
    def count(text: str) -> int:
        if int(text) < 0:
            raise ValueError
        return min(int(text), sys.maxsize)

    parser = ArgumentParser("mcp-context grep", description=SUMMARY, allow_abbrev=False)
    add = parser.add_argument
    add("pattern", help="RE2 syntax. Case is ignored unless it has a capital letter.")
    add("-F", "--literal", action="store_true", help="The pattern is plain text.")
    add("-i", "--ignore-case", action="store_true", help="Even with a capital letter.")
    add("-C", "--context", type=count, default=0, metavar="N", help="Lines around each hit.")
    add("-m", "--max-count", type=count, metavar="N", help="Stop after so many hits.")
    add("--conversation", metavar="NAME", help="Only this conversation.")
    add("--tool", metavar="NAME", help="Only this tool's results.")
    add("--ref", help="Only this original.")
    add("-a", "--all", action="store_true", help="Every namespace in the store.")
    add("--json", action="store_true", help="One JSON object for each hit.")
    add("--store", metavar="PATH|URL", help="By default, MCP_CONTEXT_STORE, or a file in your data folder.")
    add("--namespace", metavar="NAME", help="By default, MCP_CONTEXT_NAMESPACE, or this repository's and `default`.")
    parser.set_defaults(store=os.environ.get("MCP_CONTEXT_STORE"), namespace=os.environ.get("MCP_CONTEXT_NAMESPACE"))
    return parser


def _pattern(options: Namespace) -> Pattern:
    text = options.pattern
    if options.ignore_case and text:
        text = text.lower() if options.literal else f"(?i){text}"
    try:
        return Pattern(text, literal=options.literal)
    except InputError as error:
        raise InputError(str(error).replace('mode="literal"', "-F")) from None


def _hits(scope: Scope, pattern: Pattern, options: Namespace) -> Iterator[tuple[str, Hit]]:
    """Each with its namespace."""
    filters = {name: vars(options)[name] for name in ("conversation", "tool", "context")}
    spaces = [scope.named(options.conversation).namespace] if options.conversation else scope.namespaces
    if options.ref:
        spaces, filters["ref"] = [scope.holding(options.ref)[0].namespace], options.ref.removeprefix("ref=")
    streams = [zip(repeat(space), search(scope.store, space, pattern, **filters)) for space in spaces]
    return iter(heapq.merge(*streams, key=lambda found: -found[1].record.at))


def _say_hit(hit: Hit, prefix: str) -> None:
    for number, text in enumerate([*hit.before, hit.text, *hit.after], hit.line - len(hit.before)):
        say(f"{prefix}{number}{':' if number == hit.line else '-'}{text}".removesuffix("\r"))
