"""Whose model is calling a retrieval tool. Hosts do not tell a server that, but the proxy sees the call go by.

It leaves a file for each conversation whose model has made such a call and is not back with the answer yet.
"""

import time
from contextlib import suppress
from hashlib import blake2s
from pathlib import Path

_LONGEST_WAIT_SECONDS = 600
"""For a user to approve the call. After that, the conversation is taken to be abandoned."""


class Askers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._noted: set[str] = set()

    def note(self, conversation: str) -> None:
        with suppress(OSError):  # the search then goes on as for a stranger
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file_of(conversation).write_bytes(conversation.encode())
            self._noted.add(conversation)

    def forget(self, conversation: str) -> None:
        if conversation in self._noted:
            self._noted.remove(conversation)
            with suppress(OSError):
                self._file_of(conversation).unlink()

    def forget_all(self) -> None:
        for conversation in [*self._noted]:
            self.forget(conversation)

    def the_only_one(self) -> str | None:
        """None if two ask at once."""
        with suppress(OSError):
            waiting = [
                each for each in self._folder.iterdir() if time.time() - each.stat().st_mtime < _LONGEST_WAIT_SECONDS
            ]
            return waiting[0].read_bytes().decode(errors="replace") if len(waiting) == 1 else None
        return None

    def _file_of(self, conversation: str) -> Path:
        return self._folder / blake2s(conversation.encode(), digest_size=12).hexdigest()
