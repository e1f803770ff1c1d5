import subprocess
import sys

import pytest

from mcp_context.config.repository import namespace_of
from tests.cli.logs import claude_session, one_round, write_lines

HOSTILE = "needle \x1b]0;title\x07 \x1b[2J \x9b31m \u202eright \rback [bold]x[/bold] [/nothing]"


def test_in_a_repository_one_sees_its_history_and_the_default_namespace(run, home, save, repository, monkeypatch):
    shop, blog = repository("shop"), repository("blog")
    logs = [write_lines(home / f"{each.name}.jsonl", claude_session(each, each.name)) for each in (shop, blog)]
    run("import", *logs, save("plain.json", one_round("after-compaction-fact")))
    monkeypatch.chdir(shop / "src")

    def seen(*options):
        listed = {each["conversation"] for each in run("list", "--json", *options).json}
        assert listed == {hit["conversation"] for hit in run("grep", "after-comp", "--json", *options).json_lines}
        return listed

    assert seen() == {"shop", "plain"}
    assert seen("--all") == {"shop", "blog", "plain"}
    assert seen("--namespace", "default") == {"plain"}
    assert f"{namespace_of(shop)} (here) and default" in run("list").err
    missed = run("show", "blog")
    assert missed.status == 2 and "add --all" in missed.err
    monkeypatch.setenv("MCP_CONTEXT_NAMESPACE", namespace_of(blog))
    assert seen() == {"blog"}


def test_list_tells_conversations_apart_by_their_first_prompt(run, save):
    run("import", save("talk.json", [{"role": "user", "content": "<context>"}, *one_round("out", prompt="Fix\nit.")]))
    assert run("list").out.endswith("  default    Fix it.\n")


def test_looking_at_an_empty_store_says_how_to_fill_it_and_makes_no_file(run, home):
    ran = run("list")
    assert ran.status == 0 and "mcp-context import" in ran.err
    assert "mcp-context replay" in run("stats").out
    assert (run("grep", "x").status, run("export").status, run("stats", "--json").json["disk_bytes"]) == (1, 1, 0)
    assert list(home.iterdir()) == []


def test_grep_has_no_page_limit_and_takes_the_usual_options(run, save):
    run("import", save("talk.json", one_round("\n".join(f"Row {number} (a.b)" for number in range(1, 501)))))
    assert len(run("grep", "^row").out.splitlines()) == 500
    assert len(run("grep", "row", "-m", "3").out.splitlines()) == 3
    assert [run("grep", *given).status for given in (["ROW"], ["-i", "ROW"], ["-iF", "(A.B"], ["("])] == [1, 0, 0, 2]
    assert run("grep", "-F", "--", "--no-such-text").status == 1
    assert [run("grep", "row", "--tool", tool).status for tool in ("shell", "browser")] == [0, 1]
    ref = run("grep", "row 7 ", "--json").json["ref"]
    assert run("grep", "row 7 ", "-C", "1", "--ref", ref, "--conversation", "talk").out.splitlines() == [
        f"talk:{ref}:6-Row 6 (a.b)",
        f"talk:{ref}:7:Row 7 (a.b)",
        f"talk:{ref}:8-Row 8 (a.b)",
    ]
    assert "shell(command: make)" in run("grep", "row 7 ", terminal=True).out


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ((), "one\r\ntwo\nthree"),
        (("--line", 2), "two\nthree"),
        (("--lines", 2), "one\r\ntwo\n"),
        (("--line", 3, "--lines", 1), "three"),
        (("--line", 2, "--lines", 10**30), "two\nthree"),
    ],
)
def test_read_gives_the_lines_asked_for_exactly(run, save, options, text):
    run("import", save("talk.json", one_round("one\r\ntwo\nthree")))
    ref = run("grep", "two", "--json").json["ref"]
    assert run("read", f"ref={ref}", *options).out == run("read", ref, "--json", *options).json["text"] == text
    assert "lines 1 to 3" in run("read", ref, "--line", 4).err


def test_show_gives_each_original_with_its_ref(run, save):
    run("import", save("talk.json", one_round("\n".join(f"row {number}" for number in range(10)))))
    ref = run("grep", "row 9", "--json").json["ref"]
    brief = run("show", "talk").out
    assert f"{ref}  shell(command: make)\n    row 0\n" in brief and "6 more lines" in brief and "row 9" not in brief
    assert "row 9" in run("show", "talk", "--full").out


def test_stats_counts_what_is_stored(run, home, save):
    run("import", save("a.json", one_round("x" * 5000)), save("b.json", one_round("out")), "--store", "h.db")
    found = run("stats", "--json", "--store", "h.db").json
    totals = found["namespaces"]["default"]
    assert totals["conversations"] == 2 and 5000 < totals["bytes"] < 6000
    assert found["disk_bytes"] == (home / "h.db").stat().st_size


def test_stored_text_never_reaches_the_terminal_as_control_codes(run, save):
    path = save("talk.json", [*one_round(HOSTILE, tool=HOSTILE), {"role": "assistant", "content": "ok"}])
    outputs = [run("import", path, "--conversation", HOSTILE, terminal=True)]
    ref = run("grep", "needle", "--tool", HOSTILE, "--json").json["ref"]
    commands = [["list"], ["show", HOSTILE], ["grep", "needle"], ["read", ref], ["export"], ["delete", HOSTILE, "-n"]]
    for command in [*commands, ["fold", path], ["replay", path, "--model", HOSTILE]]:
        outputs += [run(*command, terminal=True), run(*command, "--json", terminal=True)]
    outputs.append(run("truncate", stdin=HOSTILE, terminal=True))
    for ran in outputs:
        assert ran.status == 0 and set(ran.out + ran.err).isdisjoint("\x1b\x07\x9b\u202e\r")
    assert "\\x1b[2J" in outputs[0].out and "[bold]x[/bold] [/nothing]" in outputs[0].out
    assert run("read", ref).out == HOSTILE


def test_grep_starts_without_the_heavy_libraries_and_ends_quietly_when_its_reader_does(run, save):
    run("import", save("talk.json", one_round("row\n" * 20_000)))
    command = [sys.executable, "-X", "importtime", "-c", "from mcp_context.cli import main; main()", "grep", "row"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        errors = process.stderr.read()
    loaded = {line.rpartition("|")[2].strip() for line in errors.splitlines()}
    assert "re2" in loaded and loaded.isdisjoint({"mcp", "tiktoken", "rich"})
    assert "Traceback" not in errors and "BrokenPipe" not in errors


def test_commands_point_to_the_store_that_a_host_here_was_given(run, home, save, repository, monkeypatch):
    talk, other = save("talk.json", one_round("out")), str(home / "other.db")
    monkeypatch.chdir(repository("shop"))
    assert run("install", "opencode", "--store", other).status == 0
    for command in (["list"], ["grep", "out"], ["import", talk], ["install", "cursor"]):
        assert f"{other}: pass that as --store" in run(*command).err
        assert "as --store" not in run(*command, "--store", other).err
    monkeypatch.chdir(repository("blog"))
    assert other not in run("list").err
