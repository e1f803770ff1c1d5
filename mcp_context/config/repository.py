"""Which repository a folder belongs to. Hooks import this, so it reads git's files and starts no process."""

# pathlib is slow to import.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH119, PTH120, PTH123
import os
from hashlib import blake2s

Folder = str | os.PathLike[str]


def checkout_of(path: Folder) -> str:
    """The top of the working tree that holds `path`, or `path` itself outside git."""
    start = folder = os.path.realpath(path)
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return start
    return folder


def git_folder_of(path: Folder) -> str | None:
    """The git folder that all worktrees of `path`'s repository share."""
    checkout = checkout_of(path)
    folder = os.path.join(checkout, ".git")
    if os.path.isfile(folder):  # a worktree or a submodule
        folder = os.path.join(checkout, _content(folder).removeprefix("gitdir: "))
    if os.path.isfile(common := os.path.join(folder, "commondir")):
        folder = os.path.join(folder, _content(common))
    return os.path.realpath(folder) if os.path.isdir(folder) else None


def namespace_of(path: Folder) -> str:
    """One name for a repository and all its worktrees, such as `shop-3f9a1c07d2e4`. Outside git, for the folder."""
    home = git_folder_of(path) or checkout_of(path)
    if os.path.basename(home) == ".git":
        home = os.path.dirname(home)
    label = "".join(char if char.isalnum() or char in "._-" else "_" for char in os.path.basename(home)[:40])
    digest = blake2s(os.fsencode(os.path.normcase(home)), digest_size=6).hexdigest()
    return f"{label.lstrip('.-') or 'root'}-{digest}"


def _content(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).rstrip("\r\n")
