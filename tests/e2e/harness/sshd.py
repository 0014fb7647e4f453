"""A real sshd on a loopback address of its own, with its own keys, configuration and account, and without root.

As a program, with a folder, it prints the path of a client's configuration and serves until stdin ends.
"""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

NOBODY = 65534
PATIENCE_S = 60


def make_key(path):
    """Returns the public half."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_name(f"{path.name}.pub").read_text().strip()


def loopback_address():
    return f"127.{random.randint(1, 254)}.{random.randint(1, 254)}.{random.randint(1, 254)}"


def free_port(address):
    with socket.create_server((address, 0)) as probe:
        return probe.getsockname()[1]


def family_of(pid):
    """A process and those below it."""
    below = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            below += map(int, (task / "children").read_text().split())
    return [pid, *(member for child in below for member in family_of(child))]


class Sshd:
    """The account's home is home, and programs in tools come first on its PATH. Only sshd knows its name."""

    def __init__(self, folder, user="worker", port=None, env=None):
        self.folder, self.user, self.env = folder, user, env or {}
        self.uid, self.gid = (os.getuid(), os.getgid()) if os.getuid() != 0 else (NOBODY, NOBODY)
        self.address = loopback_address()
        self.port = port or free_port(self.address)
        self.home, self.tools = folder / "home", folder / "tools"
        self.host_key, self.authorized_keys = folder / "host_key", folder / "authorized_keys"
        self.process = None
        for path in self.home, self.tools:
            path.mkdir(parents=True)

    def make_client(self, path):
        """Make all the keys, and write an ssh configuration in which this machine is called `machine`."""
        self.authorized_keys.write_text(make_key(self.folder / "user_key"))
        (self.folder / "known_hosts").write_text(f"[{self.address}]:{self.port} {make_key(self.host_key)}\n")
        path.write_text(f"""
            Host machine
            HostName {self.address}
            Port {self.port}
            User {self.user}
            IdentityFile {self.folder}/user_key
            IdentitiesOnly yes
            UserKnownHostsFile {self.folder}/known_hosts
            GlobalKnownHostsFile /dev/null
        """)

    def add_tool(self, name, script):
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def start(self):
        folder = self.folder
        variables = " ".join(f"{name}={value}" for name, value in self.env.items())
        (folder / "passwd").write_text(f"{self.user}:*:{self.uid}:{self.gid}::{self.home}:/bin/sh\n")
        (folder / "group").write_text(f"{self.user}:*:{self.gid}:\n")
        (folder / "sshd_config").write_text(f"""
            ListenAddress {self.address}:{self.port}
            HostKey {self.host_key}
            AuthorizedKeysFile {self.authorized_keys}
            AuthenticationMethods publickey
            StrictModes no
            PidFile none
            SetEnv PATH={self.tools}:/usr/bin:/bin {variables}
        """)
        self.host_key.chmod(0o600)
        subprocess.run(["chown", "-hR", f"{self.uid}:{self.gid}", folder], check=True)
        accounts = {"NSS_WRAPPER_PASSWD": folder / "passwd", "NSS_WRAPPER_GROUP": folder / "group"}
        become = {"user": self.uid, "group": self.gid, "extra_groups": []} if os.getuid() == 0 else {}
        with (folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd_config"],
                env={"LD_PRELOAD": "libnss_wrapper.so", **accounts},
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": folder, **become},
            )
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError), socket.create_connection((self.address, self.port)):
                return
            time.sleep(0.005)
        raise AssertionError((folder / "log").read_text())

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def daemons(self):
        found = []
        for pid in family_of(self.process.pid):
            with suppress(OSError):
                found += [pid] * Path(f"/proc/{pid}/comm").read_text().startswith("sshd")
        return found

    def cut_links(self):
        for pid in self.daemons()[1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def stop(self):
        if self.process and self.process.returncode is None:
            self.cut_links()
            self.process.kill()
            self.process.wait()


if __name__ == "__main__":
    sshd, config = Sshd(Path(sys.argv[1], "machine")), Path(sys.argv[1], "ssh_config")
    sshd.make_client(config)
    sshd.start()
    try:
        print(config, flush=True)
        sys.stdin.read()
    finally:
        sshd.stop()
