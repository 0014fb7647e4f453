"""envd's process service, with its shortcomings: one pid is signalled, and the end waits for the pipes to close."""

import base64
import os
import select
import signal
import subprocess
import termios
import threading
import time
from contextlib import suppress

from mocks.connect import ConnectError, streaming, unary

SIGNALS = {"SIGNAL_SIGTERM": signal.SIGTERM, "SIGNAL_SIGKILL": signal.SIGKILL}
READ_SIZE = 32 << 10


class Process:
    def __init__(self, machine, message, user, keeps_stdin):
        self.config, self.tag = message["process"], message.get("tag")
        self.signalled, self.terminal = False, None
        cwd = machine.resolve(self.config.get("cwd", ""))
        if not cwd.exists():
            raise ConnectError("invalid_argument", f"cwd '{cwd}' does not exist")
        argv = ["/bin/sh", "-c", 'exec "$@"', "--", self.config["cmd"], *self.config.get("args", [])]
        how = {"envs": self.config.get("envs", {}), "user": user, "cwd": cwd}
        if "pty" in message:
            self.terminal, theirs = os.openpty()
            self.resize(message)
            stdio = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
            self.popen = machine.spawn(["setsid", "-c", *argv], **how, **stdio, start_new_session=False)
            os.close(theirs)
            self.outputs = {self.terminal: "pty"}
        else:
            stdin = subprocess.PIPE if keeps_stdin else subprocess.DEVNULL
            self.popen = machine.spawn(argv, **how, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            self.outputs = {self.popen.stdout.fileno(): "stdout", self.popen.stderr.fileno(): "stderr"}
        self.events = self.follow()

    def resize(self, message):
        termios.tcsetwinsize(self.terminal, (message["pty"]["size"]["rows"], message["pty"]["size"]["cols"]))

    def follow(self):
        """Its events, and None now and then."""
        watch = select.poll()
        for fd in self.outputs:
            watch.register(fd, select.POLLIN)
        while self.outputs and not self.signalled:
            for fd, _ in watch.poll(50):
                data = b""
                with suppress(OSError):  # a terminal ends with EIO
                    data = os.read(fd, READ_SIZE)
                if data:
                    yield {"data": {self.outputs[fd]: base64.b64encode(data).decode()}}
                else:
                    watch.unregister(fd)
                    del self.outputs[fd]
            yield None
        code = self.popen.wait()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout, self.popen.stderr)):
            pipe.close()
        if self.terminal:
            os.close(self.terminal)
        status = f"exit status {code}" if code >= 0 else f"signal: {signal.strsignal(-code).lower()}"
        end = {"exitCode": max(code, -1), "exited": code >= 0, "status": status, "error": status if code else None}
        yield {"end": {key: value for key, value in end.items() if value}}


class ProcessService:
    def find(self, message):
        if not (process := self.processes.get(pid := message["process"].get("pid"))):
            raise ConnectError("not_found", f"process with pid {pid} not found")
        return process

    def drain(self, process):
        for _ in process.events:
            pass
        del self.processes[process.popen.pid]

    @streaming("/process.Process/Start")
    def start(self, request, message):
        keeps_stdin = message.get("stdin", True) or self.version < (0, 3, 0)
        process = Process(self.machine, message, self.user(request.user), keeps_stdin)
        self.processes[process.popen.pid] = process
        interval = int(request.headers["Keepalive-Ping-Interval"] or 90) * self.second
        try:
            yield {"event": {"start": {"pid": process.popen.pid}}}
            if self.reads_late:
                process.popen.wait()
            last = time.monotonic()
            for event in process.events:
                if self.machine.stopped or request.has_left():
                    raise ConnectionError("one side has gone")
                if event or time.monotonic() - last > interval:
                    yield {"event": event or {"keepalive": {}}}
                    last = time.monotonic()
        finally:
            threading.Thread(target=self.drain, args=[process], daemon=True).start()

    @unary("/process.Process/List")
    def list_processes(self, request, message):
        entries = [{"config": each.config, "pid": pid, "tag": each.tag} for pid, each in list(self.processes.items())]
        return entries and {"processes": [{key: value for key, value in each.items() if value} for each in entries]}

    @unary("/process.Process/SendInput")
    def send_input(self, request, message):
        process, ((kind, text),) = self.find(message), message["input"].items()
        stdin = process.popen.stdin
        if (kind == "pty") != bool(process.terminal):
            raise ConnectError("internal", f"error writing to {kind}: the input should be written to the other")
        if kind == "stdin" and (not stdin or stdin.closed):
            raise ConnectError("internal", "error writing to stdin: stdin not enabled or closed")
        data = memoryview(base64.b64decode(text, validate=True))
        try:
            while data:
                data = data[os.write(process.terminal or stdin.fileno(), data) :]
        except OSError as error:
            raise ConnectError("internal", f"error writing to {kind}: {error.strerror.lower()}") from None

    @unary("/process.Process/CloseStdin")
    def close_stdin(self, request, message):
        if stdin := self.find(message).popen.stdin:
            stdin.close()

    @unary("/process.Process/SendSignal")
    def send_signal(self, request, message):
        process = self.find(message)
        if message["signal"] not in SIGNALS:
            raise ConnectError("unimplemented", f"invalid signal: {message['signal']}")
        process.popen.send_signal(SIGNALS[message["signal"]])
        process.signalled = True

    @unary("/process.Process/Update")
    def update(self, request, message):
        self.find(message).resize(message)
