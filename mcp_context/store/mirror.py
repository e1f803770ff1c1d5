"""A current `history.jsonl` for each conversation, for a model that has only a shell."""

import hashlib
import mmap
import os
import re
import shlex
from itertools import takewhile
from pathlib import Path

from mcp_context.errors import StoreError
from mcp_context.store.deletion import MIRROR_FILE
from mcp_context.store.export import line_of, start_of_line
from mcp_context.store.records import Record
from mcp_context.store.rows import encode_name
from mcp_context.store.store import Conversation, Store

_HEAD = re.compile(rb'^\{"conversation":"(?:[^"\\]|\\.)*","seq":(\d{1,18}),', re.MULTILINE)


class Mirror:
    def __init__(self, folder: Path, store: Store, namespace: str) -> None:
        self._folder = folder.expanduser().absolute()
        self._store = store
        self._namespace = namespace

    def path(self, conversation: str) -> Path:
        plain = re.sub(r"[^A-Za-z0-9_-]+", "-", conversation)[:24].strip("-")
        digest = hashlib.sha256(encode_name(self._namespace) + b"\xff" + encode_name(conversation)).hexdigest()[:12]
        return self._folder / f"{plain}-{digest}".lstrip("-") / MIRROR_FILE

    def hint(self, conversation: str) -> str:
        # An original's own line comes before any other that names its ref.
        return f"grep -m1 {{ref}} {shlex.quote(str(self.path(conversation)))}"

    def update(self, name: str) -> None:
        path = self.path(name)
        if not (found := self._store.conversation(self._namespace, name)):
            return
        # Noted first, so that no crash leaves a file that a deletion would not find.
        self._store.note_mirror(found, path)
        # The store's lock on the conversation keeps two processes from appending the same lines.
        with self._store.database.writing():
            if not self._store.conversation_by_id(found.id):
                return
            conversation = self._store.claim(self._namespace, name, found.used)
            try:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.parent.mkdir(mode=0o700, exist_ok=True)
                with open(path, "a+b", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
                    size, count = self._sound_part(file.fileno(), conversation)
                    file.truncate(size)
                    file.writelines(
                        line_of(conversation, each).encode() for each in self._store.records(conversation, count)
                    )
            except OSError as error:
                raise StoreError(f"The mirror {path} cannot be written: {error.strerror}.") from error

    def _sound_part(self, descriptor: int, conversation: Conversation) -> tuple[int, int]:
        """The whole lines' size, and how many of the records they hold; nothing if they are another history's."""
        if os.fstat(descriptor).st_size == 0:
            return 0, 0
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:

            def is_at(start: int, record: Record | None) -> bool:
                expected = start_of_line(conversation, record).encode() if record else None
                return expected is not None and content[start : start + len(expected)] == expected

            size = content.rfind(b"\n") + 1
            last = content.rfind(b"\n", 0, max(size - 1, 0)) + 1
            if not size or not is_at(0, self._store.record_at(conversation.id, 0)):
                return 0, 0
            if (head := _HEAD.match(content, last)) and is_at(
                last, self._store.record_at(conversation.id, int(head[1]))
            ):
                return size, int(head[1]) + 1
            # The store was restored from an older backup. The lines that it lacks stay: placeholders point to them.
            starts: list[int] = []
            for head in _HEAD.finditer(content, 0, size):
                starts[int(head[1]) :] = [head.start()]
            return size, sum(takewhile(bool, map(is_at, starts, self._store.records(conversation))))
