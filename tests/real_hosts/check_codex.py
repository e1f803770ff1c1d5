import re

import pytest

from tests.real_hosts.hosts import Codex, CodexCodeMode

COUNT = "seq -f 'row %g of a long and dull report' 6000"


def test_codex_runs_no_hook_until_the_user_approves_it(open_host):
    host = open_host(Codex)
    host.ours("install", "codex")
    request = host.run(step for step in [host.shell("echo hello")])
    assert "max_output_tokens=64000" not in str(request.history)
    assert host.ours("grep", "hello", check=False).returncode == 1
    assert "not approved" in host.ours("doctor", check=False).stdout
    host.trust()
    request = host.run(step for step in [host.shell("echo hello")])
    assert "max_output_tokens=64000" in str(request.history)
    host.ours("grep", "hello")
    host.ours("doctor")


def test_a_cut_result_keeps_its_exit_code(open_host):
    host = open_host(Codex)
    host.install()
    request = host.run(host.shell(f"{COUNT}; exit {code}") for code in range(8))
    assert [result.partition("\n")[0] for result in request.results] == [
        f"Process exited with code {code}" for code in range(8)
    ]


@pytest.mark.parametrize("kind", [Codex, CodexCodeMode])
def test_64_kib_are_archived_however_little_the_model_asks_for(open_host, kind):
    host = open_host(kind)
    host.install()
    request = host.run(step for step in [host.shell(COUNT.replace("6000", "1500"), max_output_tokens=200)])
    assert len(request.results[0]) < 1500
    host.ours("grep", "row 750 of")


def test_a_command_that_outlasts_its_call_is_archived_from_its_start(open_host):
    host = open_host(Codex)

    def script():
        command = "echo early $((6 * 7)); sleep 3; echo late"
        request = yield host.call("exec_command", {"cmd": command, "yield_time_ms": 1000})
        session = int(re.search(r"session ID (\d+)", request.results[-1])[1])
        yield host.call("write_stdin", {"session_id": session, "yield_time_ms": 10_000})

    host.install()
    host.run(script())
    host.ours("grep", "early 42")


def test_what_codex_cuts_before_the_hook_is_not_archived(open_host):
    """The limit that the docs state. When this fails, Codex has begun to pass on the whole output."""
    host = open_host(Codex)
    host.install()
    host.run(step for step in [host.call("exec_command", {"cmd": COUNT})])
    host.ours("grep", "row 300 of")
    assert host.ours("grep", "row 3000 of", check=False).returncode == 1


def test_the_two_tools_are_not_deferred(open_host):
    host = open_host(Codex)
    host.install()
    request = host.run(step for step in [host.shell("sleep 3")])
    assert {"grep_history", "read_history"} <= set(request.tools)
