import io
import json
import os
import sys
from typing import NamedTuple

import pytest

from mcp_context.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A throwaway home, which holds the default store, and an empty folder to stand in."""
    for name in list(os.environ):
        if name.startswith(("MCP_CONTEXT_", "XDG_")) or name in (
            "CLAUDE_CONFIG_DIR",
            "CODEX_HOME",
            "GEMINI_CLI_HOME",
            "OPENCODE_DB",
        ):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def run(monkeypatch, capsysbinary):
    """Runs the command in this process."""

    def run(*arguments, stdin=b"", terminal=False):
        with monkeypatch.context() as patch:
            data = stdin.encode() if isinstance(stdin, str) else stdin
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
            patch.setattr(sys.stdout, "isatty", lambda: terminal)
            with pytest.raises(SystemExit) as ended:
                main(list(map(str, arguments)))
        return Ran(ended.value.code, *(stream.decode() for stream in capsysbinary.readouterr()))

    return run


@pytest.fixture
def save(home):
    def save(name, value):
        path = home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value), encoding="utf-8")
        return path

    return save


@pytest.fixture
def repository(home):
    def repository(name):
        (home / name / ".git").mkdir(parents=True)
        (home / name / "src").mkdir()
        return home / name

    return repository
