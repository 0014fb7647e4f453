"""AgentBox packages, against a fixture whose cloud is a folder."""

import json
import os
import pty
import shutil
import signal
import subprocess
import textwrap

import pytest
from harness import procs
from harness.client import fails
from harness.javascript import certify, copy_fixture, needs_node
from harness.terminal import Terminal

pytestmark = needs_node
NAME = "agentbox-provider-folders"


class Package:
    """The fixture, in the node_modules of the folder where commands start."""

    def __init__(self, abx):
        self.abx, self.api = abx, abx.api.using(provider="folders")
        self.folder, self.cloud = abx.work / "node_modules" / NAME, abx.work / "node_modules/cloud"
        copy_fixture(NAME, self.folder)

    def declare(self, **members):
        """Change package.json. None takes a member out."""
        path = self.folder / "package.json"
        merged = json.loads(path.read_text()) | members
        path.write_text(json.dumps({key: value for key, value in merged.items() if value is not None}))

    def change(self, script):
        """Run this at import, with `module`, its `backend` and its `provider`."""
        (self.folder / "index.js").write_text(f"""
            import * as fs from "node:fs";
            import {{ at, makeModule, note, takeSnapshot }} from "./cloud.js";
            const module = makeModule("folders"), {{ backend, provider }} = module;
            export const providerModule = module;
            {textwrap.dedent(script)}""")

    def try_add(self, *flags, **options):
        return self.abx.cli("plugin", "add", NAME, *flags, **options)

    def add(self, script="", *flags, **options):
        self.change(script)
        done = self.try_add("--yes", *flags, **options)
        assert done.returncode == 0, done.stderr
        return self.api

    def cli(self, *args, **options):
        return self.abx.cli("--provider", "folders", *args, **options)

    def calls(self, name):
        log = self.cloud / "calls"
        calls = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [call for call in calls if call["call"] == name]

    def held(self, kind):
        return os.listdir(self.cloud / kind)


@pytest.fixture
def package(abx):
    return Package(abx)


def installed(abx):
    return {path.parent.name for path in abx.state.glob("providers/*/.abx-install.json")}


def test_the_contract_holds_but_for_live_output(abx, package):
    package.add(env={"FOLDERS_TOKEN": "set"})
    abx.env["FOLDERS_TOKEN"] = "hunter2-hunter2"
    outcomes = certify(abx, "folders")
    assert (outcomes["failed"], outcomes["unmet"]) == (set(), {"slow_reader_slows_only_its_command"})
    assert outcomes["passed"] >= {
        "binary_output_is_exact",
        "checkpoint_keeps_files_and_envs",
        "large_file_takes_constant_memory",
        "sandbox_expires_without_engine",
        "secrets_stay_out_of_argv_and_environment",
        "terminal_resizes",
    }
    assert package.held("boxes") == package.held("snapshots") == []


def test_nothing_is_imported_before_the_gate_and_consent(abx, package):
    refusal = json.loads(package.try_add("--json").stdout)
    assert (refusal["code"], refusal["consent"]["Package"], refusal["consent"]["Version"]) == ("E8012", NAME, "1.2.3")

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    assert package.try_add(stdin=terminal, stderr=terminal).returncode == 2
    os.close(keyboard)
    os.close(terminal)

    package.declare(agentbox={"providerApiVersion": 4})
    assert "[E8013] agentbox-provider-folders is for version 4" in package.try_add("--yes").stderr
    assert (package.calls("import"), installed(abx)) == ([], set())


def test_the_gate_holds_for_an_exported_version_and_after_an_upgrade(package):
    api = package.add()
    imports = len(package.calls("import"))
    package.declare(agentbox={"providerApiVersion": 3})
    with fails("E8013", "version 3"):
        api.ids()
    assert len(package.calls("import")) == imports

    package.declare(agentbox=None)
    package.change("export const SDK_API_VERSION = 5;")
    assert "version 5" in package.try_add("--yes").stderr


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("export const providerModules = [];", "exports no providerModule"),
        ("delete module.backend;", "has no backend"),
        ("delete backend.exec;", "has no backend.exec"),
        ("export const providerModules = [module, makeModule('local')];", "one of abx's own"),
        ("provider.name = '../up';", "not 2 to 40"),
        ("import 'no-such-dependency';", "no-such-dependency"),
        ("process.exit(0);", "ended its process"),
    ],
)
def test_a_package_that_cannot_be_hosted_is_refused_whole(abx, package, script, complaint):
    package.change(script)
    done = package.try_add("--yes")
    assert (done.returncode, complaint in done.stderr, installed(abx)) == (1, True, set()), done.stderr


