import json
import os
import stat
from pathlib import Path

import pytest

from mcp_context import Engine
from mcp_context.config.repository import namespace_of
from mcp_context.store.store import default_location
from tests.cli.example import session
from tests.cli.logs import ClaudeLog, claude_session, codex_item, codex_session, one_round, write_lines

HOSTS = pytest.mark.parametrize("log_of", [claude_session, codex_session])


def hits(run, *arguments):
    return run("grep", "--json", *arguments).json_lines


def test_the_default_store_of_these_tests_is_in_a_throwaway_home(run, home, save):
    run("import", save("talk.json", one_round("out")))
    assert Path(default_location()).is_relative_to(home) and Path(default_location()).exists()


@HOSTS
def test_a_log_lands_where_its_repositorys_model_searches_with_what_came_before_the_compaction(
    run, home, repository, log_of
):
    shop, blog = repository("shop"), repository("blog")
    ran = run("import", write_lines(home / "log.jsonl", log_of(shop / "src")))
    assert ran.status == 0 and namespace_of(shop) in ran.out
    with Engine(namespace=namespace_of(shop), search_all=True) as engine:
        found = engine.grep_history("compaction-fact")
    assert "before-compaction-fact" in found and "after-compaction-fact" in found and "pytest" in found
    with Engine(namespace=namespace_of(blog), search_all=True) as engine:
        assert "-fact" not in engine.grep_history("compaction-fact")


@HOSTS
def test_importing_a_log_after_every_line_stores_each_result_once(run, home, log_of):
    records, path = log_of(), home / "log.jsonl"
    for length in range(1, len(records) + 1):
        run("import", write_lines(path, records[:length]))
    assert [hit["text"] for hit in hits(run, "compaction-fact")] == ["after-compaction-fact", "before-compaction-fact"]
    before = run("export").out
    assert run("import", path, "--json").json["new"] == 0
    assert run("export").out == before


def test_a_log_from_another_machine_goes_to_default_unless_it_is_wanted_here(run, home, repository, monkeypatch):
    path, shop = write_lines(home / "log.jsonl", claude_session()), repository("shop")
    monkeypatch.chdir(shop)
    ran = run("import", path, "--json")
    assert ran.json["conversations"][0]["namespace"] == "default" and "--here" in ran.err
    assert run("import", path, "--here", "--json").json["conversations"][0]["namespace"] == namespace_of(shop)
    assert run("import", path, "--namespace", "team", "--json").json["conversations"][0]["namespace"] == "team"


def test_bad_lines_are_counted_and_reported_and_stop_nothing(run, home):
    log = ClaudeLog()
    log.user([{"text": "a block without a type"}])
    path = write_lines(home / "log.jsonl", [*claude_session(), log.records[1] | {"uuid": "odd"}])
    path.write_text(path.read_text("utf-8") + '{"type": "user", "mess\nnot json\n', "utf-8")
    ran = run("import", path)
    assert ran.status == 0 and "3 bad lines" in ran.out and "line 16: not valid JSON" in ran.err
    assert [bad["line"] for bad in run("import", path, "--json").json["bad_lines"]] == [15, 16, 17]
    assert len(hits(run, "compaction-fact")) == 2


def test_a_folder_is_searched_and_claude_codes_saved_outputs_come_with_their_log(run, home, save):
    folder = home / "projects" / "-shop"
    log = ClaudeLog()
    log.user("go")
    log.call("a1", "t1", "make")
    log.result("t1", "Output too large. Full output saved to: /elsewhere/tool-results/t1.json")
    write_lines(folder / "session-1.jsonl", log.records)
    agent = ClaudeLog(isSidechain=True, agentId="a7")
    agent.user("explore")
    write_lines(folder / "session-1" / "subagents" / "agent-a7.jsonl", agent.records)
    save("projects/-shop/session-1/tool-results/t1.json", [{"type": "text", "text": "spilled-fact"}])
    save("projects/package.json", {"type": "module"})
    for new in (True, False):
        ran = run("import", home / "projects", "--json")
        assert ran.status == 0 and bool(ran.json["new"]) == new and len(ran.json["skipped"]) == 1
    assert {each["conversation"] for each in run("list", "--json").json} == {"session-1", "session-1/agent-a7"}
    assert len(hits(run, "spilled-fact")) == 1


def test_what_the_hooks_would_keep_out_of_the_archive_is_not_imported(run, home, save, monkeypatch):
    monkeypatch.setenv("MCP_CONTEXT_PRIVATE_PATHS", "vault/")
    log = ClaudeLog()
    log.user("go")
    for number, (command, output) in enumerate([("cat .env", "secret"), ("cat vault/a", "at t1.txt"), ("ls", "plain")]):
        log.call(f"a{number}", f"t{number}", command)
        log.result(f"t{number}", output)
    save("log/tool-results/t1.txt", "secret")
    assert "in 4 messages" in run("import", write_lines(home / "log.jsonl", log.records)).err
    stored = run("export").out
    assert "plain" in stored and "secret" not in stored


