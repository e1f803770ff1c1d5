"""Writes a small store of the current format, and what it must answer: python -m tests.store.formats.make

Run it when a new format is released. These files then never change, since users have stores like them.
"""

import json
from pathlib import Path

from benchmarks.stress import talk
from mcp_context import Engine
from mcp_context.search import index
from mcp_context.store.export import export_lines
from mcp_context.store.migrations import FORMAT_VERSION

NOW = 1_800_000_000.0
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
FOLD = {"keep_rounds": 1, "timing": "now"}


def with_media():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    messages = [{"role": "user", "content": "Look at the screen."}]
    for number in range(2):
        content = [{"type": "text", "text": talk.output(f"media/{number}", 20)}, image]
        use = {"type": "tool_use", "id": f"toolu_{number}", "name": "screenshot", "input": {}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": content}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return messages


def fill(engine):
    arrays = {name: talk.conversation(name, 3, lines=20) for name in ("folds", "notes")} | {"media": with_media()}
    arrays["summary"] = [
        {"role": "assistant" if turn % 2 else "user", "content": talk.output(f"summary/{turn}", 10)}
        for turn in range(9)
    ]
    assert engine.fit_context(arrays["summary"], conversation="summary", summarize_at_tokens=1500).action == "summarize"
    engine.compact_history(arrays["summary"], conversation="summary", summary="We looked around, and all was well.")
    calls = []
    for name, messages in arrays.items():
        options = FOLD | {"conversation": name, "style": "rounds" if name == "notes" else "results"}
        returned = engine.fold_history(messages, **options).messages
        assert returned != messages
        calls.append({"messages": messages, "options": options, "returned": returned})
    deleted = engine.fold_history(arrays["folds"], conversation="deleted", **FOLD).refs
    engine.truncate_output(talk.output("indexed/0", 20), conversation="outputs", tool="bash", max_bytes=500)
    index.update(engine.store, engine.namespace)
    engine.archive_output("unindexed/0 7: a NUL \0 and half a pair \ud83d", conversation="outputs")
    engine.delete_conversation("deleted")
    held = engine.store.conversations(engine.namespace)
    records = [record for each in held for record in engine.store.records(each) if record.ref]
    return {
        "calls": calls,
        "deleted": deleted,
        "originals": {record.ref: [[part.text, part.data] for part in record.parts()] for record in records},
        "export": {each.name: list(map(json.loads, export_lines(engine.store, each))) for each in held},
    }


if __name__ == "__main__":
    path = Path(__file__).with_name(f"format-{FORMAT_VERSION}.db")
    if path.exists():
        raise SystemExit(f"{path} exists. A change to the format needs a new FORMAT_VERSION.")
    with Engine(path, clock=lambda: NOW) as engine:
        path.with_suffix(".json").write_text(json.dumps(fill(engine)) + "\n")
