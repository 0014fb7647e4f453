"""`abx provider test`: every built-in passes it, and each kind of fault fails it."""

import json
import re
import signal
import tomllib
from pathlib import Path

import pytest
from harness import procs
from harness.scripted import PYTHON, SNAPSHOTS, write_plugin

PROXY = Path(__file__).resolve().parents[1] / "fixtures/faulty/proxy.py"
SECRET = "hunter2-hunter2"

# The fault, the one case that must catch it, and what that says.
CAUGHT = [
    ("crashes", "exec_run", "E8021"),
    ("prints-on-stdout", "exec_run", "E8020"),
    ("vague-not-found", "lifecycle", "failed with E8000, and should with E2009"),
    ("first-page-only", "list_pages", "exactly once"),
    ("creates-twice", "create_makes_one", "several sandboxes"),
    ("half-creates", "impossible_create", "left a sandbox"),
    ("never-expires", "shortened_timeout", "outlives its"),
    ("lingers", "provider_exits", "outlasted shutdown"),
    ("merges-streams", "exec_exit_code", 'stdout should be "hi\\n"'),
    ("loses-exit-code", "exec_stream_order", "exit_code should be 4, but is 0"),
    ("splits-arguments", "exec_arguments", "stdout should be"),
    ("ignores-timeout", "exec_timeout", "ran past its timeout"),
    ("spares-children", "timeout_kills_the_tree", "a child outlives"),
    ("ignores-user", "impossible_cwd_or_user", "its user does not exist"),
    ("mangles-bytes", "binary_output", "wrong from byte 128"),
    ("mangles-bytes", "split_character", "stdout should be"),
    ("cuts-silently", "cut_output", "became 1000 bytes"),
    ("waits-for-background", "background_job", "waited for its background job"),
    ("keeps-stdin-open", "stdin_is_at_end", "E3001"),
    ("hides-signals", "death_by_signal", "should be 143, but is 15"),
    ("runs-twice", "failed_command", 'is "ran\\nran\\n"'),
    ("wrong-signal", "process_gets_a_signal", "should be 7, but is 137"),
    ("never-closes-stdin", "process_takes_binary", "E3001"),
    ("cancel-kills", "cancelled_command", "died with its client"),
    ("attach-loses-exit-code", "attach_resumes", "should be 5, but is 0"),
    ("ignores-resize", "terminal_resizes", "did not show 39 113"),
    ("ignores-move", "files_directory", "still at its old path"),
    ("errors-are-absence", "other_file_errors", "said not to exist"),
    ("ignores-recursive", "watch_reports", "news was created"),
    ("hoards-files", "large_file", "the provider grew"),
    ("commits-broken-upload", "broken_upload", "should have 3 bytes"),
    ("short-download", "broken_download", "passed for the whole file"),
    ("serial", "concurrent_calls", "alone"),
    ("buffers-output", "slow_reader", "not slowed down"),
    ("code-forgets", "code_default_context", 'text should be "42"'),
    ("ignores-checkpoint", "checkpoint_keeps", "stdout should be"),
    ("falls-back-to-base", "missing_checkpoint", "creating from a deleted checkpoint"),
    ("deletion-kills", "deleting_a_checkpoint", "E2009"),
    ("forks-are-one", "forks_are_independent", 'but is "changed'),
    ("deletes-any-template", "unknown_template", "deleting an unknown template"),
    ("prunes-the-living", "prune_spares", "would be pruned"),
    ("ignores-memory", "memory_limit", "was accepted"),
    ("open-network", "network_keeps", "connected to this machine"),
    ("quotes-secret", "secret_options", "holds the secret"),
    ("exports-secret", "secrets_stay_out", "environment of commands"),
]


class Suite:
    """The command, with a TMPDIR of its own."""

    def __init__(self, abx):
        self.abx, self.scratch = abx, abx.root / "tmp"
        self.scratch.mkdir()
        self.env = {"TMPDIR": self.scratch}

    def run(self, *args, **env):
        return self.abx.cli("provider", "test", *args, env=self.env | env)

    def report(self, *args, **env):
        done = self.run(*args, "--json", **env)
        return done.returncode, json.loads(done.stdout)

    def left_nothing(self):
        return not list(self.scratch.iterdir()) and not self.abx.processes()