def test_a_file_that_cannot_be_used_is_named_and_the_others_are_stored(run, save):
    mixed = [*one_round("out"), {"role": "user", "parts": []}]
    ran = run("import", "absent.json", save("mixed.json", mixed), save("good.json", one_round("out")))
    assert ran.status == 2 and "absent.json: No such file" in ran.err and "mixed.json: Mixed formats" in ran.err
    assert [each["conversation"] for each in run("list", "--json").json] == ["good"]


def test_different_files_of_one_name_stay_apart_and_a_grown_file_adds_only_its_end(run, save):
    first, second = save("a/run.json", session(2)[:-1]), save("b/run.json", one_round("out"))
    names = [each["conversation"] for each in run("import", first, second, "--json").json["conversations"]]
    assert names[0] == "run" != names[1]
    save("a/run.json", session(2))
    again = run("import", second, first, "--json").json["conversations"]
    assert [(each["conversation"], each["new"]) for each in again] == [(names[1], 0), ("run", 1)]
    assert run("show", "run", "--json").json["messages"] == session(2)


def test_an_export_moves_every_namespace_to_another_store_with_its_refs_and_placeholders(run, home, save, repository):
    odd = 'nul \0, half \ud83d, \x1b[2J, \u2028 "quoted"\r\nline'
    run("import", save("odd.json", one_round(odd)), write_lines(home / "log.jsonl", codex_session(repository("shop"))))
    talk = save("talk.json", session(12))
    folded = run("fold", talk, "--conversation", "talk").json
    assert run("export", "--all", "-o", home).status == 0
    assert os.name == "nt" or stat.S_IMODE((home / "history.jsonl").stat().st_mode) == 0o600
    other = ("--store", home / "other.db")
    assert run("import", home / "history.jsonl", *other, "--json").json["new"] > 0
    assert run("import", "-", *other, "--json", stdin=run("export", "--all").out).json["new"] == 0
    assert run("export", "--all", *other).json_lines == run("export", "--all").json_lines
    assert run("show", "odd", "--json", *other).json["messages"] == one_round(odd)
    assert run("fold", talk, "--conversation", "talk", *other).json == folded != session(12)


def test_an_export_has_a_result_and_its_ref_on_one_line_in_plain_text(run, save):
    run("import", save("talk.json", one_round("first\nGrüße aus Köln")))
    (line,) = [line for line in run("export", "talk").out.split("\n") if "Grüße aus Köln" in line]
    assert run("read", json.loads(line)["ref"]).out == "first\nGrüße aus Köln"


def test_an_export_with_a_hole_is_refused_whole(run, home, save):
    run("import", save("talk.json", session(2)))
    lines = run("export").out.splitlines(keepends=True)
    ran = run("import", "-", "--store", home / "other.db", stdin="".join([*lines[:2], *lines[3:]]))
    assert ran.status == 2 and "lines missing" in ran.err
    assert run("list", "--store", home / "other.db", "--json").json == []


def test_export_does_not_write_over_the_store(run, save):
    run("import", save("talk.json", one_round("out")))
    assert run("export", "-o", default_location()).status == 2
    assert len(run("list", "--json").json) == 1


def log_with_a_saved_output(home, name, text):
    log = ClaudeLog()
    log.user("go")
    log.call("a1", "t1", "grep -r KEY .")
    log.result("t1", f"Output too large. Full output saved to: /elsewhere/tool-results/{name}")
    (home / "log" / "tool-results").mkdir(parents=True)
    (home / "log" / "tool-results" / name).write_text(text, encoding="utf-8")
    return write_lines(home / "log.jsonl", log.records)


def test_a_saved_output_that_quotes_a_private_file_past_its_preview_is_not_imported(run, home):
    ran = run("import", log_with_a_saved_output(home, "t1.txt", "./a.py:KEY\n" * 999 + "./.env:KEY=secret\n"))
    assert "Blanked private" in ran.err and "secret" not in run("export").out


def test_a_saved_mcp_result_is_imported_as_the_text_that_the_hook_stores(run, home):
    run("import", log_with_a_saved_output(home, "t1.json", json.dumps([{"type": "text", "text": "one\nthe fact"}])))
    assert [(hit["line"], hit["text"]) for hit in hits(run, "the fact")] == [(2, "the fact")]


@pytest.mark.parametrize(
    ("private", "call"),
    [
        ("Bash", {"type": "function_call", "name": "exec_command", "arguments": '{"cmd": "env"}'}),
        ("mcp__mail__*", {"type": "function_call", "namespace": "mcp__mail", "name": "inbox", "arguments": "{}"}),
        ("mcp__mail__*", {"type": "custom_tool_call", "name": "exec", "input": "text(await tools.mcp__mail__inbox())"}),
        ("Bash", {"type": "custom_tool_call", "name": "exec", "input": "text(await tools['exec_command']({}))"}),
    ],
)
def test_a_tool_that_is_private_to_codexs_hooks_is_private_under_its_name_in_the_log(
    run, home, monkeypatch, private, call
):
    output = codex_item(type=f"{call['type']}_output", call_id="c9", output="secret")
    monkeypatch.setenv("MCP_CONTEXT_PRIVATE_TOOLS", private)
    run("import", write_lines(home / "log.jsonl", [*codex_session(), codex_item(**call, call_id="c9"), output]))
    stored = run("export").out
    assert "secret" not in stored and ("1 passed" in stored) == (private != "Bash")
