"""Which repository a folder belongs to. Hooks import this, so it reads git's files and starts no process."""

import os
from hashlib import blake2s
from pathlib import Path


def checkout_of(path: Path) -> Path:
    """The top of the working tree that holds `path`, or `path` itself outside git."""
    path = path.resolve()
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), path)


def git_folder_of(path: Path) -> Path | None:
    """The git folder that all worktrees of `path`'s repository share."""
    folder = checkout_of(path) / ".git"
    if folder.is_file():  # a worktree or a submodule
        folder = folder.parent / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
    if (folder / "commondir").is_file():
        folder /= os.fsdecode((folder / "commondir").read_bytes()).strip()
    return folder.resolve() if folder.is_dir() else None


def namespace_of(path: Path) -> str:
    """One name for a repository and all its worktrees, such as `shop-3f9a1c07d2e4`. Outside git, for the folder."""
    home = git_folder_of(path) or checkout_of(path)
    if home.name == ".git":
        home = home.parent
    label = "".join(char if char.isalnum() or char in "._-" else "_" for char in home.name[:40]).lstrip(".-")
    digest = blake2s(os.fsencode(os.path.normcase(home)), digest_size=6).hexdigest()
    return f"{label or 'root'}-{digest}"
