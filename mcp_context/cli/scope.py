"""Which part of the store a command works on.

Installed hosts give each repository a namespace, and a plain server uses `default`. So someone who names no
namespace gets those two, and is told so.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mcp_context.cli import terminal
from mcp_context.config.repository import namespace_of
from mcp_context.errors import InputError, NotFound
from mcp_context.formats import is_from_user
from mcp_context.store.records import REF, Record, describe
from mcp_context.store.store import Conversation, default_location, open_store

DEFAULT = "default"
_OPENING_RECORDS, _OPENING_CHARS = 6, 40


class Held(NamedTuple):
    """A conversation and its namespace."""

    namespace: str
    conversation: Conversation

    def as_json(self) -> dict[str, object]:
        found = self.conversation
        figures = {"bytes": found.size, "created": found.created, "used": found.used}
        return {"namespace": self.namespace, "conversation": found.name, **figures}

    def origin_of(self, record: Record) -> dict[str, object]:
        place = {"namespace": self.namespace, "conversation": self.conversation.name, "ref": record.ref}
        return place | {"time": record.at, "tool": record.meta.get("tool"), "source": describe(record)}

    def heading_of(self, record: Record) -> str:
        place = f"{terminal.date(record.at)}, conversation {self.conversation.name}, namespace {self.namespace}"
        return terminal.one_line(f"{record.ref}  {describe(record)}  ({place})")


class Scope:
    def __init__(self, location: str, namespace: str | None, everything: bool) -> None:
        self.exists = "://" in location or os.path.exists(os.path.expanduser(location))  # noqa: PTH110, PTH111
        # Looking at a store that does not exist yet does not make one.
        self.store = store = open_store(location if self.exists else ":memory:")
        self.location = store.database.name if self.exists else location
        """Without any password."""
        self.here = namespace_of(Path.cwd())
        self._stored = store.namespaces()
        self.namespaces = self._stored if everything else [namespace] if namespace else [self.here, DEFAULT]

    def conversations(self) -> list[Held]:
        """Last used first."""
        held = [Held(space, each) for space in self.namespaces for each in self.store.conversations(space)]
        return sorted(held, key=lambda each: -each.conversation.used)

    def named(self, name: str) -> Held:
        held = [Held(space, found) for space in self.namespaces if (found := self.store.conversation(space, name))]
        if not held:
            raise NotFound(f"No conversation {name!r} in {self}. `mcp-context list` shows the names.{self.elsewhere}")
        if len(held) > 1:
            spaces = " and ".join(repr(each.namespace) for each in held)
            raise InputError(f"The namespaces {spaces} each have a conversation {name!r}. Pass --namespace.")
        return held[0]

    def holding(self, ref: str) -> tuple[Held, int]:
        """A ref's conversation and its place there. `ref=` may be copied with it."""
        ref = ref.removeprefix("ref=")
        for space in self.namespaces if REF.fullmatch(ref) else ():
            try:
                conversation, seq = self.store.locate(space, ref)
            except NotFound:
                if self.store.deleted_from(space, ref) is not None:
                    raise
            else:
                return Held(space, conversation), seq
        raise NotFound(f"No ref {ref[:40]!r} in {self}. Copy it from a placeholder, `show` or `grep`.{self.elsewhere}")

    def say(self, held: list[Held], saved: list[str] | None = None) -> None:
        """With a column for what each has `saved`, if any has."""
        head = ["Conversation", "Last used", "Size", "Namespace", "Opening"]
        rows = [
            [each.name, terminal.date(each.used), terminal.size(each.size), namespace, self._opening(each)]
            for namespace, each in held
        ]
        if saved and any(saved):
            for row, cell in zip([head, *rows], ["Saved (est.)", *saved], strict=True):
                row.insert(3, cell)
        terminal.say_table(head, rows, "<<" + ">" * (len(head) - 4) + "<<")

    def _opening(self, conversation: Conversation) -> str:
        """Ids say little. This is the first prompt, past what hosts put before it in tags, or else the first call."""
        records = [record for record in self.store.records(conversation, 0, _OPENING_RECORDS) if record.ref]
        prompts = (each.text() for each in records if each.kind == "message" and is_from_user(each.body))
        calls = (describe(each) for each in records if each.kind != "message")
        text = next((text for text in chain(prompts, calls) if text and not re.match(r"<\w", text)), "")
        words = " ".join(text[: 4 * _OPENING_CHARS].split())
        return words if len(words) <= _OPENING_CHARS else f"{words[:_OPENING_CHARS]}…"

    @property
    def elsewhere(self) -> str:
        """A sentence to add, when the store holds more than is in scope."""
        others = len(set(self._stored).difference(self.namespaces))
        return f" The store has {terminal.counted(others, 'other namespace')}: add --all." if others else ""

    def label(self, namespace: str) -> str:
        return terminal.one_line(namespace) + " (here)" * (namespace == self.here)

    def __str__(self) -> str:
        names = [self.label(space) for space in self.namespaces]
        if len(names) == 1:
            return f"namespace {names[0]}"
        return f"namespaces {' and '.join(names)}" if len(names) == 2 else f"all {len(names)} namespaces"


def note_other_stores(used: str) -> None:
    """After `install --store`, the default store is not the one that this repository's model searches."""
    from mcp_context.hosts.setup import receipts

    with suppress(InputError):  # a damaged record is for `doctor` to report
        for store in sorted({each.store for each in receipts.covering(Path.cwd())} - {used}):
            terminal.note(f"A host here keeps its history in {terminal.without_secrets(store)}: pass that as --store.")


@contextmanager
def open_scope(location: str | None, namespace: str | None, everything: bool) -> Iterator[Scope]:
    scope = Scope(location or default_location(), namespace, everything)
    if not scope.exists:
        terminal.note(f"There is no store at {scope.location} yet.")
    if not location:
        note_other_stores(default_location())
    with closing(scope.store):
        yield scope