def test_a_package_is_found_as_npm_leaves_it(abx, package):
    def source(name, **options):
        return json.loads(abx.cli("plugin", "add", name, "--json", **options).stdout)["consent"]["Source"]

    (abx.work / "inner").mkdir()
    assert source(NAME, cwd=abx.work / "inner") == source(package.folder, cwd="/") == str(package.folder)
    assert source(NAME, cwd="/", env={"NODE_PATH": f"/none:{package.folder.parent}"}) == str(package.folder)

    scoped = shutil.copytree(package.folder, abx.root / "npm/lib/node_modules/@acme" / NAME)
    assert source(f"@acme/{NAME}", env={"npm_config_prefix": abx.root / "npm"}) == str(scoped)
    assert f"npm install --global @acme/{NAME}" in abx.cli("plugin", "add", f"@acme/{NAME}").stderr


@pytest.mark.parametrize(
    "exports",
    [
        {".": {"node": "./index.js", "default": "./browser.js"}},
        {"browser": "./browser.js", "node": {"require": "./old.cjs"}, "import": "./index.js"},
        {".": [{"deno": "./deno.js"}, "./index.js"], "./more": "./more.js"},
    ],
)
def test_conditional_exports_are_read_in_their_order(package, exports):
    package.declare(exports=exports, main="none.js")
    assert json.loads(package.try_add("--json").stdout)["consent"]["Runs"] == str(package.folder / "index.js")


def test_a_commonjs_package_with_several_providers(abx, package):
    package.declare(type=None, exports=None, main="lib")
    (package.folder / "lib").mkdir()
    (package.folder / "lib/index.js").write_text("""
        const backend = (id) => new Proxy({ list: async () => [{ sandboxId: id, state: "paused" }] },
            { get: (own, name) => own[name] ?? (() => {}) });
        module.exports = Object.freeze({
            providerModules: ["east", "west"].map((name) => ({ provider: { name }, backend: backend(`in-${name}`) })),
        });""")
    assert json.loads(package.try_add("--yes", "--json").stdout)["providers"] == ["east", "west"]
    assert [abx.api.using(provider=name).ids() for name in ("east", "west")] == [["in-east"], ["in-west"]]


def test_adding_again_updates_but_takes_no_other_packages_name(abx, package):
    box = package.add().create(metadata={"kept": "yes"})
    package.declare(version="2.0.0")
    package.add()
    assert box.get()["metadata"] == {"kept": "yes"}
    assert "2.0.0" in abx.cli("plugin", "list").stdout

    package.declare(name="agentbox-provider-rival")
    assert "[E8003]" in package.try_add("--yes").stderr
    assert package.cli("kill", box.id, "--yes").returncode == 0
    assert abx.cli("plugin", "remove", "folders", "--yes").returncode == 0
    assert (installed(abx), (package.folder / "index.js").exists()) == (set(), True)


def test_only_the_optional_members_that_it_has_are_offered(abx, package):
    api = package.add(
        "for (const name of ['list', 'renewTimeout', 'attachArgv', 'createSnapshot']) delete backend[name];"
    )
    offered = api.get("/capabilities")
    assert offered["features"] == ["sandbox.lifecycle", "sandbox.pause", "exec.run", "files.rw", "ports.url"]
    assert offered["extensions"] == ["concurrent", "exec.pipe", "files.pipe", "doctor"]
    box = api.create()
    assert api.ids() == [box.id]
    with fails("E8004"):
        box.post("/checkpoints", name="none")


