"""What a new user gets wrong: each message names the cause and the fix."""

import pytest

RESOLVE = "import socket; socket.getaddrinfo('index.test', 80)"
CLOSED = "no network unless it is made with --network internet"


@pytest.mark.parametrize(
    ("args", "status", "cause", "fix"),
    [
        (["pause", "id"], 2, 'no command "pause"', "try `abx sandbox pause`"),
        (["run", "python:3.12", "--", "ls"], 2, '"python:3.12" stands before --', "--template"),
        (["run", "git", "log", "--", "file"], 2, '"git" stands before --', "put the whole command after it"),
        (["exec", "--", "ls", "-l"], 2, "needs ID -- COMMAND", "abx exec --help"),
        (["run", "--timeout", "5m", "--", "ls"], 2, '"5m"', "a whole number of seconds"),
        (["run", "--memory", "1G", "--", "ls"], 2, '"1G"', "a whole number of megabytes"),
        (["run", "--network", "host", "--", "ls"], 2, 'the command line: "network"', "none, internet, unrestricted"),
        (["run", "--provider", "Local", "--", "ls"], 2, "not a provider's id", "abx provider list"),
        (["mcp", "install", "--target", "claude", "--folder", "gone"], 2, "cannot find gone", "a folder that exists"),
        (["config", "set", "api_key", "-"], 2, 'local: the provider has no option "api_key"', "--provider"),
        (
            ["list", "--provider", "docker"],
            1,
            "no-docker.sock: cannot reach the Docker daemon: No such",
            "Start Docker",
        ),
        (
            ["list", "--provider", "alicloud-express"],
            3,
            "sandbox_api_key, or access_key_id with access_key_secret",
            "abx config set providers.alicloud-express.KEY",
        ),
        (["run", "--", "python3", "-c", RESOLVE], 1, "name resolution", CLOSED),
        (["run", "--", "python3", "script.py"], 2, "such as script.py", "--upload ."),
        (["run", "--", "./script.py"], 127, "such as ./script.py", "--upload ."),
        (["run", "--", "no-such-program"], 127, "only its template's programs", "abx provider prepare"),
        (["run", "--", "cd /tmp"], 127, "no shell ran this command", "--cwd"),
        (["run", "--", "NAME=value env"], 127, "no shell ran this command", "--env"),
    ],
)
def test_the_message_names_cause_and_fix(abx, args, status, cause, fix):
    (abx.work / "script.py").touch()
    done = abx.cli(*args)
    assert (done.returncode, cause in done.stderr, fix in done.stderr) == (status, True, True), done


def test_a_hint_follows_only_a_failure_that_it_explains(abx, box):
    (abx.work / "script.py").touch()
    noisy = f"import sys; sys.stderr.write('x' * 300000); {RESOLVE}"
    assert CLOSED in abx.cli("exec", box.id, "--", "python3", "-c", noisy).stderr
    for args in (
        ["exec", box.id, "--quiet", "--", "python3", "-c", RESOLVE],
        ["exec", box.id, "--opt", "network=internet", "--", "python3", "-c", RESOLVE],
        ["exec", box.id, "--", "echo Network is unreachable >&2"],
        ["exec", box.id, "--", "sh", "-c", "exit 127"],
        ["run", "--", "python3", "neither-here-nor-there.py"],
        ["run", "--upload", "script.py:elsewhere.py", "--", "python3", "script.py"],
    ):
        assert "abx:" not in abx.cli(*args).stderr, args


@pytest.mark.parametrize("keys", ["", "cat\n"])
def test_attach_ends_with_its_input(abx, box, keys):
    assert abx.cli("attach", box.id, input=keys).returncode == 0
