"""One OpenSandbox sandbox's execd. As the real one does, it sends output as lines of text without their ends."""

import json
import os
import re
import secrets
import select
import signal
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import suppress

from harness import websocket
from harness.mock import BLOCK, Refusal, Reply, Routes, route

from mocks.interpreter import KERNEL

EVENTS = {"Content-Type": "text/event-stream"}
LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")
VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+|[*#$@!?-])", re.ASCII)
INPUT, OUTPUT, REPLAY = b"\0", b"\1", b"\3"


class Failure(Refusal):
    def __init__(self, status, code, message):
        super().__init__(status, message)
        self.code = code


def event(kind, **members):
    return json.dumps({"type": kind, **members, "timestamp": int(time.time() * 1000)}).encode() + b"\n\n"


class Tail:
    """Output goes to a file, so nothing slows a command down."""

    def __init__(self, kind, is_later):
        self.kind, self.is_later = kind, is_later
        self.file, self.offset = tempfile.TemporaryFile(), 0  # noqa: SIM115

    def events(self, is_last):
        data = os.pread(self.file.fileno(), os.fstat(self.file.fileno()).st_size, self.offset)
        if self.is_later:
            self.offset += len(data)
            pieces = (data[start : start + 50].decode(errors="replace") for start in range(0, len(data), 50))
            return b"".join(b"data: " + event(self.kind, text=piece) for piece in pieces)
        whole = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self.offset += whole
        lines = LINE.findall(data, 0, whole) + ([data[whole:]] if is_last and data[whole:] else [])
        return b"".join(event(self.kind, text=line.decode(errors="replace") or "\n") for line in lines)


class Commands:
    tick_s = 0.02  # the real one looks every 100 ms
    is_later = False  # as a later version might, keep the line ends and send SSE fields

    @route("POST", "/command")
    def run_command(self, request):
        assert request.json.keys() <= {"command", "cwd", "envs", "background", "timeout"}
        tails = Tail("stdout", self.is_later), Tail("stderr", self.is_later)
        how = {"stdin": subprocess.DEVNULL, "stdout": tails[0].file, "stderr": tails[1].file}
        argv = [*self.limit, "bash", "-c", request.json["command"]]
        try:
            process = self.machine.spawn(argv, request.json.get("envs", {}), **how)
        except OSError as error:
            refusal = event("error", error={"ename": "CommandExecError", "evalue": f"fork/exec bash: {error.strerror}"})
            return Reply(200, event("init", text=secrets.token_hex(16)) + refusal, EVENTS)
        return Reply(200, self.follow(process, tails), EVENTS)

    def follow(self, process, tails):
        with tails[0].file, tails[1].file, open(os.pidfd_open(process.pid)) as exit:
            yield event("init", text=secrets.token_hex(16)) + event("ping", text="pong")
            ended = False
            while not ended:
                ended = bool(select.select([exit], [], [], self.tick_s)[0])
                yield b"".join(tail.events(ended) for tail in tails)
        if self.machine.stopped:
            raise ConnectionError("the sandbox has gone")
        if code := process.wait():
            yield event("error", error={"ename": "CommandExecError", "evalue": str(max(code, -1)), "traceback": []})
        else:
            yield event("execution_complete", execution_time=1)


class Files:
    def resolve(self, path):
        """execd expands variables and ~ in every path."""
        return self.machine.resolve(VARIABLE.sub(lambda found: self.machine.envs.get(found[1] or found[2], ""), path))

    @route("GET", "/files/download")
    def download(self, request):
        def blocks():
            with file:
                while block := file.read(BLOCK):
                    if self.machine.stopped:
                        raise ConnectionError("the sandbox has gone")
                    yield block

        try:
            file = self.resolve(request.query["path"]).open("rb")
        except FileNotFoundError as error:
            raise Failure(404, "FILE_NOT_FOUND", f"file not found. {error}") from None
        except OSError as error:
            raise Failure(500, "RUNTIME_ERROR", f"error accessing file: {error.strerror.lower()}") from None
        size = os.fstat(file.fileno()).st_size
        return Reply(200, blocks(), {"Content-Type": "application/octet-stream", "Content-Length": size})

    @route("POST", "/files/upload")
    def upload(self, request):
        """It takes the whole form first, and then writes in place."""
        parts = {}
        form = b"\r\n" + b"".join(request.blocks)
        for part in form.split(b"\r\n--" + request.headers.get_boundary().encode())[1:-1]:
            head, content = part.split(b"\r\n\r\n", 1)
            if named := re.search(rb'name="(\w+)"; filename="[^"]', head):
                parts[named[1]] = content
        if parts.keys() != {b"metadata", b"file"}:
            raise Failure(400, "INVALID_FILE_METADATA", "metadata file is missing")
        metadata = json.loads(parts[b"metadata"])
        try:
            (path := self.resolve(metadata["path"])).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(parts[b"file"])
            path.chmod(int(str(metadata.get("mode") or 755), 8))
        except OSError as error:
            raise Failure(500, "RUNTIME_ERROR", f"error opening destination file. {error.strerror.lower()}") from None
        return Reply(200)


class Terminals:
    @route("POST", "/pty")
    def create_terminal(self, request):
        self.terminals[id := secrets.token_hex(16)] = request.json.get("command")
        return Reply(201, {"session_id": id})

    @route("DELETE", "/pty/{id}")
    def delete_terminal(self, request, id):
        if id not in self.terminals:
            raise Failure(404, "CONTEXT_NOT_FOUND", f"pty session {id} not found")
        del self.terminals[id]
        if session := self.sessions.pop(id, None):
            with suppress(ProcessLookupError):
                os.killpg(session[0].pid, signal.SIGKILL)
            session[1].close()
        return Reply(200)

    @route("GET", "/pty/{id}/ws")
    def view_terminal(self, request, id):
        """A viewer that leaves ends nothing. The shell inherits an ignored SIGINT."""
        ours, theirs = os.openpty()
        termios.tcsetwinsize(ours, (24, 80))
        argv = ["env", "--ignore-signal=INT", "setsid", "-c", "bash", "--norc", "-c", self.terminals[id] or "bash"]
        stdio = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        process = self.machine.spawn(argv, {}, **stdio, start_new_session=False)
        os.close(theirs)
        self.sessions[id] = process, (terminal := open(ours, "r+b", 0))  # noqa: SIM115
        with websocket.accept(request) as peer, suppress(ValueError):  # it was deleted
            peer.send(websocket.BINARY, REPLAY + bytes(8))
            peer.send(websocket.TEXT, json.dumps({"type": "connected", "session_id": id, "mode": "pty"}).encode())
            while process.poll() is None:
                self.relay(peer, terminal)
            peer.send(websocket.TEXT, json.dumps({"type": "exit", "exit_code": max(process.returncode, -1)}).encode())
            peer.close()

    def relay(self, peer, terminal):
        ready = select.select([peer.connection, terminal], [], [], 0.05)[0]
        if terminal in ready:
            with suppress(OSError):
                peer.send(websocket.BINARY, OUTPUT + terminal.read(32768))
        if peer.connection in ready:
            opcode, payload = peer.receive()
            if opcode == websocket.BINARY:
                assert payload[:1] == INPUT
                terminal.write(payload[1:])
            else:
                assert (order := json.loads(payload))["type"] == "resize"
                termios.tcsetwinsize(terminal, (order["rows"], order["cols"]))


class Context:
    def __init__(self, machine):
        self.kernel = machine.spawn([sys.executable, "-IS", KERNEL], {}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.busy, self.events = threading.Lock(), open(self.kernel.stdout.fileno(), closefd=False)  # noqa: SIM115

    def execute(self, id, code):
        yield event("init", text=id)
        if not self.busy.acquire(blocking=False):
            yield json.dumps({"code": "RUNTIME_ERROR", "message": "error running codes session is busy"}).encode()
            return
        self.kernel.stdin.write(json.dumps({"code": code}).encode() + b"\n")
        yield event("execution_complete")  # the real one takes any idle kernel for the end
        news = []
        for said in map(json.loads, self.events):
            if said["type"] == "end_of_execution":
                break
            if said["type"] == "error":
                error = {"ename": said["name"], "evalue": said["value"], "traceback": said["traceback"].splitlines()}
                news.append(event("error", error=error))
            elif said["type"] == "result":
                news.append(event("result", results={"text": said["text"]}))
            elif "text" in said:
                news.append(event(said["type"], text=said["text"]))
        self.busy.release()
        yield b"".join(news)


class Code:
    """It knows only Python."""

    def find_context(self, id):
        if id not in self.contexts:
            raise Failure(404, "CONTEXT_NOT_FOUND", f"context {id} not found")
        return self.contexts[id]

    @route("POST", "/code/context")
    def create_context(self, request):
        assert self.has_jupyter, "without Jupyter the real one retries for minutes"
        self.contexts[id := secrets.token_hex(16)] = Context(self.machine)
        return {"id": id, "language": request.json["language"]}

    @route("GET", "/code/contexts")
    def list_contexts(self, request):
        return [{"id": id, "language": "python"} for id in self.contexts if request.query["language"] in ("", "python")]

    @route("GET", "/code/contexts/{id}")
    def get_context(self, request, id):
        self.find_context(id)
        return {"id": id, "language": "python"}

    @route("DELETE", "/code/contexts/{id}")
    def delete_context(self, request, id):
        self.find_context(id).kernel.kill()
        del self.contexts[id]
        return Reply(200)

    @route("DELETE", "/code")
    def interrupt(self, request):
        self.find_context(request.query["id"]).kernel.send_signal(signal.SIGINT)
        return Reply(200)

    @route("POST", "/code")
    def run_code(self, request):
        context = request.json["context"]
        assert context["language"], "without a language the real one runs the code as a shell command"
        if not self.has_jupyter:
            raise Failure(500, "RUNTIME_ERROR", "error running codes language runtime server not configured")
        if (id := context.get("id", "default")) == "default" and id not in self.contexts:
            self.contexts[id] = Context(self.machine)
        if id not in self.contexts:
            raise Failure(500, "RUNTIME_ERROR", "error running codes context not found")
        return Reply(200, self.contexts[id].execute(id, request.json["code"]), EVENTS)


class Execd(Commands, Files, Terminals, Code, Routes):
    def __init__(self, machine, memory, has_jupyter):
        self.machine, self.has_jupyter, self.token = machine, has_jupyter, secrets.token_hex(16)
        self.limit = ["prlimit", f"--data={int(memory[:-2]) << {'Mi': 20, 'Gi': 30}[memory[-2:]]}"]
        self.terminals, self.sessions, self.contexts = {}, {}, {}

    def dispatch(self, request):
        if request.headers["X-EXECD-ACCESS-TOKEN"] != self.token:
            return Reply(401, {"error": "Unauthorized: invalid or missing header X-EXECD-ACCESS-TOKEN"})
        return super().dispatch(request)

    @route("GET", "/ping")
    def ping(self, request):
        return Reply(200)
