"""A real Docker or Podman daemon in namespaces of its own, with a private socket and data root."""

import io
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
BUSYBOX = Path("/bin/busybox")
BASE = "localhost/busybox:1"
PATIENCE_S = 120

TLS_HOST = "tcp://127.0.0.1:2376"  # in the daemon's own network namespace

# A daemon writes to these places whatever its options say, and raises a limit of the whole machine.
ISOLATE = """
    for folder in /run /opt /etc/docker /etc/cni /var/lib /dev/shm; do
        [ ! -d $folder ] || mount -t tmpfs tmpfs $folder
    done
    echo 1000000 >maxkeys
    mount --bind maxkeys /proc/sys/kernel/keys/root_maxkeys
    mount -t tmpfs tmpfs data
    echo nameserver 10.53.0.1 >resolv.conf
    mount --bind resolv.conf /etc/resolv.conf
    ip link set lo up
    cgroup=$1
    shift
"""
DOCKER = """
    exec docker-init -- dockerd --host "unix://$PWD/docker.sock" --data-root "$PWD/data" --cgroup-parent "$cgroup" \
        --ipv6 --fixed-cidr-v6 fd00:d::/64 --iptables=false --oom-score-adjust 0 --log-level warn \
        --exec-opt native.cgroupdriver=cgroupfs "$@"
"""
# Podman has no option for the parent of its cgroups, so it is shown only that part of each tree.
PODMAN = """
    for tree in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
        mkdir "$tree$cgroup"
        [ ! -e "$tree/cpuset.cpus" ] || cp "$tree"/cpuset.cpus "$tree"/cpuset.mems "$tree$cgroup"
        echo 1 >"$tree$cgroup/cgroup.procs"
        mount --bind "$tree$cgroup" "$tree"
    done
    printf '[containers]\\ndefault_ulimits = []\\n' >containers.conf
    export CONTAINERS_CONF=$PWD/containers.conf
    exec unshare --cgroup docker-init -- podman --root "$PWD/data" --cgroup-manager cgroupfs --events-backend file \
        --runtime runc system service --time 0 "unix://$PWD/docker.sock"
"""


def tar_of(files):
    """A tar file of {name: bytes, or a symlink's target, or None for a folder}. Everyone may write to the folders."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content) if entry.size else None)
    return packed.getvalue()


def busybox_files():
    applets = subprocess.run([BUSYBOX, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return {
        **{f"bin/{name}": "busybox" for name in applets},
        "bin/busybox": BUSYBOX.read_bytes(),
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n",
        "etc/group": b"root:x:0:\napp:x:1001:\nstaff:x:50:app\n",
        **dict.fromkeys(["root", "tmp", "home/app"]),
    }


def end_namespaces(process, cgroup):
    """End what an `unshare --pid` has started, and remove the cgroups that were made below this one."""
    # The end of the namespace's first process is the end of every container and mount.
    with suppress(OSError, ValueError):
        os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), 9)
    process.wait()
    for top in [*Path("/sys/fs/cgroup").glob(f"*/{cgroup}"), Path("/sys/fs/cgroup", cgroup)]:
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)


class Dockerd:
    """It needs root. host is what DOCKER_HOST takes, and the image BASE is there."""

    def __init__(self, start=DOCKER, certificate=None):
        tls = [f"--tls{name}={certificate}" for name in ("cacert", "cert", "key")]
        options = ["--host", TLS_HOST, "--tlsverify", *tls] if certificate else []
        self.root = Path(tempfile.mkdtemp(prefix="abx-dockerd-"))
        self.host = f"unix://{self.root}/docker.sock"
        self.cgroup = f"abx-test-{secrets.token_hex(6)}"
        (self.root / "data").mkdir()
        with (self.root / "log").open("wb") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--uts", "--mount-proc"]
                + ["--kill-child", "sh", "-ec", ISOLATE + start, "sh", f"/{self.cgroup}", *options],
                cwd=self.root,
                env={"PATH": PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        try:
            self.await_ready()
            self.import_image(BASE, busybox_files())
        except BaseException:
            self.__exit__()
            raise
        return self

    def await_ready(self):
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                return self.call("GET", "/version")
            time.sleep(0.02)
        raise AssertionError((self.root / "log").read_text())

    def __exit__(self, *_):
        end_namespaces(self.process, self.cgroup)
        shutil.rmtree(self.root)

    @property
    def network(self):
        """The start of a command line that runs in the daemon's network namespace."""
        return ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]

    def call(self, method, path, body=None, /, **query):
        """The JSON answer of the Engine API, or of a stream its last object."""
        link = HTTPConnection("docker")
        with socket.socket(socket.AF_UNIX) as link.sock:
            link.sock.settimeout(PATIENCE_S)
            link.sock.connect(self.host.removeprefix("unix://"))
            is_json = isinstance(body, dict)
            headers = {"Content-Type": "application/json" if is_json else "application/x-tar"}
            link.request(method, f"{path}?{urlencode(query, True)}", json.dumps(body) if is_json else body, headers)
            response = link.getresponse()
            text = response.read()
        assert response.status < 300, text
        return json.loads(text.splitlines()[-1]) if text else None

    def import_image(self, name, files, *changes):
        """changes are lines of a Dockerfile."""
        outcome = self.call("POST", "/images/create", tar_of(files), fromSrc="-", repo=name, changes=changes)
        assert "error" not in outcome, outcome

    def containers(self):
        return [item["Names"][0][1:] for item in self.call("GET", "/containers/json", all=1)]

    def images(self):
        return [name for item in self.call("GET", "/images/json") for name in item["RepoTags"] or []]

    def volumes(self):
        return [item["Name"] for item in self.call("GET", "/volumes")["Volumes"] or []]


if __name__ == "__main__":  # for the benchmarks: print the host, and serve until stdin ends
    with Dockerd() as daemon:
        print(daemon.host, flush=True)
        sys.stdin.read()
