"""A real single-node Kubernetes cluster in namespaces of its own, with no link to any network.

Within the `with` block this thread, and all that it starts, is in the node's network namespace too.
"""

import ctypes
import hashlib
import json
import os
import resource
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPSConnection
from pathlib import Path

from harness.dockerd import busybox_files, end_namespaces, tar_of

NODE = Path(__file__).parents[2] / "fixtures/kubernetes/node.sh"
NODE_ADDRESS = "10.88.0.1"
BASE = "localhost/base:1"
HELPER = "docker.io/library/busybox:1.36"
PATIENCE_S = 150


def enter_network(descriptor):
    assert ctypes.CDLL(None).setns(descriptor, 0) == 0


class Cluster:
    """It needs root. programs is the folder with Kubernetes and etcd, and prefix is where abx is installed."""

    def __init__(self, programs, prefix):
        self.rbac = prefix / "libexec/abx/providers/kubernetes/rbac.yaml"
        self.root = Path(tempfile.mkdtemp(prefix="abx-cluster-"))
        self.cgroup = f"abx-test-{secrets.token_hex(6)}"
        self.own_network = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.env = {"PATH": f"{programs}:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(self.root)}
        self.namespaces = []
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with (self.root / "node.log").open("wb") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--uts", "--ipc"]
                + ["--mount-proc", "--kill-child", "sh", NODE, self.cgroup, str(open_files)],
                cwd=self.root,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        try:
            self.wait(lambda: (self.root / "containerd.sock").exists())
            with open(f"/proc/{self.process.pid}/ns/net") as network:
                enter_network(network.fileno())
            self.tls = ssl.create_default_context(cafile=self.root / "ca.crt")
            self.tls.load_cert_chain(self.root / "admin.crt", self.root / "admin.key")
            self.import_image(["localhost/pause:1", HELPER, BASE], busybox_files(), Cmd=["sleep", "2147483647"])
            self.wait(self.is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        enter_network(self.own_network)
        os.close(self.own_network)
        end_namespaces(self.process, self.cgroup)
        shutil.rmtree(self.root)

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                if condition():
                    return
            time.sleep(0.1)
        raise AssertionError("".join(f"{log}:\n{log.read_text()[-3000:]}\n" for log in self.root.glob("*.log")))

    def is_ready(self):
        node = self.call("GET", "/api/v1/nodes/node")
        conditions = {condition["type"]: condition["status"] for condition in node["status"]["conditions"]}
        return conditions["Ready"] == "True" and not node["spec"].get("taints")

    def call(self, method, path, body=None):
        """The API's answer to the cluster's administrator."""
        link = HTTPSConnection("127.0.0.1", 6443, context=self.tls, timeout=PATIENCE_S)
        link.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        response = link.getresponse()
        text = response.read()
        link.close()
        if response.status >= 300:
            raise OSError(f"{method} {path}: {text}")
        return json.loads(text)

    def run(self, *argv, input=None):
        done = subprocess.run(argv, input=input, env=self.env, cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def kubectl(self, *args):
        return self.run("kubectl", "--kubeconfig=admin.yaml", *args)

    def import_image(self, names, files, **config):
        layer = tar_of(files)
        root = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
        image = {"architecture": architecture, "os": "linux", "rootfs": root, "config": {"Env": ["PATH=/bin"]} | config}
        index = [{"Config": "image.json", "RepoTags": names, "Layers": ["layer.tar"]}]
        documents = {"manifest.json": json.dumps(index).encode(), "image.json": json.dumps(image).encode()}
        ctr = ["ctr", "--address=containerd.sock", "--namespace=k8s.io"]
        self.run(*ctr, "images", "import", "--no-unpack", "-", input=tar_of(documents | {"layer.tar": layer}))

    def add_namespace(self, security="privileged"):
        """A new namespace at this Pod Security level."""
        name = f"test-{len(self.namespaces)}"
        labels = {"pod-security.kubernetes.io/enforce": security}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.namespaces.append(Namespace(self, name))
        return self.namespaces[-1]


class Namespace:
    """kubeconfig is a file with which one has the rights of abx's manifest here, and no others."""

    def __init__(self, cluster, name):
        self.cluster, self.name, self.path = cluster, name, f"/api/v1/namespaces/{name}"
        self.policies_path = f"/apis/networking.k8s.io/v1/namespaces/{name}/networkpolicies"
        cluster.kubectl("apply", "--validate=false", f"--namespace={name}", f"--filename={cluster.rbac}")
        cluster.wait(lambda: cluster.call("GET", f"{self.path}/serviceaccounts/default"))
        token = cluster.call("POST", f"{self.path}/serviceaccounts/abx/token", {"spec": {}})["status"]["token"]
        server = {"server": "https://127.0.0.1:6443", "certificate-authority": "ca.crt"}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "abx", "namespace": name}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "abx", "user": {"token": token}}],
        }
        self.kubeconfig = cluster.root / f"{name}.json"
        self.kubeconfig.write_text(json.dumps(config))

    def pods(self):
        """By name, without those that are being deleted."""
        items = self.cluster.call("GET", f"{self.path}/pods")["items"]
        return {pod["metadata"]["name"]: pod for pod in items if "deletionTimestamp" not in pod["metadata"]}

    def policies(self):
        return self.cluster.call("GET", self.policies_path)["items"]

    def clear(self):
        self.cluster.call("DELETE", f"{self.path}/pods")


if __name__ == "__main__":
    # For the benchmarks: PROGRAMS PREFIX. It prints a kubeconfig's path, and lasts until stdin ends.
    with Cluster(sys.argv[1], Path(sys.argv[2])) as served:
        print(served.add_namespace().kubeconfig, flush=True)
        sys.stdin.read()
