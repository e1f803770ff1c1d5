import gzip
import json

import pytest
import zstandard

from mcp_context.errors import InputError
from mcp_context.transcripts import open_rows, transcripts
from tests.cli.logs import ClaudeLog, claude_session, codex_message, codex_record, codex_session, write_lines

MESSAGES = [{"role": "user", "content": "Grüße \u2028 你好 🔧"}, {"role": "assistant", "content": "Hello"}]
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in MESSAGES)
SHAPES = {
    "array": json.dumps(MESSAGES, ensure_ascii=False),
    "indented": json.dumps(MESSAGES, ensure_ascii=False, indent=2),
    "a message a line": "[\n" + LINES.replace("\n", ",\n", 1) + "]\n",
    "body on three lines": '{"messages": [\n' + LINES.replace("\n", ",\n", 1) + "]}\n",
    "messages": json.dumps({"model": "m", "messages": MESSAGES}),
    "input": json.dumps({"input": MESSAGES}, indent=1),
    "contents": json.dumps({"contents": MESSAGES}),
    "lines": LINES,
    "lines with gaps": "\n" + LINES.replace("\n", "\n  \n"),
    "lines through jq": "\n".join(json.dumps(message, indent=2) for message in MESSAGES),
}


def read(path):
    with open_rows(path) as rows:
        return transcripts(rows), rows.bad


def arrays(path):
    (transcript,), bad = read(path)
    assert bad == []
    return [stretch.messages for stretch in transcript.stretches]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "talk.json"


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_messages_however_it_was_saved(path, shape):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        for line_end in ("\n", "\r\n", "\r"):
            path.write_bytes(SHAPES[shape].replace("\n", line_end).encode(encoding))
            assert arrays(path) == [MESSAGES]


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".zst", zstandard.compress)])
def test_a_compressed_file_is_read_and_a_damaged_one_is_named(tmp_path, suffix, compress):
    path = tmp_path / f"talk.jsonl{suffix}"
    path.write_bytes(compress(LINES.encode()))
    assert arrays(path) == [MESSAGES]
    path.write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"talk\.jsonl"):
        read(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \r\n", "it is empty"),
        (b'[\n{"role": "user"},\n{role}]', "line 3: not valid JSON"),
        (b'[{"role": "user", "content": "hi"}', "cut off"),
        (b"```json\n[]\n```", "line 1: not valid JSON.*```json"),
        (b'{"history": []}', "an object with the keys 'history'. Expected an array"),
        (b"42", "it holds a number"),
        ('[\n{"role": "user", "content": "café"}]'.encode("cp1252"), "line 2: .*not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[" + b"1" * 5000 + b"]", "number that is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_gets_an_error_that_names_the_file_and_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=rf"talk\.json: .*{cause}"):
        read(path)


def test_successive_request_bodies_are_one_conversation(path):
    edited = [MESSAGES[0], {"role": "assistant", "content": "Hi"}]
    write_lines(path, [{"messages": MESSAGES[:1]}, {"messages": MESSAGES}, {"messages": edited}])
    (transcript,), _ = read(path)
    assert [(s.messages, s.carried) for s in transcript.stretches] == [(MESSAGES, 0), (edited, 1)]


def test_bad_lines_are_noted_and_the_rest_is_read(path):
    whole = arrays(write_lines(path, claude_session()))
    first, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([first[:20] + b"\n", *rest, b"7\n", b'{"type": "user"}\n', b'{"cut": "caf\xc3']))
    (transcript,), bad = read(path)
    assert [stretch.messages for stretch in transcript.stretches] == whole
    assert [line for line, _ in sorted(bad)] == [1, len(rest) + 2, len(rest) + 3, len(rest) + 4]


def kinds(message):
    content = message["content"]
    return content if isinstance(content, str) else [b.get("id", b.get("tool_use_id", b["type"])) for b in content]


def test_a_claude_code_log_gives_the_arrays_on_both_sides_of_a_compaction(path):
    (transcript,), _ = read(write_lines(path, claude_session("/shop")))
    assert (transcript.name, transcript.folder, transcript.model) == ("session-1", "/shop", "claude-opus-4-6")
    assert [list(map(kinds, stretch.messages)) for stretch in transcript.stretches] == [
        ["Why does the café's checkout fail?", ["text", "t1", "t2"], ["t1", "t2"], ["text"]],
        ["Summary: prices are rounded late.", ["t3"], ["t3"], ["text"]],
    ]


def test_results_that_arrive_while_the_answer_streams_belong_to_one_round(path):
    log = ClaudeLog()
    log.user("go")
    for call in ("t1", "t2"):
        log.call("a1", call, "ls")
        log.result(call, "out")
    log.record(type="attachment", attachment={"type": "queued_command", "prompt": "and lint"})
    log.records.append(log.records[2])  # as after a resume
    assert list(map(kinds, arrays(write_lines(path, log.records))[0])) == ["go", ["t1", "t2"], ["t1", "t2"], "and lint"]


def test_a_rewind_in_claude_code_keeps_both_branches(path):
    log = ClaudeLog()
    log.user("one")
    fork = log.say("a1", "ok")
    log.user("wrong")
    log.say("a2", "ok")
    log.user("right", fork)
    old, new = arrays(write_lines(path, log.records))
    assert (list(map(kinds, old)), list(map(kinds, new))) == (
        ["one", ["text"], "wrong", ["text"]],
        ["one", ["text"], "right"],
    )


def test_a_subagent_is_a_conversation_of_its_own(path):
    agent = ClaudeLog(isSidechain=True, agentId="a7")
    agent.user("explore")
    found, _ = read(write_lines(path, claude_session() + agent.records))
    assert [transcript.name for transcript in found] == ["session-1", "session-1/agent-a7"]


def test_a_codex_log_gives_the_arrays_on_both_sides_of_a_compaction(path):
    (transcript,), _ = read(write_lines(path, codex_session("/shop")))
    assert (transcript.name, transcript.folder, transcript.model) == ("thread-1", "/shop", "gpt-5.5")
    assert [[item["type"] for item in stretch.messages] for stretch in transcript.stretches] == [
        ["message", "reasoning", "function_call", "function_call_output"],
        ["message", "compaction", "function_call", "function_call_output", "message"],
    ]


def test_a_rollback_in_codex_keeps_both_branches(path):
    turns = [codex_message(role, text) for text in ("one", "wrong") for role in ("user", "assistant")]
    undo = codex_record("event_msg", type="thread_rolled_back", num_turns=1)
    found = arrays(write_lines(path, [*turns, undo, codex_message("user", "right")]))
    texts = [[item["content"][0]["text"] for item in array] for array in found]
    assert texts == [["one", "one", "wrong", "wrong"], ["one", "one", "right"]]


def test_a_log_gathered_into_one_array_reads_the_same(path):
    whole = arrays(write_lines(path, codex_session()))
    path.write_text(json.dumps(codex_session(), indent=2))
    assert arrays(path) == whole
