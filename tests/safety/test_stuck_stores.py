"""Conversations that the first release left stuck or broken open and go on.

That release wrote `stuck-in-0.1.0.db`, from the arrays that these tests go on with. The file never changes.
"""

import json
import shutil
from pathlib import Path

import pytest

from mcp_context import Client, Engine
from mcp_context.store.export import export_lines, import_lines
from tests.core import provider
from tests.core.dialects import AI_SDK, ANTHROPIC, GEMINI, OPENAI, RESPONSES, output
from tests.safety.test_continuity import FOLD, converted


@pytest.fixture
def engine(tmp_path, clock):
    with Engine(shutil.copy(Path(__file__).with_name("stuck-in-0.1.0.db"), tmp_path), clock=clock) as engine:
        yield engine


@pytest.mark.parametrize(("name", "turns"), [("overflowed", 2), ("overflowed at once", 0)])
@pytest.mark.parametrize("more", [0, 1], ids=["the same turn", "a later one"])
def test_one_whose_system_prompt_overflowed(engine, name, turns, more):
    messages = ANTHROPIC.opening() + ANTHROPIC.talk(turns) + ANTHROPIC.talk(more, start=2)
    chat = Client(engine).conversation(name, context_window=32_000, compaction=True)
    assert chat.call(dict, messages=messages) == {"messages": messages}


@pytest.mark.parametrize("summary", ["", "We went on."])
def test_one_whose_summary_failed(engine, summary):
    messages, sent = OPENAI.opening() + OPENAI.talk(12), []
    chat = Client(engine).conversation("no summary", context_window=10_000, compaction=True)
    chat.call(lambda array: sent.append(array) or summary, messages)
    assert sent[-1][-1] == messages[-1] and summary in json.dumps(sent[-1])


@pytest.mark.parametrize("new", [RESPONSES, AI_SDK, GEMINI, ANTHROPIC], ids=repr)
def test_one_that_changed_its_provider_after_a_fold(engine, new):
    stored = engine.store.existing("default", name := f"to {new.name}")
    step = next(record.body for record in engine.store.records(stored) if record.kind == "step")
    cards = [text for _, text, *_ in step["stand_ins"]]
    import_lines(engine.store, "copy", [json.loads(line) for line in export_lines(engine.store, stored)])
    for each in (engine, Engine(engine.store, namespace="copy")):
        originals = [json.loads(line) for line in each.originals(name).text.splitlines()]
        assert all(message in originals for message in OPENAI.conversation(5))
        assert all(answer in originals for answer in new.conversation(5) if new.envelopes([answer]))
        rewound = each.fold_history(converted(cards, new), conversation=name, **FOLD).messages
        provider.check(new, rewound)
        assert rewound == converted([cards[0], output(1), output(2)], new)
        assert "fact_0" in each.grep_history("fact_0", conversation=name)
