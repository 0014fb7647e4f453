"""A mock of the Kubernetes API server, with one namespace. It grants only what abx's RBAC manifest does."""

import base64
import copy
import hashlib
import json
import re
import secrets
import ssl
import threading
from urllib.parse import parse_qs

import yaml

from harness import procs
from harness.kube_pod import ExecSession, Pod, now
from harness.mock import Mock, Refusal, Reply, certify, route

PODS = "/api/v1/namespaces/{namespace}/pods"
NAMESPACE, TOKEN = "sandboxes", "t0ken-of-the-mock"
PAGE_SIZE = 2
PROTOCOL = "v4.channel.k8s.io"
VERBS = {"POST": "create", "PATCH": "patch", "DELETE": "delete"}


def matches(pod, request):
    labels, fields = request.query.get("labelSelector"), request.query.get("fieldSelector")
    assert fields in (None, "status.phase!=Running")
    key, value = labels.split("=")
    return pod["metadata"]["labels"].get(key) == value and not (fields and pod["status"]["phase"] == "Running")


class KubeMock(Mock):
    """pem is its certificate and key, which a client may present too. With unschedulable, Pods stay so."""

    status_lags = False  # for ever: no container is reported

    def __init__(self, abx):
        self.pem = certify(abx.root, "localhost")
        super().__init__(certificate=self.pem)
        self.abx, self.url = abx, f"https://{self.address}".replace("127.0.0.1", "localhost")
        self.tls.load_verify_locations(self.pem)
        self.tls.verify_mode, self.tls.num_tickets = ssl.CERT_OPTIONAL, 0
        self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True, do_handshake_on_connect=False)
        manifest = yaml.safe_load_all((abx.prefix / "libexec/abx/providers/kubernetes/rbac.yaml").read_text())
        self.rules = next(document["rules"] for document in manifest if document["kind"] == "Role")
        self.users, self.unschedulable = {TOKEN: "me"}, None
        self.pods, self.started, self.changed = {}, {}, threading.Condition(self.lock)

    def __exit__(self, *details):
        for pod in list(self.started.values()):
            pod.end()
        super().__exit__(*details)

    def error(self, refusal):
        return Reply(refusal.status, {"kind": "Status", "code": refusal.status, "message": refusal.message})

    def user(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (name := "certified" if request.handler.connection.getpeercert() else self.users.get(token)):
            raise Refusal(401, "Unauthorized")
        return name

    def dispatch(self, request):
        user = self.user(request)
        if found := re.search(r"/namespaces/([^/]+)/(\w+)(/[^/]+)?(/\w+)?$", request.path):
            namespace, resource, name, part = found.groups("")
            verb = VERBS.get(request.method) or ("get" if name else "watch" if "watch" in request.query else "list")
            granted = any(resource + part in rule["resources"] and verb in rule["verbs"] for rule in self.rules)
            if namespace != NAMESPACE or not granted:
                raise Refusal(403, f'{resource} is forbidden: User "{user}" cannot {verb} in "{namespace}"')
        return super().dispatch(request)

    def find(self, name):
        if name not in self.pods:
            raise Refusal(404, f'pods "{name}" not found')
        return self.pods[name]

    def touch(self, pod):
        pod["metadata"]["resourceVersion"] = str(int(pod["metadata"].get("resourceVersion", 0)) + 1)
        self.changed.notify_all()
        return copy.deepcopy(pod)

    def start(self, pod):
        def report(statuses, container, state):
            if self.status_lags:
                return
            with self.lock:
                pod["status"][statuses] = [{"name": container, "state": state}]
                if statuses == "containerStatuses" and "waiting" not in state:
                    pod["status"]["phase"] = "Running" if "running" in state else "Failed"
                self.touch(pod)

        name = pod["metadata"]["name"]
        env = {key: self.abx.env[key] for key in ("PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS")}
        pod["spec"]["nodeName"], pod["status"]["hostIP"] = "mock", "10.0.0.1"
        self.touch(pod)
        self.started[name] = Pod(pod["spec"], self.abx.root / name, env, report)
        threading.Thread(target=self.started[name].run, daemon=True).start()

    @route("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews")
    def review(self, request):
        assert request.json["kind"] == "SelfSubjectReview"
        return Reply(201, {"status": {"userInfo": {"username": self.user(request)}}})

    @route("POST", PODS)
    def create(self, request, namespace):
        pod = copy.deepcopy(request.json) | {"status": {"phase": "Pending"}}
        metadata = pod["metadata"]
        assert request.query == {"fieldValidation": "Strict"} and metadata["name"] not in self.pods
        assert all(re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value) for value in metadata["labels"].values())
        if self.unschedulable:
            condition = {"type": "PodScheduled", "status": "False", "message": self.unschedulable}
            pod["status"]["conditions"] = [condition]
        elif pod["spec"]["containers"][0]["resources"]["limits"]:
            raise Refusal(403, "the mock enforces no limits")
        metadata |= {"uid": secrets.token_hex(8), "creationTimestamp": now()}
        with self.lock:
            self.pods[metadata["name"]] = pod
            answer = self.touch(pod)
            if not self.unschedulable:
                self.start(pod)
        return Reply(201, answer)

    def watch(self, request):
        """It ends once the sandbox's container has a status, as a real one may at any time."""
        name = request.query["fieldSelector"].removeprefix("metadata.name=")
        seen = request.query["resourceVersion"]
        while not request.has_left():
            with self.lock:
                pod = self.pods.get(name)
                if pod and pod["metadata"]["resourceVersion"] == seen:
                    self.changed.wait(0.05)
                    continue
                change = json.dumps({"type": "MODIFIED" if pod else "DELETED", "object": pod})
                seen = pod and pod["metadata"]["resourceVersion"]
            yield change.encode() + b"\n"
            if not pod or "containerStatuses" in change:
                return

    @route("GET", PODS)
    def list_pods(self, request, namespace):
        if "watch" in request.query:
            return Reply(200, self.watch(request))
        with self.lock:
            later = [pod for name, pod in sorted(self.pods.items()) if name > request.query.get("continue", "")]
            items = copy.deepcopy([pod for pod in later if matches(pod, request)])
        more = {"continue": items[PAGE_SIZE - 1]["metadata"]["name"]} if len(items) > PAGE_SIZE else {}
        return {"kind": "PodList", "metadata": more, "items": items[:PAGE_SIZE]}

    @route("GET", "/api/v1/namespaces/{namespace}/events")
    def events(self, request, namespace):
        return {"kind": "EventList", "metadata": {}, "items": []}

    @route("GET", PODS + "/{name}")
    def get(self, request, namespace, name):
        with self.lock:
            return copy.deepcopy(self.find(name))

    @route("PATCH", PODS + "/{name}")
    def patch(self, request, namespace, name):
        assert request.headers["Content-Type"] == "application/merge-patch+json"
        assert list(request.json) == ["metadata"] and list(request.json["metadata"]) == ["annotations"]
        with self.lock:
            self.find(name)["metadata"]["annotations"] |= request.json["metadata"]["annotations"]
            return self.touch(self.find(name))

    @route("DELETE", PODS + "/{name}")
    def delete(self, request, namespace, name):
        with self.lock:
            answer = self.touch(self.find(name))
            del self.pods[name]
        if started := self.started.pop(name, None):
            started.end()
        return answer

    @route("GET", PODS + "/{name}/exec")
    def execute(self, request, namespace, name):
        self.find(name)
        assert request.headers["Sec-WebSocket-Protocol"] == PROTOCOL
        if self.status_lags:
            procs.until(lambda: request.query["container"] in self.started[name].running)
        try:
            process = self.started[name].execute(
                request.query["container"], parse_qs(request.target.query, True)["command"]
            )
        except KeyError:
            return Reply(500, b"container not running")
        key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        head = ["HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade"]
        head += [f"Sec-WebSocket-Accept: {proof}", f"Sec-WebSocket-Protocol: {PROTOCOL}", "", ""]
        request.handler.wfile.write("\r\n".join(head).encode())
        try:
            ExecSession(request.handler.connection, process).run()
        except OSError as ended:
            raise ConnectionError from ended
