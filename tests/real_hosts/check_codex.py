from tests.real_hosts.hosts import Codex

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


def test_what_codex_cuts_before_the_hook_is_not_archived(open_host):
    """The limit that the docs state. When this fails, Codex has begun to pass on the whole output."""
    host = open_host(Codex)
    host.install()
    host.run(step for step in [host.call("exec_command", {"cmd": COUNT})])
    host.ours("grep", "row 300 of")
    assert host.ours("grep", "row 3000 of", check=False).returncode == 1
