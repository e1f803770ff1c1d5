"""What connects mcp-context to the programs that people already use.

Each host is one folder, named in `HOSTS`. Its `hooks` module has `HOOKS`, which the server's `hook` tool answers by,
and its `setup` module has the `RECIPE` that `install` and `doctor` follow.
"""

from importlib import import_module
from types import ModuleType

HOSTS = ("opencode", "claude-code", "gemini", "codex")
ALIASES = {"claude": "claude-code", "gemini-cli": "gemini"}
"""Other names by which people know them."""


def module_of(host: str, name: str) -> ModuleType:
    """Loaded on demand, since an install needs no engine and Gemini's hook can afford nothing but itself."""
    return import_module(f"{__name__}.{host.replace('-', '_')}.{name}")
