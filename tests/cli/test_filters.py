import json
import re
import shutil
import subprocess

import pytest

from tests.cli.example import session
from tests.cli.logs import claude_session, write_lines

TALK = session(12)


def ref_in(text):
    return re.search(r"ref=([a-z0-9]+)", text)[1]


def test_fold_answers_in_the_shape_that_it_was_given_and_the_originals_can_be_read(run, home, save):
    named = ("--conversation", "talk", "--keep-rounds", 2)
    folded = run("fold", *named, stdin=json.dumps(TALK)).json
    assert folded[-5:] == TALK[-5:] and run("read", ref_in(folded[2]["content"])).out == TALK[2]["content"]
    body = {"temperature": 0, "messages": TALK, "tools": []}
    assert run("fold", save("body.json", body), *named).json == body | {"messages": folded}
    assert run("fold", write_lines(home / "talk.jsonl", TALK), *named).json_lines == folded
    assert run("fold", "--json", *named, stdin=json.dumps(TALK)).json["messages"] == folded


def test_a_second_pass_through_fold_changes_nothing(run):
    once = run("fold", "--keep-rounds", 2, stdin=json.dumps(TALK))
    assert once.json != TALK and run("fold", "--keep-rounds", 2, stdin=once.out).out == once.out


def test_a_log_gives_its_latest_array(run, home):
    messages = run("fold", write_lines(home / "log.jsonl", claude_session())).json
    assert len(messages) == 4 and messages[0]["content"].startswith("Summary")


def test_a_filter_drops_no_message_that_it_cannot_read(run):
    lines = [json.dumps(message) for message in TALK]
    ran = run("fold", stdin="\n".join([*lines[:3], lines[3][:-5], *lines[4:]]))
    assert (ran.status, ran.out) == (2, "") and "standard input: line 4: not valid JSON" in ran.err
    assert "several requests" in run("fold", stdin=(json.dumps({"messages": TALK}) + "\n") * 2).err


def test_prune_exits_with_1_when_the_target_is_out_of_reach(run, save):
    path = save("talk.json", TALK)
    met, missed = run("prune", path, "--target-tokens", 7000, "--json"), run("prune", path, "--target-tokens", 10)
    assert met.status == 0 and met.json["tokens_after"] <= 7000 < met.json["tokens_before"]
    assert missed.status == 1 and len(missed.json) == len(TALK)
    kept = run("prune", path, "--target-tokens", 10, "--keep-tool", "read_file").json
    assert kept[2] == TALK[2] != missed.json[2]


def test_truncate_fits_the_limit_and_keeps_the_original(run):
    text = "".join(f"Zeile {number} ü\r\n" for number in range(5000))
    cut = run("truncate", "--max-bytes", 1000, stdin=text).out
    assert len(cut.encode()) <= 1000 and cut.startswith("Zeile 0 ü\r\n") and cut.endswith("Zeile 4999 ü\r\n")
    assert run("read", ref_in(cut)).out == text
    assert run("truncate", stdin=b"short \xff\n").out == "short \\xff\n"


@pytest.mark.skipif(not (shutil.which("sh") and shutil.which("grep")), reason="needs a shell")
@pytest.mark.parametrize("folder", ["mirror", 'it\'s a "folder" $HOME `id` (2) ü'])
def test_the_grep_command_in_a_mirrors_placeholder_works_as_printed(run, home, folder):
    placeholder = run("fold", "--mirror", folder, "--keep-rounds", 2, stdin=json.dumps(TALK)).json[2]["content"]
    command = re.search(r"grep .*history\.jsonl'?", placeholder)[0]
    found = subprocess.run(["sh", "-c", command], capture_output=True, check=True, cwd=home.parent)
    assert json.loads(found.stdout)["content"] == {"content": TALK[2]["content"]}
    (mirrored,) = (home / folder).glob("*/history.jsonl")
    run("import", mirrored, "--store", "other.db")
    assert run("read", ref_in(placeholder), "--store", "other.db").out == TALK[2]["content"]
