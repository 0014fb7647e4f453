"""The options network and allow of `local`. Every sandbox with a network is made on an island."""

import itertools
import os
import random
import re
import signal
import zipfile
from importlib import metadata, util
from pathlib import Path

import pytest
from harness import procs
from harness.island import HOST, LOOPBACK, PUBLIC, ROUTER4, ROUTER6, SPECIAL

TOP = Path(__file__).parents[2]
WAYS = ["tcp", "udp", "tcp-bound", "udp-bound"]
GATEWAY = "203.0.113.253"
LOOKUP = "import socket; print(socket.gethostbyname('some.test'))"


def targets(addresses, ports=(7001,), ways=WAYS):
    return set(itertools.product(ways, addresses, ports))


def mapped(addresses):
    return [f"::ffff:{address}" for address in addresses if ":" not in address]


OPEN = targets(PUBLIC + mapped(PUBLIC))
CLOSED = targets(SPECIAL + HOST + mapped(SPECIAL + HOST))
NEVER = targets([*LOOPBACK, *mapped(LOOPBACK), "0.0.0.0", "::"])


@pytest.mark.each_user
@pytest.mark.parametrize(
    ("network", "expected"), [("none", set()), ("internet", OPEN), ("unrestricted", OPEN | CLOSED)]
)
def test_what_each_network_reaches(island, network, expected):
    sandbox = island.create("--network", network)
    assert island.reached(sandbox, OPEN | CLOSED | NEVER | targets([GATEWAY])) == expected
    # A datagram can arrive even though its answer cannot.
    assert set((island.public / "heard").read_text().split()) <= {address for _, address, _ in expected}
    assert len(island.pastas()) == (network != "none")


@pytest.mark.parametrize(("network", "besides"), [("none", []), ("internet", PUBLIC)])
def test_allow_opens_just_what_it_lists(island, network, besides):
    entries = ["--allow", "10.1.2.3:7002, 172.16.0.0/12", "--allow", "[fd00:7::/64]:7001", "--allow", "12.0.0.2"]
    sandbox = island.create("--network", network, *entries)
    assert island.reached(sandbox, targets(PUBLIC + SPECIAL + HOST, [7001, 7002])) == (
        targets(["10.1.2.3"], [7002])
        | targets([ROUTER6, "fd00:7::2"], [7001])
        | targets(["172.31.0.1", "12.0.0.2", *besides], [7001, 7002])
    )
    assert (island.cli("exec", sandbox, "--", "python3", "-c", LOOKUP).returncode == 0) == (network == "internet")


def test_the_longest_allow_works(island):
    entries = [f"[fd00:9::{n:x}]:{n + 1}" for n in range(255)] + ["10.1.2.3:7001"]
    sandbox = island.create("--network", "internet", "--allow", ",".join(entries))
    assert island.reached(sandbox, targets(["10.1.2.3", "10.1.2.4"])) == targets(["10.1.2.3"])
    assert "over 256 entries" in island.cli("create", "--allow", ",".join([*entries, "10.0.0.1"])).stderr


def test_a_bad_entry_is_named(island):
    for entry, cause in [
        ("example.test", "not an IP address"),
        ("10.1.2", "not an IP address"),
        ("010.1.2.3", "not an IP address"),
        ("10.0.0.1;flush", "not an IP address"),
        ("[fd00::1", "not an IP address"),
        ("10.0.0.0/33", "from 0 to 32"),
        ("10.0.0.0/", "from 0 to 32"),
        ("10.0.0.1:0", "from 1 to 65535"),
        ("[fd00::1]:65536", "from 1 to 65535"),
        ("10.1.2.3/8", "the range 10.0.0.0/8"),
        ("127.0.0.1:80", "loopback"),
        ("::1", "loopback"),
        ("::ffff:10.0.0.1", "IPv4-mapped"),
    ]:
        done = island.cli("create", "--allow", f"10.0.0.1,{entry}")
        assert (done.returncode, f'"{entry}"' in done.stderr, cause in done.stderr) == (2, True, True), done.stderr
    assert "unrestricted" in island.cli("create", "--network", "open").stderr
    assert "not both" in island.cli("create", "--network", "none", "--opt", "network=internet").stderr


