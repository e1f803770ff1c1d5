"""Damaged files get an answer or a clear error, never a crash. FUZZ_SEEDS sets how many are tried of each kind."""

import json
import os
import random

import pytest

from tests.cli.example import session
from tests.cli.logs import (
    claude_session,
    cline_array,
    codex_record,
    codex_session,
    cursor_rows,
    gemini_session,
    one_round,
    opencode_export,
    write_lines,
)

SEEDS = int(os.environ.get("FUZZ_SEEDS", "12"))
ODD = [
    *(None, True, 0, -1, 2**70, 1e308, float("nan"), "", "\0", "\ud83d", "x" * 5000, "~nobody/x", "/", "../.."),
    *("user", "assistant", "tool_result", "tool_use", "compacted", "message", "step", "0001-01-01T00:00:00"),
    *([], [None], [[]], [{}], {}, {"type": []}, [{"type": "tool_result"}], json.loads("[" * 150 + "]" * 150)),
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(records, chance):
    records = json.loads(json.dumps(records))
    for _ in range(chance.randint(1, 3)):
        records = records or [{}]
        holder, key = chance.choice(list(places(records)))
        other, other_key = chance.choice(list(places(records)))
        move = chance.random()
        if move < 0.2:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(other[other_key] if move < 0.4 else chance.choice(ODD)))
    text = json.dumps(records, indent=1) if chance.random() < 0.2 else "\n".join(map(json.dumps, records))
    data = bytearray(text.encode(chance.choice(["utf-8"] * 4 + ["utf-8-sig", "utf-16"])))
    if chance.random() < 0.3:
        at = chance.randint(0, len(data))
        data[at : at + chance.choice([0, 1, 40, len(data)])] = chance.randbytes(chance.randint(0, 3))
    return bytes(data)


@pytest.mark.parametrize(
    "kind", ["claude", "codex", "gemini", "opencode", "cursor", "cline", "array", "body", "export"]
)
def test_a_damaged_file_is_used_or_refused_and_what_was_stored_can_be_read(run, home, save, kind):
    run("fold", save("talk.json", session(2)), "--conversation", "talk", "--keep-rounds", 1, "--timing", "now")
    records = {
        "claude": claude_session(home),
        "codex": [*codex_session(home), codex_record("event_msg", type="thread_rolled_back", num_turns=1)],
        "gemini": gemini_session(),
        "opencode": [opencode_export(home)],
        "cursor": cursor_rows(),
        "cline": cline_array([("a.py", "out"), ("b.py", "more")]),
        "array": one_round("out") * 2,
        "body": [{"model": "gpt-5.5", "messages": one_round("out") * 2}],
        "export": run("export").json_lines,
    }[kind]
    path = write_lines(home / "damaged.jsonl", records)
    assert run("import", path, "--store", "whole.db").status == 0
    for seed in range(SEEDS):
        path.write_bytes(damaged(records, random.Random(f"{kind} {seed}")))
        store = ("--store", home / f"{seed}.db")
        try:
            for command in (["import", path, *store], ["fold", path, "--store", ":memory:"], ["replay", path]):
                ran = run(*command)
                assert ran.status == 0 or (ran.status == 2 and "mcp-context: " in ran.err)
            assert run("list", "--all", *store).status == 0 and run("grep", ".", "--all", *store).status in (0, 1)
            for each in run("list", "--all", "--json", *store).json:
                where = (*store, "--namespace", each["namespace"])
                assert run("show", *where, "--json", "--", each["conversation"]).status == 0
                if kind == "export":  # a host goes on with the conversation
                    run("fold", "talk.json", *where, "--conversation", each["conversation"])
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def test_an_export_whose_decisions_do_not_fit_its_messages_is_refused_whole(run, save):
    run("fold", save("talk.json", session(2)), "--keep-rounds", 1, "--timing", "now")
    *originals, step = run("export").json_lines
    step["content"]["stand_ins"][0].pop()
    ran = run("import", "-", "--store", "other.db", stdin="\n".join(map(json.dumps, [*originals, step])))
    assert ran.status == 2 and "is damaged" in ran.err
    assert run("list", "--json", "--store", "other.db").json == []


@pytest.mark.parametrize("damage", [{"tool": {}}, {"tokens": "x"}, {"time": 1e308}], ids=str)
def test_an_export_with_a_value_of_the_wrong_kind_is_refused(run, save, damage):
    run("import", save("talk.json", one_round("out")))
    lines = [line | damage if line["kind"] == "result" else line for line in run("export").json_lines]
    ran = run("import", "-", "--store", "other.db", stdin="\n".join(map(json.dumps, lines)))
    assert ran.status == 2 and "is damaged" in ran.err
