"""Needs Node, and `npm install --prefix` for examples/typescript and examples/ai-sdk, so run by name."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.client.loops import CLAUDE
from tests.client.provider import FACT, TASK, WINDOW, Reader, log_page
from tests.client.wire import Messages, Say

EXAMPLES = Path(__file__).parents[2] / "examples"


def npm(example, *arguments):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "MCP_CONTEXT_STORE": ":memory:", "NO_UPDATE_NOTIFIER": "1"}
    command = [shutil.which("npm"), "run", "--silent", *arguments]
    done = subprocess.run(command, cwd=EXAMPLES / example, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "build.log"
    path.write_text("\n".join(log_page(page, 60) for page in range(1, 301)))
    return path


@pytest.mark.parametrize("example", ["typescript", "ai-sdk"])
def test_the_example_passes_the_type_check(example):
    assert npm(example, "check") == ""


def test_the_example_runs_300_rounds_and_gets_back_a_fact_from_round_3(provider, log):
    provider.script = Reader(rounds=300)
    provider.cards = [{"id": f"{CLAUDE}-20261201", "max_input_tokens": WINDOW}]
    provider.summaries.append(Messages().overflow(WINDOW + 1, WINDOW))

    assert npm("typescript", "start", "--", log, TASK) == f"The passphrase is {FACT}.\n"

    assert provider.refused == {"overflow": 1}
    assert provider.script.saw_fact_before_searching is False
    assert provider.summarized > 1
    assert provider.thinking_kept > 150
    assert provider.requests[-1]["cache_control"] == {"type": "ephemeral"}


def test_the_ai_sdk_recipe_runs_300_rounds_and_gets_back_a_fact_from_round_3(provider, log):
    provider.script = Reader(rounds=300)
    provider.summaries.append(Say(calls=[("read_page", {"page": 1})]))

    assert npm("ai-sdk", "start", "--", log, TASK) == f"The passphrase is {FACT}.\n"

    assert not provider.refused
    assert provider.script.saw_fact_before_searching is False
    assert provider.served == 303 + provider.summarized
    print(provider.summarized)