def test_a_create_carries_settings_and_only_consented_variables(package):
    package.add("", env={"FOLDERS_TOKEN": "set"})
    environment = {"FOLDERS_TOKEN": "hunter2-hunter2", "OTHER": "private"}
    options = ["--opt", "size=large", "--opt", "region=north", "--opt", "ports=80,8080"]
    assert package.cli("sandbox", "create", "--cpu=2", "--timeout=90", *options, env=environment).returncode == 0
    wanted = {"size": "large", "location": "north", "exposePorts": [80, 8080], "resources": {"cpu": 2}}
    assert (wanted | {"timeoutMs": 90000, "token": "hunter2-hunter2"}).items() <= package.calls("provision")[0].items()
    assert "other" not in package.calls("provision")[0]

    package.add("", "--pass-env", "OTHER")
    assert package.cli("sandbox", "create", env=environment).returncode == 0
    assert package.calls("provision")[1]["other"] == "private"


def test_an_untrusted_project_gives_a_package_nothing(abx, package):
    package.add(env={"FOLDERS_TOKEN": "set"})
    (abx.work / ".env").write_text("FOLDERS_TOKEN=of-the-project\n")
    assert "gets nothing from that file" in package.cli("create").stderr
    assert abx.cli("config", "set", "trusted_projects", abx.work).returncode == 0
    assert package.cli("create").returncode == 0
    assert [call.get("token") for call in package.calls("provision")] == [None, "of-the-project"]


def test_a_variable_that_came_after_the_package_is_named(package):
    package.add(env={"FOLDERS_ZONE": "north"})
    late = {"FOLDERS_ZONE": "north", "FOLDERS_TOKEN": "hunter2-hunter2"}
    for said in package.cli("create", env=late).stderr, package.cli("doctor", env=late).stdout:
        assert ("FOLDERS_TOKEN" in said, "FOLDERS_ZONE" in said, "hunter2" in said) == (True, False, False), said


@pytest.mark.parametrize("text", ["TOKEN=hunter2", "A,B", "a.b", "ABX_HOME"])
def test_pass_env_takes_only_a_name(package, text):
    done = package.try_add("--yes", "--pass-env", text)
    assert (done.returncode, "hunter2" in done.stdout + done.stderr, package.calls("import")) == (2, False, [])


def test_less_than_was_asked_for_is_refused_and_destroyed(package):
    with fails("E8004", "less cpu"):
        package.add().create(cpu=8)
    assert package.held("boxes") == []


def test_only_a_later_deadline_reaches_the_backend(package):
    box = package.add().create(timeout=100)
    for timeout in 500, 50, 900:
        box.post("/timeout", timeout=timeout)
    first, second = package.calls("renewTimeout")
    assert second["current"] == first["target"] >= first["current"] + 400_000


def test_a_deadline_is_kept_after_the_engine_is_killed_and_nothing_lingers(abx, package):
    box = package.add().create()
    box.post("/timeout", timeout=2)
    abx.stop(signal.SIGKILL)
    procs.until(lambda: not package.held("boxes") and not abx.processes())


def test_a_package_is_not_removed_from_under_its_sandboxes(abx, package):
    box = package.add().create()
    for flags in [], ["--purge"]:
        done = abx.cli("plugin", "remove", "folders", "--yes", *flags)
        assert (done.returncode != 0, box.id in done.stderr, installed(abx)) == (True, True, {"folders"})


@pytest.mark.parametrize("engine_stays", [True, False])
def test_a_deadline_is_kept_with_a_rotated_token(abx, package, engine_stays):
    script = """
        const { destroy } = backend;
        backend.destroy = async (handle) => {
            if (process.env.FOLDERS_TOKEN !== "the-new-token") throw new Error("revoked");
            await destroy(handle);
        };"""
    package.add(script, env={"FOLDERS_TOKEN": "set"})
    assert package.cli("create", "--timeout=3", env={"FOLDERS_TOKEN": "the-old-token"}).returncode == 0
    package.cli("doctor", env={"FOLDERS_TOKEN": "the-new-token"})
    if not engine_stays:
        abx.stop(signal.SIGKILL)
    procs.until(lambda: not package.held("boxes"))


def test_output_of_any_size_is_exact_and_leaves_nothing(package):
    box = package.add().create()
    content = os.urandom((2 << 20) + 7)
    box.write("noise", content)
    done = package.cli("sandbox", "exec", box.id, "--", "sh", "-c", "cat noise; cat noise >&2; exit 3", text=False)
    assert (done.returncode, done.stdout == done.stderr == content) == (3, True)
    assert sorted(os.listdir(package.cloud / "boxes" / box.id)) == ["state", "work"]