@pytest.mark.parametrize("resolver", [ROUTER4, ROUTER6, "192.168.7.2", "127.0.0.53", "::1"])
def test_dns_works_and_opens_no_other_port(island, resolver):
    island.resolv_conf.write_text(f"# nameserver 10.1.2.3\nsearch corp.test\nnameserver {resolver}\n")
    sandbox = island.create("--network", "internet")
    assert island.python(sandbox, LOOKUP) == "11.0.0.1"
    [used] = re.findall("nameserver (.*)", island.ok("exec", sandbox, "--", "cat", "/etc/resolv.conf"))
    assert island.reached(sandbox, targets([used, resolver])) == set()
    if used == resolver:
        over_tcp = ["env", "RES_OPTIONS=use-vc", "python3", "-c", LOOKUP]
        assert island.ok("exec", sandbox, "--", *over_tcp) == "11.0.0.1"


@pytest.mark.parametrize(("gone", "address"), [("-6", PUBLIC[0]), ("-4", PUBLIC[1])])
def test_one_family_is_enough(island, gone, address):
    island.resolv_conf.write_text("nameserver 127.0.0.53\n")
    island.administer(f"ip {gone} route del default")
    sandbox = island.create("--network", "internet")
    assert island.reached(sandbox, targets(PUBLIC[:2], ways=["tcp"])) == {("tcp", address, 7001)}
    assert island.python(sandbox, LOOKUP) == "11.0.0.1"


def test_no_fragment_leaves(island):
    sandbox = island.create("--network", "internet")
    code = """
import socket
for family, address, size in (socket.AF_INET, "11.0.0.1", 65507), (socket.AF_INET6, "2a00:7::1", 65500):
    try:
        socket.socket(family, socket.SOCK_DGRAM).sendto(bytes(size), (address, 7001))
    except PermissionError:
        print("refused")
print(*[line.split()[1] for line in open("/proc/net/snmp6") if line.startswith("Ip6FragCreates")])
sock = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
sock.setsockopt(socket.IPPROTO_IPV6, 24, 1280)  # IPV6_MTU
try:
    sock.sendto(bytes(4000), ("2a00:7::1", 7001))
except PermissionError:
    pass
print(*[line.split()[1] for line in open("/proc/net/snmp6") if line.startswith("Ip6FragCreates")])
"""
    assert island.python(sandbox, code).split() == ["refused", "refused", "0", "0"]


def test_an_address_that_the_host_gains_is_closed(island):
    sandbox = island.create("--network", "internet")
    island.administer("ip address add 13.0.0.2 dev lo; ip route add local 2a00:9::/64 dev lo")
    island.administer("ip address add 2a00:9::2 dev lo nodad; ip route add local 14.0.0.0/24 dev lo")
    gained = ["13.0.0.2", "2a00:9::2", "14.0.0.9"]
    island.serve(island.host, gained)
    assert island.reached(island.create("--network", "unrestricted"), targets(gained)) == targets(gained)
    procs.until(lambda: island.reached(sandbox, targets(gained) | OPEN) == OPEN)


def test_nothing_comes_in(island):
    sandbox = island.create("--network", "unrestricted")
    listening = island.administer("ss -Hltn")
    code = """
import socket, sys
server = socket.create_server(("", 7100))
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.bind(("", 7100))
for _ in range(2):
    sock.sendto(b"reply", ("11.0.0.1", 7001))
    print(sock.recv(9).decode(), flush=True)
    sys.stdin.readline()
"""
    job = island.popen("exec", sandbox, "--", "python3", "-c", code, stdin=-1, text=True)
    assert job.stdout.readline() == "reply\n"
    island.administer("bash -c 'echo stranger >/dev/udp/192.168.7.2/7100'", island.world)
    assert ":7100" not in listening + island.administer("sleep 1.2; ss -Hltn")  # pasta looks for ports each second
    assert job.communicate("\n\n", procs.PATIENCE_S)[0] == "reply\n"


@pytest.mark.each_user
def test_the_workload_cannot_change_the_rules(island, uid):
    sandbox = island.create("--network", "internet")
    done = island.cli("exec", sandbox, *["--user", "root"] * (uid == 0), "--", "nft", "flush", "ruleset")
    assert "Operation not permitted" in done.stderr
    assert island.reached(sandbox, CLOSED) == set()


@pytest.mark.each_user
@pytest.mark.parametrize("end", ["kill", "expiry", "keeper killed"])
def test_pasta_is_not_root_and_ends_with_the_sandbox(island, end):
    sandbox = island.create("--network", "internet", "--timeout", 3 if end == "expiry" else 300)
    [pasta] = island.pastas()
    status = procs.status(pasta)
    assert "0" not in f"{status['Uid']} {status['Gid']} {status['Groups']}".split()
    if end == "kill":
        island.ok("kill", sandbox)
    elif end == "keeper killed":
        os.kill(int(status["PPid"]), signal.SIGKILL)
    procs.until(lambda: not procs.alive(pasta))


