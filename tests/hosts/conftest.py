import subprocess

import pytest

from mcp_context.cli import main


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    return folder


@pytest.fixture
def project(tmp_path, home, monkeypatch):
    folder = tmp_path / "my prøject"
    subprocess.run(["git", "init", "-q", folder], check=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def run(project, capsys):
    """Runs a command, checks its exit code, and returns what it printed."""

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main(list(arguments))
        printed = capsys.readouterr()
        assert (ending.value.code or 0) == code, printed
        return printed.out + printed.err

    return run