@pytest.fixture
def suite(abx):
    return Suite(abx)


def local_as(abx, name, wrapper=(), tables=""):
    """A provider's folder that runs `local` under another id."""
    folder, local = abx.root / name, abx.prefix / "libexec/abx/providers/local"
    manifest = (local / "abx-provider.toml").read_text().replace('id = "local"', f'id = "{name}"')
    command = [*wrapper, str(local / tomllib.loads(manifest)["runtime"]["command"][0])]
    folder.mkdir()
    (folder / "abx-provider.toml").write_text(
        re.sub(r"(?m)^command = .*", f"command = {json.dumps(command)}", manifest, count=1) + tables
    )
    return folder


@pytest.fixture
def faulty(abx):
    tables = "[config.fields.fault]\n[config.fields.token]\nsecret = true\n"
    return local_as(abx, "faulty", [PYTHON, "-S", str(PROXY)], tables)


def problems(report):
    return [result for result in report["results"] if result["outcome"] in ("failed", "unmet")]


def test_local_keeps_the_whole_contract_and_so_does_plain_epp(abx, suite):
    """A built-in that needs a backend runs the suite in its own tests."""
    manifest = local_as(abx, "plain") / "abx-provider.toml"
    manifest.write_text(re.sub(r"\[extensions]\nsupported = \[[^]]*]", "", manifest.read_text()))
    runs = [procs.background(suite.report, provider, "--strict") for provider in ["local", manifest.parent]]
    for run in runs:
        status, report = run.result()
        assert (status, problems(report)) == (0, [])
        assert report["passed"] > report["skipped"]
    assert "files.pipe is not declared" in [result["detail"] for result in report["results"]]
    assert suite.left_nothing()


@pytest.mark.parametrize(("fault", "case", "explanation"), CAUGHT)
def test_a_fault_is_caught(suite, faulty, fault, case, explanation):
    status, report = suite.report(faulty, "--strict", "--patience=1", "-k", f"test_{case}", "--opt", f"fault={fault}")
    [result] = report["results"]
    assert (status, report["failed"], result["outcome"]) == (1, 1, "failed")
    assert explanation in result["detail"]
    assert result["exchange"]
    assert suite.left_nothing()


@pytest.mark.parametrize("verb", ["import", "build"])
def test_a_provider_that_takes_noise_for_a_template_is_caught(abx, suite, verb):
    folder = write_plugin(abx.work / "demo", extensions=[*SNAPSHOTS, "template.import"])
    (folder / "on-template.import").write_text("import piped; piped.receive(call); result = {}")
    status, report = suite.report(folder, "--strict", "-k", f"test_{verb}_refuses")
    assert (status, report["results"][0]["detail"]) == (1, "noise was taken for an archive")


def test_the_proxy_alone_breaks_nothing_and_secrets_pass(suite, faulty):
    status, report = suite.report(faulty, "--strict", "-k", "secret", ABX_FAULTY_TOKEN=SECRET)
    assert (status, report["passed"], report["skipped"]) == (0, 3, 0)


def test_an_unmet_promise_is_explained_but_counts_only_when_strict(suite, faulty):
    done = suite.run(faulty, "-k", "death_by_signal", "--opt", "fault=hides-signals")
    assert done.returncode == 0
    assert "unmet   abx test_death_by_signal_is_128_plus: exit_code should be 143, but is 15\n" in done.stdout
    assert re.search(r"> POST faulty:\w+/commands/run .*kill -TERM.*\n +< .*\"exit_code\":15", done.stdout)
    assert re.search(r'EPP exchange:.*"method":"exec.pipe".*"exit_code":15', done.stdout, re.DOTALL)
    assert done.stdout.endswith(
        "Required by EPP/1 (epp): 0 passed, 0 failed, 0 skipped\nPromised by abx (abx): 0 passed, 1 unmet, 0 skipped\n"
    )


def test_a_provider_that_cannot_create_fails_whatever_the_case(suite, faulty):
    status, report = suite.report(faulty, "-k", "death_by_signal", "--opt", "fault=cannot-create")
    assert (status, report["failed"], report["results"][0]["level"]) == (1, 1, "epp")


