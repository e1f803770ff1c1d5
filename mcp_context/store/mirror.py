"""A current `history.jsonl` for each conversation, for a model that has only a shell."""

import hashlib
import mmap
import os
import re
import shlex
from pathlib import Path

from mcp_context.errors import StoreError
from mcp_context.store.deletion import MIRROR_FILE
from mcp_context.store.export import export_lines
from mcp_context.store.rows import encode_name
from mcp_context.store.store import Store

_HEAD = re.compile(rb'\{"conversation":"(?:[^"\\]|\\.)*","seq":(\d+),')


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
                    first = next(export_lines(self._store, conversation, stop=1), "").encode()
                    size, count = _sound_part(file.fileno(), first)
                    file.truncate(size)
                    file.writelines(line.encode() for line in export_lines(self._store, conversation, count))
            except OSError as error:
                raise StoreError(f"The mirror {path} cannot be written: {error.strerror}.") from error


def _sound_part(descriptor: int, first_line: bytes) -> tuple[int, int]:
    """The size and the number of the whole lines that are there; none if they are another history's."""
    if os.fstat(descriptor).st_size == 0:
        return 0, 0
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        size = content.rfind(b"\n") + 1
        start = content.rfind(b"\n", 0, max(size - 1, 0)) + 1
        head = _HEAD.match(content[start : start + 8192])
        return (size, int(head[1]) + 1) if head and content[: len(first_line)] == first_line else (0, 0)
