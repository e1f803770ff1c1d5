"""Every Python example in the README and the docs runs as it is printed, against the scripted provider."""

import asyncio
import re
import textwrap
from pathlib import Path

import pytest

from tests.client.conftest import provider as provider
from tests.client.provider import FACT, FACT_ROUND, Reader, log_page

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text(encoding="utf-8")
        for found in BLOCK.finditer(text):
            before = text.count("\n", 0, found.start(2))
            source = "\n" * before + textwrap.dedent(found[2])  # so that a traceback gives the page's line
            yield pytest.param(page, source, id=f"{page.name}:{before}")


def test_there_are_examples_to_run():
    assert list(examples())


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_the_example_runs(page, source, provider, tmp_path, monkeypatch):
    """Each stands alone, in a folder that holds `build.log`. The model calls the first tool twice, then searches."""
    provider.script = Reader(rounds=2)
    (tmp_path / "build.log").write_text(log_page(FACT_ROUND, 600))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MCP_CONTEXT_STORE", str(tmp_path / "history.db"))

    with asyncio.Runner():  # a framework's `run_sync` would make a loop and leave it open
        exec(compile(source, page, "exec"), {"__name__": "__main__"})

    assert provider.refused.keys() <= {"unknown model"}
    if provider.script.step > 3:  # it had the retrieval tools, so it read what truncation took out
        assert FACT in str(provider.requests[-1])