def test_a_leaked_secret_is_not_shown(suite, faulty):
    done = suite.run(faulty, "-k", "secrets_stay", "--opt", "fault=exports-secret", ABX_FAULTY_TOKEN=SECRET)
    assert "KEY=***" in done.stdout
    assert SECRET not in done.stdout + done.stderr


def test_the_users_saved_settings_apply(abx, suite, faulty):
    assert abx.cli("provider", "install", "--link", "--yes", faulty).returncode == 0
    assert abx.cli("config", "set", "providers.faulty.fault", "exports-secret").returncode == 0
    assert abx.cli("config", "set", "providers.faulty.token", SECRET).returncode == 0
    status, report = suite.report("faulty", "--strict", "-k", "secrets_stay")
    assert (status, "KEY=***" in json.dumps(report), SECRET in json.dumps(report)) == (1, True, False)


def test_what_cannot_be_deleted_is_named_and_stays_within_reach(abx, suite, faulty):
    done = suite.run(faulty, "-k", "test_exec_run", "--opt", "fault=cannot-delete")
    [home] = suite.scratch.iterdir()
    sandbox = re.search(r"cannot delete (faulty:\w+)", done.stderr)[1]
    assert (done.returncode, f"ABX_HOME={home}" in done.stderr) == (1, True)
    assert abx.cli("kill", sandbox, "--yes", env={"ABX_HOME": home}).returncode == 0


def test_a_plain_provider_skips_what_it_does_not_declare(abx, suite):
    write_plugin(abx.work / "demo", features=["sandbox.lifecycle"])
    status, report = suite.report("demo", "--patience=1")
    results = {result["name"]: result for result in report["results"]}
    assert (status, report["provider"]) == (0, "demo")
    assert results["test_undeclared_feature_fails_with_e8004"]["outcome"] == "passed"
    assert results["test_exec_run"]["outcome"] == "skipped"
    assert results["test_exec_run"]["detail"] == "exec.run is not declared"


def test_an_installed_provider_is_tested_apart_from_the_users_own(abx, suite, plugin):
    mine, engine = plugin.api.create(), abx.engine_pid()
    calls = plugin.calls()
    status, report = suite.report("demo", "-k", "shutdown")
    assert (status, report["passed"]) == (0, 2)
    assert (plugin.calls(), abx.engine_pid(), plugin.api.ids()) == (calls, engine, [mine.id])


@pytest.mark.parametrize(
    ("manifest", "failing"),
    [
        ({"features": ["exec.telepathy"]}, ["manifest_is_accepted", "declared_features_are_known"]),
        ({"extensions": ["concurent"]}, ["declared_extensions_are_known"]),
        (
            {"tables": '[config.fields.key]\nsecret = true\ndefault = "x"'},
            ["manifest_is_accepted", "describe_never_exposes_secret_defaults"],
        ),
    ],
)
def test_a_faulty_manifest_is_caught(abx, suite, manifest, failing):
    folder = write_plugin(abx.work / "demo", **manifest)
    reports = [suite.report(folder, "--strict", "-k", name) for name in failing]
    assert [(status, report["failed"]) for status, report in reports] == [(1, 1)] * len(failing)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["nobody"], 4, "nobody is not installed"),
        (["./nowhere"], 4, "cannot test ./nowhere"),
        (["."], 1, "abx-provider.toml"),
        (["local", "-k", "telepathy"], 1, 'no case has "telepathy"'),
        (["local", "--opt", "colour=red"], 2, 'no option "colour"'),
    ],
)
def test_bad_arguments(suite, args, status, message):
    done = suite.run(*args)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert suite.left_nothing()


def test_ctrl_c_cleans_up(abx, suite, faulty):
    args = "provider", "test", faulty, "-k", "terminal_resizes", "--opt", "fault=ignores-resize", "--patience=600"
    process = abx.popen(*args, env=suite.env)
    procs.until(lambda: any(procs.status(pid).get("Name") == "sh" for pid in abx.processes()))
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0] == b""
    assert process.returncode == -signal.SIGINT
    assert suite.left_nothing()