def test_links_modes_and_odd_names(package):
    box = package.add().create()
    box.sh("echo old >'a\nb'; chmod 751 'a\nb'; ln -s 'a\nb' link")
    box.write("link", b"new")
    entries = {entry["name"]: entry for entry in box.get("/files/list", path=".")["entries"]}
    assert (entries["a\nb"]["mode"], entries["a\nb"]["size"], entries["link"]["symlink_target"]) == (0o751, 3, "a\nb")
    assert box.get("/files/info", path="link")["symlink_target"] == "a\nb"
    for act in lambda: box.names("none"), lambda: box.delete("/files", path="none"):
        with fails("E4001"):
            act()


def test_a_port_that_needs_a_token_gets_a_signed_url(package):
    box = package.add().create()
    assert box.get("/ports/80/url")["url"] == "https://80.invalid/"
    assert box.get("/ports/443/url")["url"] == "https://443.invalid/?signed=3600"


def test_attach_revokes_its_token(package):
    terminal = Terminal(package.add().create())
    terminal.type("exit\n")
    assert terminal.finish()[0] == 1000
    procs.until(lambda: package.calls("revokeAttachToken"))


def test_a_provider_with_its_own_attach_and_snapshot_ids(package):
    api = package.add("""
        for (const name of ["attachArgv", "createSnapshot", "deleteSnapshot"]) delete backend[name];
        provider.buildAttach = async ({ cloud }) => ({
            argv: ["/bin/sh"], env: { BOX: cloud.sandboxId }, initialInput: "echo in-$BOX\\n",
            cleanup: () => note("cleanup"),
        });
        const folder = (name) => `${process.env.HOME}/.agentbox/cloud-checkpoints/folders/0123-project/${name}`;
        provider.checkpoint = {
            async create({ cloud }, name) {
                takeSnapshot(cloud, "snap_1");
                fs.mkdirSync(folder(name), { recursive: true });
                fs.writeFileSync(`${folder(name)}/manifest.json`, JSON.stringify({ snapshotName: "snap_1" }));
            },
            remove: async (root, name) =>
                [folder(name), at("snapshots/snap_1")].map((path) => fs.rmSync(path, { recursive: true })),
        };""")
    box = api.create()
    terminal = Terminal(box)
    terminal.expect(f"in-{box.id}")
    terminal.link.close()
    procs.until(lambda: package.calls("cleanup"))

    box.write("state", b"saved")
    box.post("/checkpoints", name="first")
    copy = api.create(checkpoint="first")
    api.delete("/checkpoints/first")
    assert (copy.read("state"), package.held("snapshots")) == (b"saved", ["snap_1"])
    copy.delete()
    assert package.held("snapshots") == []


def test_doctor_shows_the_packages_checks(abx, package):
    def rows():
        report = json.loads(abx.cli("doctor", "--json").stdout)
        return {row["check"]: (row["status"], row["fix"]) for row in report if row["group"] == "folders"}

    package.add()
    assert {"node": ("ok", None), "quota": ("ok", None), "base": ("warn", "bake it")}.items() <= rows().items()
    package.change("module.doctorChecks = () => { throw new Error('broken'); };")
    assert rows()["own checks"][0] == "warn"


def test_the_login_has_the_terminal_and_comes_before_the_first_create(abx, package):
    api = package.add("""
        import { createInterface } from "node:readline/promises";
        const file = `${process.env.HOME}/key`, key = fs.existsSync(file) && fs.readFileSync(file, "utf8");
        const provision = backend.provision.bind(backend);
        backend.provision = (request) =>
            key === "sesame" ? provision(request) : Promise.reject({ status: 401, message: "no key" });
        module.ensureCredentials = async () => {
            note("login");
            if (!process.stdin.isTTY) return;
            const dialogue = createInterface(process.stdin, process.stdout);
            fs.writeFileSync(file, await dialogue.question("Key? "));
            dialogue.close();
        };""")
    assert package.cli("sandbox", "create").returncode == 3

    keyboard, terminal = pty.openpty()
    create = abx.popen("--provider", "folders", "sandbox", "create", stdin=terminal, stderr=terminal)
    screen = b""
    while b"Key? " not in screen:
        screen += os.read(keyboard, 1000)
    os.write(keyboard, b"sesame\r")
    assert create.wait(procs.PATIENCE_S) == 0
    os.close(keyboard)
    os.close(terminal)

    assert package.cli("sandbox", "create").returncode == 0
    assert (len(package.calls("login")), len(api.ids())) == (2, 2)


