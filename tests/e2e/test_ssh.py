"""The ssh provider, against a real sshd."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tomllib
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import procs
from harness.abx import SANITIZER_VARIABLES, is_sanitized
from harness.client import fails
from harness.images import system, tar
from harness.island import PUBLIC, ROUTER4
from harness.sshd import NOBODY, Sshd, make_key

COUNT_SLOWLY = "echo ran >>runs; echo start; until [ -e go ]; do sleep 0.01; done; seq 50000"
COUNTED = "start\n" + "".join(f"{n}\n" for n in range(1, 50001))


@pytest.fixture
def uid():
    return os.getuid() or NOBODY


@pytest.fixture
def sshd(abx, clients):
    daemon = Sshd(abx.root / "machine", env={name: abx.env[name] for name in SANITIZER_VARIABLES})
    daemon.make_client(abx.home / "ssh_config")
    daemon.start()
    yield daemon
    daemon.stop()


@pytest.fixture
def api(abx, sshd):
    abx.env |= {"ABX_PROVIDER": "ssh", "ABX_SSH_HOST": "machine", "ABX_SSH_SSH_CONFIG": "~/ssh_config"}
    abx.start()
    return abx.api.using(provider="ssh", provider_options={"host": "machine", "ssh_config": "~/ssh_config"})


def configure_ssh(abx, lines):
    """The first value of an option is the one that counts."""
    path = abx.home / "ssh_config"
    path.write_text(f"{lines}\n{path.read_text()}")


def running(abx, argument):
    return [pid for pid in abx.processes() if procs.arguments(pid)[1:2] == [argument]]


def disconnect(abx):
    for pid in running(abx, "tether"):
        procs.kill(pid)
    procs.until(lambda: not running(abx, "outpost"))


def fetch(endpoint):
    link = HTTPConnection(urlsplit(endpoint["url"]).netloc, timeout=procs.PATIENCE_S)
    link.request("GET", "/note", headers=endpoint["headers"])
    with link.getresponse() as response:
        return response.status, response.read()


def test_it_keeps_the_whole_contract(abx, api, sshd):
    suite = abx.popen("provider", "test", "ssh", "--strict", "--json", "--patience=60")
    report = json.loads(suite.communicate()[0])
    assert [result for result in report["results"] if result["outcome"] in ("failed", "unmet")] == []
    assert report["passed"] >= 60
    assert api.ids() == []


def test_it_declares_all_that_local_does(prefix):
    local, ssh = (
        tomllib.loads((prefix / f"libexec/abx/providers/{name}/abx-provider.toml").read_text())
        for name in ("local", "ssh")
    )
    assert (ssh["features"], ssh["extensions"]) == (local["features"], local["extensions"])
    assert local["config"]["fields"].items() < ssh["config"]["fields"].items()


def test_the_programs_need_no_library(prefix):
    for program in {*prefix.glob("libexec/abx/providers/local/abx-*")} - {*prefix.glob("libexec/**/*.toml")}:
        assert (b"/ld-linux" in program.read_bytes()[:4096]) == is_sanitized(prefix), program


def test_one_login_serves_all_and_the_programs_are_copied_once(abx, api, sshd):
    boxes = [procs.background(api.create) for _ in range(8)]
    assert [box.result().sh("ls -A /home") for box in boxes] == ["user\n"] * 8
    assert sshd.logins() == 1

    def copies():
        return {path.name: path.stat().st_ino for path in sshd.home.glob(".abx/remote/abx-programs-*/*")}

    first = copies()
    (guest,) = sshd.home.glob(".abx/remote/abx-programs-*/abx-guest")
    guest.rename(sshd.home / "in use")
    guest.write_bytes(b"cut short")
    disconnect(abx)
    assert api.create().sh("echo mended") == "mended\n"
    assert [name for name, inode in copies().items() if inode != first[name]] == ["abx-guest"]


def test_options_reach_local_as_text(api, sshd):
    odd = '-it\'s $(touch pwned) "a\\b"'
    box = api.with_options(folder=f"~/{odd}", storage=f"{sshd.home}/{odd}.roots", max_processes=77).create()
    assert "77" in box.sh("grep processes /proc/self/limits")
    assert sorted(path.name for path in sshd.home.iterdir()) == [odd, f"{odd}.roots"]
    with fails("E8002", "allow"):
        api.with_options(allow="no.address").create()


@pytest.mark.parametrize("host", ["-oProxyCommand=false", "machine; true", "a b"])
def test_a_host_is_only_a_name(api, host):
    with fails("E8002", "no destination"):
        api.with_options(host=host).create()


def test_a_talkative_login_and_a_terminal_in_the_configuration_do_no_harm(abx, api, sshd):
    sshd.add_tool("sh", 'echo Welcome; printf "no newline"; yes warning | head -c 1000000 >&2; exec /bin/sh "$@"')
    configure_ssh(abx, "RequestTTY force\nRemoteCommand tmux\nForwardAgent yes")
    box, content = api.create(), random.randbytes(procs.MIB) + b"\n~.\r\n"
    box.write("noise", content)
    assert box.read("noise") == content


def test_the_callers_agent_or_a_running_master_lets_abx_in(abx, api, sshd):
    agent, control = abx.root / "agent", abx.root / "control"
    abx.spawn(["ssh-agent", "-D", "-a", agent]).stdout.readline()
    assert abx.spawn(["ssh-add", sshd.folder / "user_key"], {"SSH_AUTH_SOCK": agent}).wait() == 0
    (sshd.folder / "user_key").unlink()
    configure_ssh(abx, f"ControlPath {control}")
    assert "Permission denied" in abx.cli("run", "--", "true").stderr
    assert abx.cli("run", "--", "echo", "in", env={"SSH_AUTH_SOCK": agent}).stdout == "in\n"
    disconnect(abx)
    abx.spawn(["ssh", "-F", abx.home / "ssh_config", "-MN", "machine"], {"SSH_AUTH_SOCK": agent})
    procs.until(control.exists)
    assert api.create().sh("echo in") == "in\n"


@pytest.mark.parametrize("known", ["other", "none"])
def test_the_host_key_must_be_known_whatever_the_configuration_says(abx, api, sshd, known):
    entry = f"[{sshd.address}]:{sshd.port} {make_key(abx.root / 'other')}\n" if known == "other" else ""
    (sshd.folder / "known_hosts").write_text(entry)
    configure_ssh(abx, "StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes")
    with fails("E1000", "Host key verification failed") as error:
        api.create()
    assert "ssh machine" in error["suggestion"]
    assert (sshd.logins(), (sshd.folder / "known_hosts").read_text()) == (0, entry)


def test_a_refused_key_is_told_by_doctor_too(abx, api, sshd):
    assert "abx's programs run on machine" in abx.cli("doctor").stdout
    disconnect(abx)
    sshd.authorized_keys.write_text("")
    with fails("E1000", "Permission denied"):
        api.ids()
    doctor = abx.cli("doctor")
    assert doctor.returncode != 0
    assert "ssh-add" in doctor.stdout


@pytest.mark.parametrize(
    ("kernel", "machine", "said"), [("Linux", "s390x", "architecture s390x"), ("Darwin", "arm64", "runs Darwin")]
)
def test_a_machine_of_another_kind_gets_no_program(api, sshd, kernel, machine, said):
    sshd.add_tool("uname", f'[ "$1" = -s ] && echo {kernel} || echo {machine}')
    with fails("E8004", said):
        api.create()
    assert list(sshd.home.glob("**/abx-local")) == []


def test_other_programs_can_be_named(abx, api, sshd, prefix):
    shutil.copytree(prefix / "libexec/abx/providers/local", abx.home / "built")
    with (abx.home / "built/abx-guest").open("ab") as guest:
        guest.write(b"another build")
    api.create()
    assert api.with_options(programs="~/built").create().sh("echo ran") == "ran\n"
    assert len(list(sshd.home.glob(".abx/remote/abx-programs-*"))) == 2


def test_a_folder_that_cannot_be_made_is_named(api):
    with fails("E5001", "/proc/abx"):
        api.with_options(folder="/proc/abx").create()


def test_a_command_goes_on_across_a_cut_link(api, sshd):
    box = api.create()
    stream = box.stream(COUNT_SLOWLY).await_text("start")
    sshd.cut_links()
    procs.until(lambda: sshd.logins() == 2)
    box.write("go", b"")
    assert (stream.finish(), stream.text()) == (0, COUNTED)
    assert box.read("runs") == b"ran\n"


def test_an_upload_across_a_cut_link_leaves_the_old_file(api, sshd):
    box = api.create()
    box.write("file", b"old")

    def content():
        yield from [bytes(procs.MIB)] * 32
        sshd.cut_links()
        yield from [bytes(procs.MIB)] * 32

    with fails("E5001"):
        box.write("file", content())
    assert box.read("file") == b"old"


def test_sandboxes_outlive_sshd_and_a_dead_machine_is_never_an_empty_one(abx, api, sshd):
    box = api.create()
    stream = box.stream(COUNT_SLOWLY).await_text("start")
    sshd.stop()
    with fails("E5001"):
        stream.finish()
    for call in api.ids, box.delete, lambda: box.exists("go"):
        with fails("E5001", "Connection refused"):
            call()
    sshd.start()
    box.write("go", b"")
    replay = box.attach(stream.pid)
    assert (replay.finish(), replay.text()) == (0, COUNTED)


def test_the_timeout_holds_with_no_link(abx, api, sshd):
    box = api.create()
    box.post("/timeout", timeout=1)
    abx.stop()
    disconnect(abx)
    procs.until(lambda: not list(sshd.home.glob(f".abx/remote/*/sandboxes/{box.id.split(':')[-1]}")))
    abx.start()
    with fails("E2009", "expired"):
        box.run("true")


def test_a_port_url_outlives_the_provider_the_engine_and_the_link(abx, api, sshd):
    box = api.create()
    box.write("note", b"served")
    box.stream("exec python3 -um http.server 8000").await_text("Serving").close()
    endpoint = box.get("/ports/8000/url")
    abx.kill_providers()
    assert fetch(endpoint) == (200, b"served")
    abx.stop(signal.SIGKILL)
    sshd.cut_links()
    procs.until(lambda: sshd.logins() == 2)
    assert fetch(endpoint) == (200, b"served")
    assert fetch(endpoint | {"headers": {}})[0] == 401
    abx.start()
    box.delete()
    with pytest.raises(ConnectionRefusedError):
        fetch(endpoint)


def test_the_port_url_of_an_expired_sandbox_closes_by_itself(abx, api, sshd):
    box = api.create()
    endpoint = box.get("/ports/8000/url")
    box.post("/timeout", timeout=1)
    procs.until(lambda: api.ids() == [])
    sshd.cut_links()  # so that the tether looks at once
    procs.until(lambda: len(running(abx, "tether")) == 1 and sshd.logins() == 2)
    with pytest.raises(ConnectionRefusedError):
        fetch(endpoint)


def test_templates_and_prepared_bases_live_on_the_machine(abx, api, sshd):
    api.call("PUT", "/templates/image", tar(system() | {"note": "imported"}))
    assert api.create(template="image").read("/note") == b"imported"
    (abx.work / "setup.sh").write_text("echo baked >~/note")
    prepared = abx.cli("provider", "prepare", "ssh", "--script", "setup.sh")
    assert prepared.returncode == 0, prepared
    assert api.create().read("note") == b"baked\n"
    assert len(list(sshd.home.glob(".abx/remote/machine-*/layers/*/root"))) == 2
    assert api.post("/prune")["items"] == []


@pytest.fixture
def island_sshd(island, clients):
    if os.getuid() != 0:
        pytest.skip("an sshd on an island needs root")
    program = (Path(__file__).parent / "harness/sshd.py").read_text()
    server = island.spawn([sys.executable, "-c", program, island.root], stdin=subprocess.PIPE, text=True)
    config = server.stdout.readline().strip()
    island.env |= {"ABX_PROVIDER": "ssh", "ABX_SSH_HOST": "machine", "ABX_SSH_SSH_CONFIG": config}
    yield
    server.communicate()


def test_network_and_allow_are_enforced_on_the_machine(island, island_sshd):
    public, listed, private = (("tcp", address, 7001) for address in (PUBLIC[0], "10.1.2.3", ROUTER4))
    sandbox = island.create("--network", "internet", "--allow", "10.1.2.3")
    assert island.reached(sandbox, {public, listed, private}) == {public, listed}
    assert island.reached(island.create(), {public, listed, private}) == set()


def test_a_prepared_base_belongs_to_its_own_place(api, sshd):
    here = api.connection["provider_options"]
    elsewhere = api.using(provider_options=here | {"folder": "elsewhere"})
    box = api.create()
    box.sh("echo prepared >x")
    box.post("/templates", name="base")
    assert elsewhere.create().sh("ls") == ""
    with fails("ValueError", "built in"):
        elsewhere.delete("/templates/base")
    assert api.post("/prune")["items"] == []
    assert api.using(provider_options=here | {"max_processes": "500"}).create().sh("cat x") == "prepared\n"
