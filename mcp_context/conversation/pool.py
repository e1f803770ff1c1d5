"""The conversations in memory, kept in step with the store, where other processes may write too."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from mcp_context.config.policy import Policy
from mcp_context.conversation.elsewhere import Elsewhere
from mcp_context.conversation.pointers import Pointer
from mcp_context.conversation.session import Session
from mcp_context.errors import InputError
from mcp_context.store.database import Conflict
from mcp_context.store.store import Conversation, Store

Outcome = TypeVar("Outcome")

_MOST_SESSIONS = 128
_MOST_BYTES = 48 * 2**20
"""Of originals. The conversation in use stays whatever its size."""
_ATTEMPTS_UNDER_LOCK = 3


class SessionPool:
    def __init__(self, store: Store, namespace: str, pointer: Callable[[str], Pointer], policy: Policy) -> None:
        self._store = store
        self._namespace = namespace
        self._pointer = pointer
        self._policy = policy
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._idle: OrderedDict[str, tuple[Session, Conversation]] = OrderedDict()
        self._bytes = 0

    def change(self, name: str, change: Callable[[Session], Outcome]) -> Outcome:
        """Run `change` on a conversation, and store what it did before returning. A failure leaves no trace."""
        with self._lock(name):
            try:
                return self._attempt(name, self._store.conversation(self._namespace, name), change)
            except Conflict:
                pass
            # Another process is busy with this conversation: shut it out, or we might never finish first.
            for attempts_left in reversed(range(_ATTEMPTS_UNDER_LOCK)):
                try:
                    with self._forgetting_on_failure(name), self._store.database.writing():
                        return self._attempt(name, self._store.claim(self._namespace, name, time.time()), change)
                except Conflict:
                    if not attempts_left:
                        raise
        raise AssertionError("unreachable")

    def inspect(self, name: str, look: Callable[[Session], Outcome]) -> Outcome | None:
        with self._lock(name):
            if (stored := self._store.conversation(self._namespace, name)) is None:
                return None
            session = self._take(name, stored)
            outcome = look(session)
            self._keep(name, session, stored)
            return outcome

    def rebuilt(self, name: str) -> Session | None:
        """A conversation as it is stored, in a session that is the caller's own to change."""
        if (stored := self._store.conversation(self._namespace, name)) is None:
            return None
        session = self._new_session(name)
        session.replay(self._store.records(stored))
        return session

    def forget(self, name: str) -> tuple[Session, Conversation] | None:
        with self._guard:
            held = self._idle.pop(name, None)
            self._bytes -= held[1].size if held else 0
            return held

    def _attempt(self, name: str, stored: Conversation | None, change: Callable[[Session], Outcome]) -> Outcome:
        # The session is out of the pool until its change is stored, so a half-changed one is never used again.
        session = self._take(name, stored)
        try:
            outcome = change(session)
        except InputError:
            if stored and not session.changed:
                self._keep(name, session, stored)
            raise
        records, rounds = session.finish(), session.draft.branch.rounds
        if stored:
            stored = self._store.append(self._namespace, stored, records, rounds, session.links, session.posting)
        else:
            stored = self._store.add(self._namespace, name, records, rounds, session.links, session.posting, first=True)
        self._keep(name, session, stored)
        return outcome

    def _take(self, name: str, stored: Conversation | None) -> Session:
        held = self.forget(name)
        if held and stored and (held[1].id, held[1].created) == (stored.id, stored.created):
            session, length = held[0], held[1].length
        else:
            session, length = self._new_session(name), 0
        if stored and stored.length > length:
            session.replay(self._store.records(stored, length))
        return session

    def _new_session(self, name: str) -> Session:
        return Session(name, self._pointer(name), self._policy, Elsewhere(self._store, self._namespace, name))

    def _keep(self, name: str, session: Session, stored: Conversation) -> None:
        with self._guard:
            self._idle[name] = (session, stored)
            self._bytes += stored.size
            while len(self._idle) > 1 and (len(self._idle) > _MOST_SESSIONS or self._bytes > _MOST_BYTES):
                self._bytes -= self._idle.popitem(last=False)[1][1].size

    def _lock(self, name: str) -> "threading.Lock":
        with self._guard:
            return self._locks.setdefault(name, threading.Lock())

    @contextmanager
    def _forgetting_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.forget(name)
            raise
