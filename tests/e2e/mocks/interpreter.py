"""One sandbox's code interpreter. It knows only Python."""

import json
import select
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path

from harness.mock import Reply, Routes, route

KERNEL = Path(__file__).with_name("kernel.py")
DEATH = {"type": "error", "name": "UnexpectedEndOfExecution", "value": "the kernel was lost", "traceback": ""}


class Context:
    def __init__(self, machine):
        self.machine, self.kernel, self.turn = machine, None, threading.Lock()

    def forget(self):
        if self.kernel:
            self.kernel.kill()
            self.kernel.communicate()
        self.kernel = None

    def execute(self, request):
        """A client that hangs up interrupts the code."""
        with self.turn:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.kernel = self.kernel or self.machine.spawn([sys.executable, "-IS", KERNEL], {}, **pipes)
            self.kernel.stdin.write(json.dumps(request.json).encode() + b"\n")
            line, interrupted = b"", False
            while b"end_of_execution" not in line:
                while not select.select([self.kernel.stdout], [], [], 0.02)[0]:
                    if not interrupted and (interrupted := request.has_left()):
                        self.kernel.send_signal(signal.SIGINT)
                if not (line := self.kernel.stdout.readline()):
                    self.forget()
                    yield json.dumps(DEATH).encode() + b"\n"
                    return
                if not interrupted:
                    yield line


class Interpreter(Routes):
    def __init__(self, machine):
        self.machine, self.contexts = machine, {"default": Context(machine)}

    def dispatch(self, request):
        body = request.json if request.is_json and request.body else {}
        context = body.get("context_id") or (request.path + "/default").split("/")[2]
        if body.get("context_id") and body.get("language"):
            return Reply(400, b"Only one of context_id or language can be provided")
        if body.get("language") not in (None, "python"):
            return Reply(500, b"Failed to create context: no such kernel")
        if context not in self.contexts:
            return Reply(404, f"Context {context} not found".encode())
        return super().dispatch(request)

    def describe(self, id):
        return {"id": id, "language": "python", "cwd": str(self.machine.home)}

    @route("POST", "/execute")
    def execute(self, request):
        return Reply(200, self.contexts[request.json.get("context_id") or "default"].execute(request))

    @route("POST", "/contexts")
    def create(self, request):
        self.contexts[id := str(uuid.uuid4())] = Context(self.machine)
        return self.describe(id)

    @route("GET", "/contexts")
    def list_contexts(self, request):
        return [self.describe(id) for id in self.contexts]

    @route("POST", "/contexts/{id}/restart")
    def restart(self, request, id):
        with self.contexts[id].turn:
            self.contexts[id].forget()
        return Reply(200, b"null")

    @route("DELETE", "/contexts/{id}")
    def delete(self, request, id):
        reply = self.restart(request, id)
        del self.contexts[id]
        return reply
