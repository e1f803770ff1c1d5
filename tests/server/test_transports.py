import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client

from mcp_context import prompts
from tests.server.support import call, conversation, output, resource, stdio

pytestmark = pytest.mark.anyio

REVISIONS = pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])


async def fold_and_get_back(client, **named):
    assert client.instructions == prompts.INSTRUCTIONS
    folded = await call(client, "fold_history", messages=conversation(), timing="now", **named)
    assert len(folded["refs"]) == 3 and folded["tokens_after"] < folded["tokens_before"]
    ref = folded["refs"][1]
    assert ref in await call(client, "grep_history", pattern="round 1 line 40:", **named)
    assert output(1) in await call(client, "read_history", ref=ref)
    assert await resource(client, f"history://results/{ref}") == output(1)


@REVISIONS
async def test_stdio_folds_and_gets_back(mode, revision, tmp_path):
    async with Client(stdio(tmp_path / "history.db"), mode=mode) as client:
        assert client.protocol_version == revision
        await fold_and_get_back(client)


@REVISIONS
async def test_http_and_sse_fold_and_get_back(mode, revision, service):
    async with service.client(mode=mode) as client:
        assert client.protocol_version == revision
        await fold_and_get_back(client, conversation=f"{service.url} {mode}")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_array_past_the_sdks_own_limits_goes_both_ways(mode, service):
    messages = [{"role": "user", "content": "Some words on a line.\n" * 220_000}]
    async with service.client(mode=mode) as client:
        assert (await call(client, "fold_history", messages=messages, conversation="large"))["messages"] == messages


async def test_options_come_from_the_command_line_and_then_the_environment(tmp_path):
    options = ["--keep-rounds", "2", "--mirror", str(tmp_path / "mirror"), "--tools", "host"]
    async with Client(stdio(":memory:", *options, keep_rounds=9, hint="run recall {ref}")) as client:
        folded = await call(client, "fold_history", messages=conversation(), timing="now")
        assert client.instructions is None
    assert len(folded["refs"]) == 8
    assert f"run recall {folded['refs'][0]}" in folded["messages"][2]["content"]
    [mirror] = (tmp_path / "mirror").rglob("history.jsonl")
    assert json.dumps(output(0)) in mirror.read_text()


def test_the_demo_folds_a_fact_away_and_reads_it_back():
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    printed = subprocess.run([sys.executable, demo], capture_output=True, encoding="utf-8", check=True).stdout
    before, after = (int(number.replace(",", "")) for number in re.findall(r"Tokens \w+: +([\d,]+)", printed))
    assert after < before / 2
    fact = "test_total_matches_the_ledger[1073]"
    assert [fact in step for step in re.split(r"\n\d\. ", printed)] == [False, True, True]
