"""The mock cluster's node: a Pod's containers as namespaces over this machine's own files. It needs no root."""

import json
import os
import select
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from harness import procs

STDIN, STDOUT, STDERR, STATUS = range(4)
CONTINUATION, BINARY, CLOSE, PING, PONG = 0, 2, 8, 9, 10
FINAL = MASKED = 0x80


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Pod:
    """report(list_name, container_name, state) is called at each change. Every image is this machine."""

    def __init__(self, spec, folder, env, report):
        self.spec, self.folder, self.env, self.report = spec, folder, env, report
        self.running, self.processes, self.lock, self.ended = {}, [], threading.Lock(), False
        for name in "guest", "work":
            (folder / name).mkdir(parents=True)
        self.holder = self.spawn(["unshare", "-rn", "sh", "-c", "ip link set lo up; echo; exec sleep infinity"])
        assert self.holder.stdout.readline(), self.holder.stderr.read()

    def spawn(self, argv):
        """The volume is a folder, so a path in it is rewritten."""
        argv = [str(word).replace("/.abx/", f"{self.folder}/guest/") for word in argv]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with self.lock:
            if self.ended:
                raise ConnectionError("the Pod is gone")
            self.processes.append(subprocess.Popen(argv, env=self.env, cwd=self.folder / "work", bufsize=0, **streams))
            return self.processes[-1]

    def entry(self, pid, *namespaces):
        return ["nsenter", f"--target={pid}", "--preserve-credentials", "--user", "--net", *namespaces]

    def run_container(self, kind, container):
        """Whether it succeeded."""
        name, statuses = container["name"], f"{kind[:-1]}Statuses"
        if " " in container["image"]:
            self.report(statuses, name, {"waiting": {"reason": "InvalidImageName", "message": "invalid reference"}})
            return False
        script = 'mount -t devpts -o ptmxmode=666 devpts /dev/pts; echo; exec "$@"'
        own = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", script, "sh"]
        process = self.spawn([*self.entry(self.holder.pid), *own, *container["command"]])
        assert process.stdout.readline() or self.ended, process.stderr.read()
        self.running[name] = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text() or 0)
        self.report(statuses, name, {"running": {"startedAt": now()}})
        code = process.wait()
        del self.running[name]
        time.sleep(0.05)  # a kubelet's word comes late
        self.report(statuses, name, {"terminated": {"exitCode": code, "reason": "Error", "finishedAt": now()}})
        return code == 0

    def run(self):
        with suppress(OSError):
            all(self.run_container(kind, item) for kind in ("initContainers", "containers") for item in self.spec[kind])

    def execute(self, container, argv):
        return self.spawn([*self.entry(self.running[container], "--pid", "--mount"), *argv])

    def end(self):
        with self.lock:
            self.ended = True
        for process in self.processes:
            for pid in procs.children(process.pid) if process.poll() is None else []:
                procs.kill(pid)
            process.kill()
            process.wait()


class ExecSession:
    """v4.channel.k8s.io between a WebSocket and a process. It reads strictly, and writes oddly."""

    def __init__(self, connection, process):
        self.connection, self.process, self.pings = connection, process, 0

    def read(self, count):
        data = bytearray()
        while len(data) < count:
            if not (piece := self.connection.recv(count - len(data))):
                raise ConnectionError("the client has left")
            data += piece
        return data

    def receive(self):
        first, second = self.read(2)
        assert first & FINAL, "the API server loses the rest of a fragmented message"
        assert second & MASKED
        size = second & ~MASKED
        size = int.from_bytes(self.read({126: 2, 127: 8}[size])) if size >= 126 else size
        mask = (self.read(4) * (size // 4 + 1))[:size]
        payload = (int.from_bytes(self.read(size), "little") ^ int.from_bytes(mask, "little")).to_bytes(size, "little")
        if first == FINAL | PONG:
            assert payload == b"there?"
            self.pings -= 1
        elif first == FINAL | BINARY:
            assert payload[0] == STDIN
            rest = memoryview(payload)[1:]
            with suppress(BrokenPipeError, ValueError):  # it has ended
                while rest:
                    rest = rest[self.process.stdin.write(rest) :]
        else:
            assert first == FINAL | CLOSE

    @staticmethod
    def frame(first, payload):
        size = len(payload)
        return bytes([first, size] if size < 126 else [first, 126, size >> 8, size & 255]) + payload

    def send(self, channel, data):
        """In two fragments, and with a ping between them once the last has been answered."""
        ping = b"" if self.pings else self.frame(FINAL | PING, b"there?")
        self.pings = 1
        self.connection.sendall(self.frame(BINARY, bytes([channel])) + ping + self.frame(FINAL | CONTINUATION, data))

    def run(self):
        outputs = {self.process.stdout: STDOUT, self.process.stderr: STDERR}
        self.send(STDOUT, b"")
        with self.process.stdin:
            while outputs:
                ready = [self.connection] if self.connection.pending() else []
                for source in ready or select.select([self.connection, *outputs], [], [])[0]:
                    if source is self.connection:
                        self.receive()
                    elif data := os.read(source.fileno(), 32768):
                        self.send(outputs[source], data)
                    else:
                        del outputs[source]
        code = self.process.wait()
        failure = {"status": "Failure", "reason": "NonZeroExitCode", "message": f"exit code {code}"}
        self.send(STATUS, json.dumps(failure if code else {"status": "Success"}).encode())
        self.connection.sendall(self.frame(FINAL | CLOSE, (1000).to_bytes(2)))
        while True:
            self.receive()
