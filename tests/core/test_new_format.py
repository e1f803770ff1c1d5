"""A new format is its own file and its entry in the registry. These tests add one to a copy of the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mcp_context
from tests.core.dialects import output

HOST = """
import json, sys
from mcp_context import Client, Engine
from mcp_context.formats.answers import read_answer, read_usage

first, second, call, reply = json.load(sys.stdin)
with Engine(":memory:") as engine:
    folded = engine.fold_history(first, keep_rounds=1, timing="now")
    moved = engine.fold_history(second, keep_rounds=1, timing="now", format="made-up")
    stored = len(engine.originals(moved.conversation).text.splitlines())
with Client(store=":memory:") as client:
    chat = client.conversation()
    chat.fold_history(first, keep_rounds=1, timing="now")
    tools, result = chat.tools("made-up"), chat.answer(call)
answer = read_answer(reply)
print(json.dumps([folded.messages, moved.messages, stored, tools, result, answer.text, read_usage(answer.usage)]))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    formats = shutil.copytree(Path(mcp_context.__file__).parent, folder / "mcp_context") / "formats"
    shutil.copy(Path(__file__).with_name("made_up_format.py"), formats / "made_up.py")
    registry = formats / "__init__.py"
    text = registry.read_text().replace("\nFORMATS:", "from mcp_context.formats.made_up import MadeUp\nFORMATS:", 1)
    registry.write_text(text.replace("Interactions()", "Interactions(), MadeUp()"))

    def run(*arguments, given=""):
        done = subprocess.run([sys.executable, *arguments], cwd=folder, input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def ask(id, tool, **given):
    return {"ask": {"id": id, "tool": tool, "given": given}}


def conversation(marked):
    messages = [{"role": "user", "content": [{"text": "Fix the build."}]}]
    for n in range(2):
        messages.append({"role": "assistant", "content": [ask(f"c{n}", "bash", n=n)]})
        messages.append({"role": "user", "content": [{"answer": {"id": f"c{n}", "said": output(n)}}]})
    messages[marked]["content"].append({"keepWarm": {"type": "default"}})
    return messages


def test_it_is_folded_searched_and_answered(python):
    line = output(0).splitlines()[3]
    turn = {"role": "assistant", "content": [{"text": "Done."}]}
    reply = {"output": {"turn": turn}, "ended": "stop", "spent": {"fresh": 5, "warm": 90, "written": 2}}
    given = [conversation(2), conversation(4), ask("g", "grep_history", pattern=line, mode="literal"), reply]

    folded, moved, stored, tools, result, text, usage = json.loads(python("-c", HOST, given=json.dumps(given)))

    card = folded[2]["content"][0]["answer"]["said"]
    assert card.startswith("[Folded")
    for sent, expected in ((folded, conversation(2)), (moved, conversation(4))):
        expected[2]["content"][0]["answer"]["said"] = card
        assert sent == expected
    assert stored == 5  # a moved marker makes no new message
    assert [tool["offer"] for tool in tools] == ["grep_history", "read_history"]
    assert line in result["answer"]["said"]
    assert (text, usage) == ("Done.", [95, 2, 90, 0, 0])


def test_the_commands_know_its_name_and_its_request_body(python, tmp_path):
    (body := tmp_path / "body.json").write_text(json.dumps({"turns": conversation(4)}))

    assert "made-up" in python("-m", "mcp_context", "import", "--help")
    python("-m", "mcp_context", "import", body, "--store", tmp_path / "store.db")
    assert "Fix the build." in python("-m", "mcp_context", "grep", "Fix the", "--all", "--store", tmp_path / "store.db")
