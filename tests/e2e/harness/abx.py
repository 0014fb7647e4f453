"""One user's abx: a private HOME, the CLI, the engine, and the clean-up of all that they start."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path

from harness import procs
from harness.client import Client
from harness.scripted import Plugin, write_plugin
from harness.trap import Trap

SANITIZER_VARIABLES = ["ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"]


def is_sanitized(prefix):
    return bool(re.search(b"__[at]san_init", (prefix / "libexec/abx/providers/local/abx-local").read_bytes()))


def stage(build, prefix):
    """Copy the programs out of the build folder. A process that runs one of the copies is then known to be ours."""
    for name in "bin", "libexec":
        if (build / name).exists():
            shutil.copytree(build / name, prefix / name)
    subprocess.run(["chmod", "-R", "a+rX,u+w", prefix], check=True)
    if is_sanitized(prefix):
        # A provider's environment is scrubbed, so its manifest has to ask for the report settings.
        for manifest in prefix.glob("libexec/abx/*/*/abx-provider.toml"):
            text = manifest.read_text()
            if "[security]" not in text:
                text += "\n[security]\n"
            if "env_passthrough" not in text:
                text = text.replace("[security]", "[security]\nenv_passthrough = []")
            names = "".join(f'"{name}", ' for name in SANITIZER_VARIABLES)
            manifest.write_text(re.sub(r"(env_passthrough *= *\[)", rf"\1{names}", text))
    return prefix


class Abx:
    """home is $HOME, state is the abx home in it, and work is the empty folder in which commands start."""

    def __init__(self, prefix, uid):
        self.prefix, self.uid = prefix, uid
        self.program = prefix / "bin/abx"
        self.root = Path(tempfile.mkdtemp(prefix="t", dir=prefix))
        self.home, self.work, self.reports = (self.root / name for name in ("home", "work", "reports"))
        self.state = self.home / ".abx"
        self.api = Client(self.state / "engine.json")
        self.started = []
        self.trap = Trap()
        self.env = {
            **self.trap.env,
            "HOME": str(self.home),
            "PATH": f"{prefix}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
            "DOCKER_HOST": f"unix://{self.root}/no-docker.sock",
            "ABX_ALICLOUD_EXPRESS_SANDBOX_BASE_URL": "http://127.0.0.1:1",
            "ABX_ALICLOUD_EXPRESS_MANAGEMENT_URL": "http://127.0.0.1:1",
            "ABX_CUBESANDBOX_BASE_URL": "http://127.0.0.1:1",
            "ABX_OPENSANDBOX_BASE_URL": "http://127.0.0.1:1",
            "ABX_GITHUB_URL": "https://127.0.0.1:1",  # abx gives git no proxy
            "ABX_PROVIDER_REGISTRY": "https://127.0.0.1:1/index.json",
            # Beside ASan, UBSan writes only to stderr; its abort is what reaches the report file.
            "ASAN_OPTIONS": f"log_path={self.reports}/asan:handle_abort=1:quarantine_size_mb=4",
            "TSAN_OPTIONS": f"log_path={self.reports}/tsan",
            "UBSAN_OPTIONS": f"log_path={self.reports}/asan:abort_on_error=1:print_stacktrace=1",
        }
        for folder in self.home, self.work, self.reports:
            folder.mkdir()
        self.give(self.root)

    def leave_clouds_unconfigured(self):
        """The trap then stands between them and their default endpoints."""
        self.env = {name: value for name, value in self.env.items() if not re.match("ABX_(?!GITHUB)", name)}

    def give(self, path):
        """Make a tree belong to the user under test."""
        if self.uid != os.getuid():
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", path], check=True)

    def spawn(self, argv, env=None, **options):
        """Popen for any program, as the user under test. env adds to the private environment; None unsets."""
        environment = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None}
        defaults = {"cwd": self.work, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if self.uid != os.getuid():
            defaults |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        process = subprocess.Popen([str(word) for word in argv], env=environment, **{**defaults, **options})
        self.started.append(process)
        return process

    def popen(self, *args, **options):
        return self.spawn([self.program, *args], **options)

    def cli(self, *args, input=None, text=None, **options):
        """Run abx to its end. The streams are text, unless input is bytes or text is False."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.popen(*args, text=not isinstance(input, bytes) if text is None else text, **options)
        stdout, stderr = process.communicate(input, procs.PATIENCE_S)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def engine_pid(self):
        """The pid in engine.json, if that process is ours and alive."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            pid = self.api.record["pid"]
            return pid if self.owns(pid) else None
        return None

    def start(self, *args, wrapper=(), **options):
        """Start an engine, through a wrapper command that execs it if one is given, and wait until it listens."""
        output = self.reports / "engine.out"
        with output.open("ab") as log:
            argv = [*wrapper, self.program, "provider", "engine", "serve", *args]
            engine = self.spawn(argv, **{"stdout": log, "stderr": log, **options})
        procs.until(lambda: engine.poll() is not None or self.engine_pid() == engine.pid)
        assert engine.returncode is None, output.read_text()
        procs.background(engine.wait)  # a zombie would look alive to other programs
        return engine

    def stop(self, signum=signal.SIGTERM):
        """Signal the engine, whoever started it, and wait for its end."""
        if pid := self.engine_pid():
            procs.kill(pid, signum)

    def kill_providers(self):
        """Crash the engine's children, and wait until it has noticed."""
        for pid in procs.children(self.engine_pid()):
            procs.kill(pid)
        procs.until(lambda: not procs.children(self.engine_pid()))

    def install(self, name="demo", **manifest):
        """Link a copy of the scripted provider into the store. write_plugin lists the keywords."""
        folder = write_plugin(self.root / "plugins" / name, name, **manifest)
        store = self.state / "providers" / name
        store.mkdir(parents=True, exist_ok=True)
        asked = tomllib.loads((folder / "abx-provider.toml").read_text())
        consented = {"security": asked.get("security", {}), **asked.get("core", {})}
        receipt = {"trust": "link", "source": {"path": str(folder)}, "consented": consented}
        (store / ".abx-install.json").write_text(json.dumps(receipt))
        self.give(self.state)
        return Plugin(folder, store / "data", self.api.using(provider=name))

    def owns(self, pid):
        proc = Path(f"/proc/{pid}")
        with suppress(OSError):
            if (proc / "exe").readlink().is_relative_to(self.prefix):
                return True
            return f"HOME={self.home}".encode() in (proc / "environ").read_bytes().split(b"\0")
        return False

    def processes(self):
        """The live processes that this test caused."""
        ours = [pid for pid in procs.all_pids() if self.owns(pid)]
        return sorted(pid for pid in {*ours, *procs.descendants(*ours)} if procs.alive(pid))

    def kill_sandboxes(self):
        """Ask `local` to do it, so that their cgroups go too."""
        if (self.state / "providers/local/data").exists():
            if not self.engine_pid():
                self.start()
            for sandbox_id in self.api.ids(limit=1000):
                self.api.sandbox(sandbox_id).delete()

    def close(self):
        try:
            self.kill_sandboxes()
            self.stop()
        finally:
            for process in self.started:
                process.kill()
                process.wait()
                for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                    with suppress(OSError):
                        pipe.close()
            for pid in self.processes():
                procs.kill(pid)
            self.trap.close()
            logs = [*self.reports.iterdir(), *self.state.glob("engine.log*")]
            text = "".join(log.read_text(errors="replace")[-20000:] for log in logs if log.is_file())
            print(text)  # pytest shows it only for a test that failed
            subprocess.run(["chmod", "-fR", "u+rwX", self.root], check=False)
            subprocess.run(["rm", "-rf", self.root], check=True)
        assert not re.search(r"(ERROR|SUMMARY): \w+Sanitizer|runtime error:", text), "a sanitizer made a report"
        assert not self.trap.caught, f"the test aimed beyond loopback: {self.trap.caught}"
