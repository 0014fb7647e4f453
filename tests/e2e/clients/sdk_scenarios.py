"""What test_sdk.py runs in the SDK's virtualenv: `sdk_scenarios.py NAME` gives a fresh sandbox to check_NAME."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import httpx
from agent_sandbox import ProviderSandbox
from agent_sandbox.models import errors
from agent_sandbox.providers import commands as management
from agent_sandbox.providers.doctor import doctor_async
from pytest import raises


def engine_pid():
    return json.loads((Path.home() / ".abx/engine.json").read_text())["pid"]


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.02)


async def sh(box, script):
    result = await box.commands.run(script, shell=True)
    assert result.exit_code == 0, result
    return result.stdout


async def check_lifecycle(box):
    other = await ProviderSandbox.create(provider="local", timeout=100, metadata={"k": "v"}, envs={"A": "é"})
    assert (other.info.timeout, other.info.metadata, other.status.value) == (100, {"k": "v"}, "running")
    assert {info.sandbox_id for info in await ProviderSandbox.list(provider="local")} == {box.id, other.id}

    again = await ProviderSandbox.connect(f"local:{other.id}")
    assert await sh(again, "echo $A") == "é\n"
    await again.set_timeout(1000)
    assert (await again.refresh_info()).end_at > other.info.end_at
    assert await again.is_running()
    await other.kill()
    assert [info.sandbox_id for info in await ProviderSandbox.list(provider="local")] == [box.id]


async def check_pause(box):
    await box.pause()
    assert (await box.refresh_info()).status.value == "paused"
    assert not await box.is_running()
    await box.resume()
    assert await box.is_running()
    assert await sh(box, "echo awake") == "awake\n"


async def check_commands(box):
    result = await box.commands.run("echo $A; pwd >&2; exit 3", env={"A": "a\u2028b"}, cwd="/tmp")
    assert (result.stdout, result.stderr, result.exit_code) == ("a\u2028b\n", "/tmp\n", 3)
    assert (await box.commands.run("no-such-program")).exit_code == 127
    assert await sh(box, "python3 -c 'print(\"語\" * 1000000)'") == "語" * 1000000 + "\n"


async def check_streams(box):
    chunks = []
    async for chunk in box.commands.stream("echo first; until [ -e go ]; do sleep 0.02; done; echo second >&2"):
        chunks.append((chunk.type.value, chunk.data, chunk.exit_code))
        if chunk.data == "first\n":
            await box.files.write("go", "")
    assert chunks[1:] == [("stdout", "first\n", None), ("stderr", "second\n", None), ("exit", "", 0)]


async def check_processes(box):
    for stop, exit_code in (box.commands.send_signal, 143), (box.commands.kill, 137):
        reader = await box.commands.start("sleep 100")
        pid = (await anext(reader)).pid
        assert [(process.pid, process.command) for process in await box.commands.list()] == [(pid, "sleep 100")]
        with raises(errors.ProcessError, match="stdin"):
            await box.commands.send_input(pid, "the SDK never asks for stdin to stay open")
        await stop(pid)
        assert (await reader.collect())[-1].exit_code == exit_code
    assert await box.commands.list() == []


async def check_files(box):
    content = os.urandom(20 << 20)
    await box.files.make_dir("/tmp/a/b")
    await box.files.write("/tmp/a/一 +&.bin", content)
    await box.files.move("/tmp/a/一 +&.bin", "/tmp/a/moved")
    assert await box.files.read_bytes("/tmp/a/moved") == content
    entries = await box.files.list("/tmp/a")
    assert sorted((entry.name, entry.type.value) for entry in entries) == [("b", "directory"), ("moved", "file")]
    info = await box.files.get_info("/tmp/a/moved")
    assert info.size == len(content) and info.modified.year >= box.info.started_at.year
    assert await box.files.exists("/tmp/a")
    await box.files.remove("/tmp/a")
    assert not await box.files.exists("/tmp/a")


async def check_watch(box):
    await box.files.make_dir("/tmp/watched")
    events = await box.files.watch("/tmp/watched")
    # The SDK sends its request only when the first event is awaited.
    first = asyncio.ensure_future(anext(events))
    while not first.done():
        await sh(box, "echo >> /tmp/watched/a")
    await sh(box, "cd /tmp/watched && mv a b && rm b")
    seen = [await first]
    while seen[-1].type.value != "deleted":
        seen.append(await anext(events))
    assert [(event.type.value, Path(event.path).name) for event in seen[-2:]] == [("renamed", "b"), ("deleted", "b")]
    assert Path(seen[-2].old_path).name == "a"


async def check_terminal(box):
    async def expect(fragment):
        screen = b""
        while fragment not in screen:
            screen += await terminal.receive()

    terminal = await box.get_terminal(cols=100, rows=30)
    await terminal.send("stty size\n")
    await expect(b"30 100")
    await terminal.resize(120, 40)
    await terminal.send_bytes(b"stty size\n")
    await expect(b"40 120")
    await terminal.send("head -c 3000000 /dev/zero; exit\n")
    assert sum([message.count(b"\0") async for message in terminal.output_stream()]) == 3000000


async def check_ports(box):
    await box.files.write("/tmp/site/health", '{"status": "ok"}')
    server = await box.commands.start("python3 -um http.server 8000 --bind 127.0.0.1", cwd="/tmp/site")
    while "Serving" not in (await anext(server)).data:
        pass
    url, headers = await box.network.resolve(8000)
    async with httpx.AsyncClient() as client:
        assert (await client.get(f"{url.rstrip('/')}/health", headers=headers)).json() == {"status": "ok"}
    assert await (await box.application_client(8000)).health()


async def check_code(box):
    result = await box.run_code("print('hi')\n6 * 7")
    assert (result.text, result.stdout, result.exit_code) == ("42", "hi\n", 0)
    failed = await box.run_code("1 / 0")
    assert failed.exit_code != 0 and "ZeroDivisionError" in failed.stderr
    assert (await box.run_code("echo $A", language="bash", envs={"A": "b"})).stdout == "b\n"

    await box.run_code("x = 1", mode="default-context")
    context = (await box.code.create_context())["contextId"]
    await box.run_code("x = 2", context_id=context)
    assert (await box.run_code("x", mode="default-context")).text == "1"
    assert (await box.run_code("x", context_id=context)).text == "2"
    await box.code.restart_context(context)
    assert "NameError" in (await box.run_code("x", context_id=context)).stderr
    assert context in [listed["contextId"] for listed in await box.code.list_contexts()]
    await box.code.remove_context(context)
    assert context not in [listed["contextId"] for listed in await box.code.list_contexts()]


async def check_exceptions(box):
    for expected, call in [
        (errors.SandboxNotFoundError, lambda: ProviderSandbox.connect("absent", provider="local")),
        (errors.TemplateNotFoundError, lambda: ProviderSandbox.create("absent", provider="local")),
        (errors.FileNotFoundError_, lambda: box.files.read("/tmp/absent")),
        (errors.FileOperationError, lambda: box.files.read("/tmp")),
        (errors.PermissionDeniedError, lambda: box.files.write("/usr/mine", "")),
        (errors.CommandTimeoutError, lambda: box.commands.run("sleep 100", timeout=1)),
        (errors.ProviderResourceNotFoundError, lambda: box.commands.kill(99999)),
    ]:
        with raises(errors.SandboxError) as caught:
            await call()
        assert caught.type is expected, caught.value


async def check_management(box):
    listed = await management.list_commands("demo")
    assert await management.get_command("demo", "volumes.create") == listed[0]
    options = {"token": "s3cret"}
    made = await management.run_command(
        "demo", "volumes.create", {"name": "s3cret"}, confirm=True, provider_options=options
    )
    assert made == {"name": "***"}
    for expected, command in [
        (errors.ProviderFeatureNotSupportedError, "none"),
        (errors.ProviderTrustError, "volumes.create"),
        (errors.ProviderConfigError, "volumes.list"),
    ]:
        with raises(expected):
            await management.run_command("demo", command, {"name": "a"})
    report = await doctor_async("local")
    assert report["ok"] and report["checks"][-1]["name"] == "handshake", report


async def check_recovery(box):
    reader = await box.commands.start("until [ -e go ]; do sleep 0.02; done; echo survived > done")
    await anext(reader)
    os.kill(killed := engine_pid(), signal.SIGKILL)
    with raises(errors.ProviderProtocolError):
        await reader.collect()
    with raises(errors.ProviderProtocolError, match="outcome is unknown"):
        await box.files.write("go", "")

    assert await box.is_running()
    assert engine_pid() != killed
    await box.files.write("go", "")
    await until(lambda: box.files.exists("done"))


async def main(name):
    async with await ProviderSandbox.create(provider="local") as box:
        await globals()[f"check_{name}"](box)


asyncio.run(main(sys.argv[1]))
