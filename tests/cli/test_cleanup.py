import random

import pytest

from tests.cli.logs import claude_session, one_round, write_lines


def names(run):
    return [each["conversation"] for each in run("list", "--all", "--json").json]


def test_delete_frees_the_disk_and_its_refs_say_so(run, home, save, monkeypatch):
    monkeypatch.setenv("MCP_CONTEXT_STORE", str(home / "h.db"))
    big = "the-secret\n" + random.Random(1).randbytes(300_000).hex("\n", 40)
    run("import", save("big.json", one_round(big)), save("small.json", one_round("kept")), "--mirror", "mirror")
    ref, before = run("grep", "the-secret", "--json").json["ref"], (home / "h.db").stat().st_size
    ran = run("delete", "big", "--yes", "--json")
    assert ran.json["freed_bytes"] == before - (home / "h.db").stat().st_size > 300_000
    assert names(run) == ["small"] and "deleted" in run("read", ref).err
    assert [path.parent.name[:5] for path in home.glob("mirror/*/history.jsonl")] == ["small"]


@pytest.mark.parametrize(
    ("options", "answer", "status", "left"),
    [((), "", 1, ["talk"]), ((), "n\n", 1, ["talk"]), (("--dry-run", "--yes"), "", 0, ["talk"]), ((), "y\n", 0, [])],
)
def test_delete_says_what_it_will_remove_and_waits_for_a_yes(run, save, options, answer, status, left):
    run("import", save("talk.json", one_round("out")))
    ran = run("delete", "talk", *options, stdin=answer)
    assert "talk" in ran.out and "default" in ran.out
    assert (ran.status, names(run)) == (status, left)


def test_one_unknown_name_deletes_nothing(run, save):
    run("import", save("talk.json", one_round("out")))
    assert run("delete", "talk", "tal", "--yes").status == 2 and names(run) == ["talk"]


def test_gc_goes_by_last_use_and_keeps_to_its_namespaces(run, home, repository):
    for name, folder in (("old", "/gone"), ("resumed", "/gone"), ("elsewhere", repository("shop"))):
        records = [record | {"timestamp": "2020-01-01T00:00:00Z"} for record in claude_session(folder, name)]
        run("import", write_lines(home / f"{name}.jsonl", records))
    run("truncate", "--conversation", "resumed", stdin="line\n" * 10_000)
    assert run("gc", "--older-than", "900y", "--yes", "--json").json["conversations"] == []
    assert "add --all" in run("gc", "--older-than", "30d", "--yes").err
    assert names(run) == ["resumed", "elsewhere"]
    run("gc", "--older-than", "2 weeks", "--yes", "--all")
    assert names(run) == ["resumed"]


@pytest.mark.parametrize("age", ["30", "3m", "-1d", "soon", ""])
def test_an_age_that_could_be_misread_is_refused(run, age):
    ran = run("gc", f"--older-than={age}", "--yes")
    assert ran.status == 2 and "as in 30d" in ran.err
