"""ADK's pins conflict with constraints.txt, so this makes an environment of its own, and is run by name."""

import os
import subprocess
import venv
from pathlib import Path

import pytest

from tests.client.provider import FACT, TASK, Reader, log_page

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def python():
    folder = ROOT / "examples" / "adk" / ".venv"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "google-adk>=2.17,<3", "--editable", ROOT], check=True)
    return python


def run(python, folder, *options):
    log = folder / "build.log"
    log.write_text("\n".join(log_page(page, 60) for page in range(1, 301)))
    command = [python, ROOT / "examples" / "adk" / "agent.py", log, TASK, *options]
    done = subprocess.run(command, env=os.environ | {"MCP_CONTEXT_STORE": ":memory:"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_recipe_runs_300_rounds_and_gets_back_a_fact_from_round_3(python, provider, tmp_path):
    provider.script = Reader(rounds=300)

    assert run(python, tmp_path) == f"The passphrase is {FACT}.\n"

    assert not provider.refused
    assert provider.script.saw_fact_before_searching is False
    assert provider.served == 303 + provider.summarized


def test_a_streamed_run_recovers_from_an_overflow_and_summarises(python, provider, tmp_path):
    provider.script, provider.window = Reader(rounds=60), 5000

    assert run(python, tmp_path, "--stream") == f"The passphrase is {FACT}.\n"

    assert set(provider.refused) == {"overflow"}
    assert provider.summarized > 0
