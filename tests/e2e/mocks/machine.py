"""What a mock sandbox is: a folder for its home, and the processes that were started in it. It isolates nothing."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from harness import procs


class Machine:
    def __init__(self, envs=None, image=None):
        self.root = Path(tempfile.mkdtemp(prefix="abx-mock-")).resolve()
        self.home = self.root / "home"
        self.home.mkdir()
        self.envs, self.started, self.stopped = dict(envs or {}), [], False
        if image:
            shutil.copytree(image, self.root, symlinks=True, dirs_exist_ok=True)

    def resolve(self, path):
        if path.startswith("/var/lib/abx/"):  # the machine's own, never the host's
            return self.root / path[1:]
        return Path(os.path.normpath(self.home / (path[2:] if path[:2] in ("~", "~/") else path)))

    def spawn(self, argv, envs, user="user", **options):
        own = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "USER": user, "LOGNAME": user}
        environment = {**own, **self.envs, **envs, "MOCK_MACHINE": self.root.name}
        options = {"cwd": self.home, "bufsize": 0, "start_new_session": True, **options}
        self.started.append(process := subprocess.Popen(argv, env=environment, **options))
        return process

    def pids(self):
        found = []
        for pid in procs.all_pids() if self.started else []:
            with suppress(OSError):
                if f"MOCK_MACHINE={self.root.name}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(pid)
        return found

    def signal_all(self, number):
        """Whether there was any process."""
        for pid in (pids := self.pids()):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return bool(pids)

    def stop(self):
        self.stopped = True
        procs.until(lambda: not self.signal_all(signal.SIGKILL))
        shutil.rmtree(self.root, ignore_errors=True)