def test_prepare_runs_the_packages_own(abx, package):
    package.add("""
        provider.prepare = async ({ force, onLog }) => {
            if (!force) throw new Error('cannot resolve shared runtime asset "ctl.cjs"');
            onLog("baking");
            return { snapshotName: "base-1" };
        };""")
    refusal = abx.cli("provider", "prepare", "folders").stderr
    assert "[E8004] preparing folders needs AgentBox's own runtime assets" in refusal
    assert "agentbox prepare --provider folders" in refusal
    done = abx.cli("provider", "prepare", "folders", "--force", "--quiet")
    assert (done.stdout, "baking" in done.stderr) == ("base-1\n", True)


def test_a_failed_login_stops_the_create_and_shows_no_secret(package):
    environment = {"FOLDERS_TOKEN": "hunter2-hunter2"}
    package.add("module.ensureCredentials = () => Promise.reject(`bad ${process.env.FOLDERS_TOKEN}`);", env=environment)
    said = package.cli("sandbox", "create", env=environment).stderr
    assert ("cannot log in to folders: bad" in said, "hunter2" in said, package.held("boxes")) == (True, False, [])


def test_a_package_that_prints_throws_or_exits_harms_only_its_own_calls(abx, package):
    api = package.add("""
        import { execSync } from "node:child_process";
        backend.previewUrl = async (handle, port) => {
            if (port === 1) throw "a bare string";
            if (port === 2) process.exit(0);
            if (port === 3) return new Promise(() => setTimeout(() => { throw new Error("from a timer"); }));
            if (port === 4) throw Object.assign(new Error("not found: your key"), { response: { status: 403 } });
            Promise.reject(new Error("forgotten"));
            fs.writeSync(1, "half a line");
            execSync("cat; echo a child; echo >&4 || :", { stdio: "inherit" });
            return { url: "http://fine.invalid" };
        };""")
    engine, box = abx.engine_pid(), api.create()
    bystander = abx.install().api.create()
    for port, code, said in (
        (1, "E8000", "a bare string"),
        (2, "E8021", "status 0"),
        (3, "E8021", ""),
        (4, "E1000", "key"),
    ):
        with fails(code, said):
            box.get(f"/ports/{port}/url")
        assert box.get("/ports/80/url")["url"] == "http://fine.invalid"
    assert (box.sh("echo alive"), bystander.get()["status"], abx.engine_pid()) == ("alive\n", "running", engine)


def test_the_python_sdk_uses_it(abx, package, clients):
    package.add()
    script = """
        import asyncio, agent_sandbox
        async def main():
            async with await agent_sandbox.ProviderSandbox.create(provider="folders") as box:
                await box.files.write("answer", "42")
                print((await box.commands.run("cat answer")).stdout)
        asyncio.run(main())"""
    stdout, stderr = abx.spawn([clients / "python", "-B", "-c", textwrap.dedent(script)], text=True).communicate()
    assert (stdout, package.held("boxes")) == ("42\n", []), stderr


def test_no_key_overtakes_a_resize(abx):
    sizes, resize = os.pipe()
    report = "stty -echo; echo ready; while read -r line; do stty size; done"
    argv = [
        "bash",
        "-c",
        f'exec "$@" 3<&{sizes}',
        "-",
        abx.prefix / "libexec/abx/node/abx-pty",
        "80",
        "24",
        "sh",
        "-c",
        report,
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[sizes], bufsize=0) as terminal:
        terminal.stdout.readline()
        for cols in range(1, 1000):
            os.write(resize, b"%d 30\n" % cols)
            terminal.stdin.write(b"\n")
            assert terminal.stdout.readline() == b"30 %d\r\n" % cols
    os.close(sizes)
    os.close(resize)
