"""A host and its internet, in two network namespaces that have no link to this machine's network."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import procs
from harness.abx import Abx

FIXTURES = Path(__file__).parents[2] / "fixtures/network"

ROUTER4, ROUTER6 = "192.168.7.1", "fd00:7::1"
PUBLIC = ["11.0.0.1", "2a00:7::1", "64:ff9b::11.0.0.1"]
SPECIAL = [
    *[ROUTER4, "10.1.2.3", "10.1.2.4", "172.31.0.1", "100.64.0.1", "169.254.7.7", "198.18.0.1", "192.0.2.1"],
    *["240.0.0.1", ROUTER6, "2001:db8::1", "2002:a01:203::1", "64:ff9b::10.1.2.3", "64:ff9b::12.0.0.2", "64:ff9b:1::1"],
]
HOST = ["192.168.7.2", "fd00:7::2", "12.0.0.2", "2a00:8::2"]
LOOPBACK = ["127.0.0.1", "127.0.0.53", "::1"]


def with_addresses(addresses):
    return "".join(f"ip address add {address} dev lo {'nodad' * (':' in address)}\n" for address in addresses)


class Island(Abx):
    """abx on that host. The engine listens there too, so only the CLI reaches it. public is served over HTTP."""

    def __init__(self, prefix, uid):
        self.own_user = [] if os.getuid() == 0 else ["--user"]
        if self.own_user and not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            pytest.skip("a sandbox's network: this user cannot open /dev/net/tun")
        super().__init__(prefix, uid)
        self.public, self.resolv_conf = self.root / "public", self.root / "resolv.conf"
        self.public.mkdir()
        (self.public / "heard").touch()
        self.resolv_conf.write_text(f"nameserver {ROUTER4}\n")
        self.resolv_conf.chmod(0o644)
        self.host = self.hold(["unshare", "--net", "--mount", *["--map-root-user"] * len(self.own_user)])
        self.world = self.hold([*self.entry(self.host), "unshare", "--net"])

    def hold(self, wrapper):
        holder = self.as_admin([*wrapper, "sh", "-c", "echo; exec sleep infinity"])
        assert holder.stdout.readline(), holder.stderr.read()
        assert os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        return holder.pid

    def entry(self, holder):
        return ["nsenter", f"--target={holder}", "--net", "--mount", "--preserve-credentials", *self.own_user]

    def as_admin(self, argv):
        return Abx.spawn(self, argv, user=None, group=None, extra_groups=None, text=True)

    def administer(self, script, holder=None):
        """Run a script as the root of the host, or of the world."""
        process = self.as_admin([*self.entry(holder or self.host), "sh", "-ec", script])
        output, errors = process.communicate(timeout=procs.PATIENCE_S)
        assert process.returncode == 0, errors
        return output

    def serve(self, holder, addresses):
        server = self.as_admin([*self.entry(holder), sys.executable, FIXTURES / "servers.py", self.public, *addresses])
        assert server.stdout.readline(), server.stderr.read()

    def build(self):
        if not self.own_user:
            # Containers often keep this device to root. The island gets its own node, with the usual mode.
            self.administer("mount -t tmpfs tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200")
        self.administer(f"""
            mount --bind {self.resolv_conf} /etc/resolv.conf
            ip link add wire type veth peer name wire netns {self.world}""")
        for holder, end, others in (self.world, 1, PUBLIC + SPECIAL), (self.host, 2, HOST):
            self.administer(
                f"""
                echo 0 >/proc/sys/net/ipv6/conf/wire/accept_dad
                ip link set lo up; ip link set wire up
                ip address add 192.168.7.{end}/24 dev wire; ip address add fd00:7::{end}/64 dev wire nodad
                ip route add default via 192.168.7.{3 - end}; ip route add default via fd00:7::{3 - end}
                {with_addresses(address for address in others if not address.startswith(("192.168.7", "fd00:7")))}""",
                holder,
            )
        procs.until(lambda: "fe80" in self.administer("ip -6 address show wire"))
        self.serve(self.world, PUBLIC + SPECIAL)
        self.serve(self.host, HOST + LOOPBACK)

    def spawn(self, argv, env=None, **options):
        user = [f"--setuid={self.uid}", f"--setgid={self.uid}"] if self.uid != os.getuid() else []
        entry = [*self.entry(self.host), *user, "env", f"--chdir={self.work}"]
        return super().spawn([*entry, *argv], env, user=None, group=None, extra_groups=None, **options)

    def ok(self, *args, **options):
        done = self.cli(*args, **options)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def create(self, *flags):
        return self.ok("create", "--quiet", *flags)

    def python(self, sandbox, code, *args):
        return self.ok("exec", sandbox, "--", "python3", "-c", code, *args)

    def reached(self, sandbox, targets):
        """Those of the (way, address, port) at which an echo answers the sandbox."""
        names = {",".join(map(str, target)): target for target in targets}
        return {names[name] for name in self.python(sandbox, (FIXTURES / "probe.py").read_text(), *names).split()}

    def hide(self, program):
        path = shutil.which(program, path=self.env["PATH"])
        self.administer(f"mount --bind /dev/null {path}")

    def pastas(self):
        return [pid for pid in self.processes() if procs.status(pid).get("Name", "").startswith(("pasta", "passt"))]

    def kill_sandboxes(self):
        if (self.state / "providers/local/data").exists():
            self.cli("kill", "--all", "--yes")