def test_a_pasta_that_dies_is_replaced(island):
    sandbox = island.create("--network", "internet")
    procs.kill(*island.pastas())
    procs.until(lambda: island.reached(sandbox, OPEN | CLOSED) == OPEN)
    island.hide("pasta")
    procs.kill(*island.pastas())
    procs.until(lambda: "ended when its network failed: pasta" in island.cli("info", sandbox).stderr)


@pytest.mark.each_user
@pytest.mark.parametrize(
    ("missing", "cause", "remedy"),
    [
        ("pasta", "pasta failed: cannot run it", "install passt"),
        ("nft", "nft failed: cannot run it", "install nftables"),
        ("mount -t tmpfs tmpfs /dev/net", "/dev/net/tun: No such file", "modprobe tun"),
        ("mount --rbind /proc /mnt; mount --bind -o ro /proc/sys /proc/sys", "in /proc/sys: Read-only", "systempaths"),
        ("ip route del default; ip -6 route del default", "no default route", "Connect the host"),
    ],
)
def test_what_is_missing_is_named_and_nothing_is_made(island, missing, cause, remedy):
    (island.administer if " " in missing else island.hide)(missing)
    done = island.cli("run", "--network", "internet", "--", "echo", "ran")
    assert (done.returncode, done.stdout, cause in done.stderr, remedy in done.stderr) == (1, "", True, True), done
    assert island.pastas() == list((island.state / "providers/local/data/sandboxes").iterdir()) == []
    assert island.ok("run", "--", "echo", "ran") == "ran"


def test_a_large_download_is_exact_and_needs_no_wait(island):
    data = random.randbytes(32 * procs.MIB)
    (island.public / "data").write_bytes(data)
    code = "import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())"
    for host in "files.test", "[2a00:7::1]":
        done = island.cli(
            "run", "--network", "internet", "--", "python3", "-c", code, f"http://{host}/data", text=False
        )
        assert (done.stderr, done.stdout == data) == (b"", True)


def test_a_large_upload_is_exact(island):
    code = """
import random, socket, threading
data = random.randbytes(64 << 20)
sock = socket.create_connection(("11.0.0.1", 7001))
threading.Thread(target=sock.sendall, args=[data]).start()
print(sock.makefile("rb").read(len(data)) == data, open("/proc/sys/net/ipv4/tcp_wmem").read().split()[2])
"""
    assert island.python(island.create("--network", "internet"), code) == "True 262144"


def publish(index, name, modules):
    """Make a wheel of a package that is installed here, with the packages that it needs."""
    version = metadata.version(name)
    info = f"{name}-{version}.dist-info"
    (index / name).mkdir(parents=True)
    with zipfile.ZipFile(index / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for module in modules:
            folder = Path(util.find_spec(module).origin).parent
            for file in folder.rglob("*.py"):
                wheel.write(file, file.relative_to(folder.parent))
        needs = "".join(f"Requires-Dist: {need}\n" for need in metadata.requires(name) or [])
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def recipe():
    blocks = re.findall(r"```sh\n(.*?)```", (TOP / "README.md").read_text(), re.S)
    [block] = [block for block in blocks if "--network internet" in block]
    return block


@pytest.mark.each_user
def test_the_documented_recipe(island):
    publish(island.public / "simple", "pytest", ["pytest", "_pytest", "py"])
    for name, module in ("attrs", "attr"), ("iniconfig",) * 2, ("packaging",) * 2, ("pluggy",) * 2:
        publish(island.public / "simple", name, [module])
    files = {
        "requirements.txt": "--index-url http://index.test/simple\n--trusted-host index.test\npytest\n",
        "answer.txt": "41\n",
        "test_answer.py": "import pathlib\ndef test_answer():\n    pathlib.Path('answer.txt').write_text('42\\n')\n",
    }
    for name, text in files.items():
        (island.work / name).write_text(text)
    island.give(island.work)
    commit = "git init -q; git add .; git -c user.name=test -c user.email=test@example.test commit -qm start\n"
    shell = island.spawn(["sh", "-ec", commit + recipe()], text=True)
    output, errors = shell.communicate()
    assert (shell.returncode, "1 passed" in output) == (0, True), output + errors
    assert "\n-41\n+42\n" in (island.work / "changes.diff").read_text()
    assert (island.work / "answer.txt").read_text() == "41\n"
    assert island.pastas() == []
