"""The command line itself: help, usage errors, the connection, and the engine's start and stop."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import procs

FIELDS = """
[config.fields.size]
type = "int"
env = ["DEMO_SIZE"]
[security]
env_passthrough = ["DEMO_PROXY"]
[core]
inherit = ["sandbox_api_key"]
"""


def test_every_level_has_help_and_needs_no_home(abx):
    pending, seen = [[]], set()
    while pending:
        path = pending.pop()
        done = abx.cli(*path, "--help", env={"HOME": "/proc/none"})
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith(" ".join(["Usage: abx", *path, "[OPTIONS]"]))
        seen.add(" ".join(path))
        listed = done.stdout.partition("Commands:\n")[2].partition("\n\n")[0]
        pending += [[*path, line.split()[0]] for line in listed.splitlines()]
    assert {"run", "exec", "sandbox files search", "provider engine serve"} <= seen


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["frob"], 'no command "frob"'),
        (["sandbox"], "Commands:"),
        (["list", "--frob"], "unknown option --frob"),
        (["list", "--limit"], "--limit needs a value"),
        (["list", "--limit", "0"], '"--limit" must be from 1'),
        (["list", "extra"], 'unexpected argument "extra"'),
        (["create", "--env", "NAME"], "--env takes KEY=VALUE"),
        (["create", "one", "-T", "two"], "two templates"),
        (["kill"], "either an ID or --all"),
        (["sandbox", "files", "rm", "id"], "needs --path"),
        (["run"], "needs -- COMMAND"),
        (["run", "--", "echo 'open"], "unclosed quote"),
        (["run", "pytest", "-q"], "put -- before the command"),
        (["run", "python3", "--version"], "put -- before the command"),
        (["run", "--", "echo", os.fsdecode(b"caf\xe9")], "argument 4 is not UTF-8"),
    ],
)
def test_usage_errors_name_the_cause_and_start_nothing(abx, args, cause):
    done = abx.cli(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert not abx.state.exists() or not list(abx.state.iterdir())


def test_errors_are_json_on_stdout_wherever_the_flag_stands(abx):
    for args in ["--json", "info", "nope:1"], ["info", "nope:1", "-j"], ["sandbox", "--ci", "info", "nope:1"]:
        done = abx.cli(*args)
        error = json.loads(done.stdout)
        assert (done.returncode, done.stderr, error["status"], error["code"]) == (4, "", "error", "E8001")
    assert json.loads(abx.cli("list", "--frob", "--json").stdout)["message"] == "unknown option --frob"


def test_the_provider_comes_from_reference_flag_or_environment(abx):
    demo = abx.install()
    created = json.loads(abx.cli("create", "--json", env={"ABX_PROVIDER": "demo"}).stdout)
    assert (created["provider"], [created["ID"]]) == ("demo", demo.api.ids())

    reference = f"demo:{created['ID']}"
    assert reference in abx.cli("info", reference, env={"ABX_PROVIDER": "other"}).stdout
    assert reference in abx.cli("--provider", "demo", "info", created["ID"], env={"ABX_PROVIDER": "other"}).stdout
    for args, code in ([reference, "--provider", "local"], "E8030"), (["demo:"], "E8002"), (["No Id:1"], "E8002"):
        done = abx.cli("info", *args)
        assert (done.returncode, done.stderr[:7]) == (2, f"[{code}]")


def test_settings_come_from_the_caller_not_from_the_engine(abx):
    demo = abx.install(tables=FIELDS)
    assert abx.cli("provider", "install", demo.folder, "--link", "--force", "--yes", "--no-verify").returncode == 0
    abx.start(env={"DEMO_PROXY": "the engine's"})

    def seen(*args, **env):
        done = abx.cli("--provider", "demo", "run", *args, "--", "printenv", "DEMO_PROXY", env=env)
        return demo.params("initialize"), done.stdout

    params, proxy = seen(ABX_DEMO_TOKEN=" s3cret\r\n", ABX_DEMO_SIZE=" ", DEMO_SIZE="7", ABX_SANDBOX_API_KEY="key")
    assert (params["config"], params["core"]["sandbox_api_key"], proxy) == ({"token": "s3cret", "size": 7}, "key", "")
    params, proxy = seen("--opt", "size=9", ABX_DEMO_SIZE="8", DEMO_PROXY="the caller's")
    assert (params["config"], proxy) == ({"size": 9}, "the caller's\n")


@pytest.mark.parametrize(
    ("args", "env", "cause"),
    [
        (["--opt", "token=s3cret"], {}, "ABX_DEMO_TOKEN"),
        (["--opt", "colour=s3cret"], {}, 'no option "colour"'),
        ([], {"DEMO_SIZE": "s3cret"}, 'DEMO_SIZE: "size" must be an integer'),
    ],
)
def test_bad_settings_are_refused_without_being_quoted(abx, args, env, cause):
    abx.install(tables=FIELDS)
    done = abx.cli("--provider", "demo", "list", *args, env=env)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "s3cret" not in done.stderr


def test_a_started_engine_keeps_nothing_of_its_starter(abx):
    abx.install()
    read_end, write_end = os.pipe()
    env = {"http_proxy": "unusable://", "ALL_PROXY": "unusable://", "ABX_HOME": "../home/.abx"}
    assert abx.cli("--provider", "demo", "list", env=env, pass_fds=[write_end]).stdout == "No sandboxes found\n"
    os.close(write_end)
    with open(read_end) as inherited:
        assert inherited.read() == ""
    engine = abx.engine_pid()
    assert os.getsid(engine) == engine
    assert Path(f"/proc/{engine}/fd/0").readlink() == Path("/dev/null")


def test_simultaneous_commands_share_one_engine(abx):
    abx.install(extensions=["concurrent"])
    commands = [abx.popen("--provider", "demo", "list") for _ in range(10)]
    assert [command.wait() for command in commands] == [0] * 10
    assert (abx.state / "engine.log").read_text().count("listening on") == 1


def test_an_engine_that_cannot_start_is_reported_in_its_own_words(abx):
    abx.install()
    (abx.state / "engine.lock").mkdir()
    done = abx.cli("--provider", "demo", "list")
    assert done.returncode == 1
    assert re.search(r"the engine failed to start .*engine\.lock: Is a directory", done.stderr)


@pytest.mark.parametrize("flags", [["--idle-timeout", "0"], ["--idle-timeout=0", "--json"]])
def test_status_and_stop_of_an_engine_that_nobody_reaps(abx, flags):
    done = abx.cli("provider", "engine", "status", "--json")
    assert (done.returncode, json.loads(done.stdout)) == (1, {"running": False})
    assert abx.cli("provider", "engine", "stop").returncode == 0

    engine = abx.popen("provider", "engine", "serve", *flags)
    engine.stdout.readline()
    status = json.loads(abx.cli("provider", "engine", "status", "--json").stdout)
    assert (status["running"], status["pid"], status["port"]) == (True, engine.pid, abx.api.record["port"])
    assert abx.cli("provider", "engine", "stop").returncode == 0
    assert procs.status(engine.pid)["State"].startswith("Z")
    assert abx.cli("provider", "engine", "status").returncode == 1
