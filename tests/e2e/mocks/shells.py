"""What the mocks of clouds that only run shells share: a command's stored output, a terminal, and snapshots."""

import fcntl
import os
import shutil
import struct
import subprocess
import termios
import threading
from contextlib import suppress

from harness import websocket
from harness.mock import Mock, Refusal

from mocks.machine import Machine


class Log:
    """A command whose output is kept whole, as (stream, bytes), however slow its readers are."""

    def __init__(self, machine, argv, envs, by_lines=False, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = machine.spawn(argv, envs, **pipes, **options)
        self.entries, self.open_streams, self.changed = [], 2, threading.Condition()
        for name in "stdout", "stderr":
            threading.Thread(target=self.collect, args=[name, by_lines], daemon=True).start()

    def add(self, name, data):
        with self.changed:
            self.entries.append((name, data))
            self.changed.notify_all()

    def collect(self, name, by_lines):
        held = b""
        with getattr(self.process, name) as pipe:
            while block := pipe.read(1 << 16):
                held += block
                if end := held.rfind(b"\n") + 1 if by_lines else len(held):
                    self.add(name, held[:end])
                    held = held[end:]
        if held:
            self.add(name, held + b"\n")
        self.process.wait()
        with self.changed:
            self.open_streams -= 1
            self.changed.notify_all()

    def follow(self):
        index = 0
        while True:
            with self.changed:
                while index == len(self.entries) and self.open_streams:
                    self.changed.wait()
            if index == len(self.entries):
                return
            yield self.entries[index]
            index += 1


class Terminal:
    def __init__(self, machine, argv, envs, size):
        self.master, slave = os.openpty()
        self.resize(size)
        streams = {"stdin": slave, "stdout": slave, "stderr": slave, "start_new_session": False}
        self.process = machine.spawn(["setsid", "--ctty", "env", "--default-signal", *argv], envs, **streams)
        os.close(slave)

    def resize(self, size):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["cols"], 0, 0))

    def show(self, socket, say_exit):
        with suppress(OSError):
            while screen := os.read(self.master, 1 << 16):
                socket.send(websocket.BINARY, screen)
        with suppress(OSError):
            say_exit(self.process.wait())

    def serve(self, socket, say_exit, take_text):
        """Until the client leaves."""
        threading.Thread(target=self.show, args=[socket, say_exit], daemon=True).start()
        while (frame := socket.receive())[0] != websocket.CLOSE:
            if frame[0] == websocket.BINARY:
                os.write(self.master, frame[1])
            elif frame[0] == websocket.TEXT:
                take_text(frame[1])

    def kill(self):
        self.process.kill()
        self.process.wait()


class ShellCloud(Mock):
    """Each of its sandboxes is a dict with a "machine". A snapshot keeps files, and no variables."""

    token = "token-of-the-mock-1234"

    def __init__(self, spec=None):
        super().__init__(spec)
        self.sandboxes, self.snapshots, self.machines = {}, {}, []

    def __exit__(self, *details):
        for machine in self.machines:
            machine.stop()
        super().__exit__(*details)

    def boot(self, envs=None, image=None):
        self.machines.append(machine := Machine(envs, image))
        return machine

    def copy(self, machine):
        shutil.copytree(machine.root, root := self.boot().root, symlinks=True, dirs_exist_ok=True)
        return root

    def check_token(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            raise Refusal(401, "Invalid credentials")


def page(items, request, size=2):
    """A short one, and the next cursor."""
    start = int(request.query.get("cursor", 0))
    return items[start : start + size], str(start + size) if start + size < len(items) else None


def blocks_of(path):
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            yield block
