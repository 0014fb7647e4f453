"""Usage: e2b_sdk.py sync|async.  E2B's own SDKs, unmodified, under `abx e2b run`."""

import asyncio
import inspect
import io
import os
import sys
import time
import urllib.request

import e2b
import e2b_code_interpreter as interpreter

IS_ASYNC = sys.argv[1] == "async"
Sandbox = e2b.AsyncSandbox if IS_ASYNC else e2b.Sandbox
Interpreter = interpreter.AsyncSandbox if IS_ASYNC else interpreter.Sandbox


async def do(value):
    """Lets one scenario drive both flavours."""
    return await value if inspect.isawaitable(value) else value


async def raised(kind, action):
    try:
        await do(action())
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


async def until(condition):
    deadline = time.monotonic() + 60
    while not await do(condition()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


async def lifecycle(box):
    label = {"a b": "c&d=é"}
    others = [await do(Sandbox.create(metadata=label)) for _ in range(3)]
    pages = Sandbox.list(e2b.SandboxQuery(metadata=label), limit=2)
    listed = [await do(pages.next_items()), await do(pages.next_items())]
    assert [len(page) for page in listed] == [2, 1] and not pages.has_next
    assert {info.sandbox_id for page in listed for info in page} == {other.sandbox_id for other in others}
    assert [await do(other.kill()) for other in [*others, others[0]]] == [True, True, True, False]
    assert not await do(others[0].is_running())
    await raised(e2b.NotFoundException, lambda: Sandbox.connect(others[0].sandbox_id))

    await do(box.set_timeout(1000))
    info = await do(box.get_info())
    assert 900 < (info.end_at - info.started_at).total_seconds() < 1100
    await do(box.files.write("kept", "state"))
    await do(box.pause())
    paused = await do(Sandbox.list(e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])).next_items())
    assert [info.sandbox_id for info in paused] == [box.sandbox_id] and not await do(box.is_running())
    assert await do((await do(Sandbox.connect(box.sandbox_id))).is_running())

    snapshot = await do(box.create_snapshot())
    assert await do(box.list_snapshots().next_items()) == [snapshot]
    for copy in await do(Sandbox.create(snapshot.snapshot_id)), *await do(box.fork()):
        assert await do(copy.files.read("kept")) == "state"
        await do(copy.kill())
    assert [await do(Sandbox.delete_snapshot(snapshot.snapshot_id)) for _ in range(2)] == [True, False]


async def commands(box):
    result = await do(box.commands.run("echo $WHO $A; pwd >&2", envs={"A": "é"}, cwd="/tmp"))
    assert (result.stdout, result.stderr) == ("sdk é\n", "/tmp\n")
    assert (await raised(e2b.CommandExitException, lambda: box.commands.run("exit 3"))).exit_code == 3
    await raised(e2b.TimeoutException, lambda: box.commands.run("sleep 99", timeout=0.3))

    started = await do(box.commands.run("cat", background=True, stdin=True))
    assert started.pid in [process.pid for process in await do(box.commands.list())]
    await do(started.disconnect())
    again = await do(box.commands.connect(started.pid))
    await do(box.commands.send_stdin(started.pid, "typed"))
    await do(again.close_stdin())
    assert (await do(again.wait())).stdout == "typed"

    sleeper = await do(box.commands.run("sleep 99", background=True))
    assert await do(sleeper.kill()) and not await do(box.commands.kill(999999))
    await raised(e2b.CommandExitException, sleeper.wait)


async def terminal(box):
    seen = []
    hooks = {"on_data": seen.append} if IS_ASYNC else {}
    shell = await do(box.pty.create(e2b.PtySize(rows=24, cols=80), envs={"A": "b"}, **hooks))
    await do(box.pty.resize(shell.pid, e2b.PtySize(rows=30, cols=99)))
    await do(box.pty.send_stdin(shell.pid, b"echo $A-$(stty size); exit\n"))
    assert (await do(shell.wait() if IS_ASYNC else shell.wait(on_pty=seen.append))).exit_code == 0
    assert b"b-30 99" in b"".join(seen)


async def files(box):
    big = os.urandom(3 << 20)
    entries = [{"path": 'd/a "\\é', "data": "text"}, {"path": "d/e/big", "data": big}, {"path": "d/0", "data": ""}]
    written = await do(box.files.write_files(entries))
    assert [entry.path for entry in written] == [f"/home/user/{entry['path']}" for entry in entries]
    assert await do(box.files.read(entries[0]["path"])) == "text"
    await do(box.files.write("streamed", io.BytesIO(big), gzip=True))
    for path in "d/e/big", "streamed":
        stream = await do(box.files.read(path, format="stream"))
        assert b"".join([piece async for piece in stream] if IS_ASYNC else stream) == big
    assert urllib.request.urlopen(box.download_url("streamed")).read() == big

    assert len(await do(box.files.list("d", depth=2))) == 4
    info = await do(box.files.rename("d/e/big", "moved"))
    assert (info.size, info.type, info.permissions, info.owner) == (len(big), e2b.FileType.FILE, "-rw-r--r--", "user")
    assert [await do(box.files.make_dir("new")) for _ in range(2)] == [True, False]
    await do(box.files.remove("d"))
    assert not await do(box.files.exists("d"))
    await raised(e2b.NotFoundException, lambda: box.files.read("d/0"))


async def watch(box):
    events = []
    handle = await do(box.files.watch_dir("/tmp", **{"on_event": events.append} if IS_ASYNC else {}))
    await do(box.files.write("/tmp/seen", "x"))

    def is_seen():
        events.extend([] if IS_ASYNC else handle.get_new_events())
        return ("seen", e2b.FilesystemEventType.WRITE) in [(event.name, event.type) for event in events]

    await until(is_seen)
    await do(handle.stop())


async def code(box):
    def release(message):
        """The code cannot end unless its output has come first."""
        e2b.Sandbox.connect(box.sandbox_id).files.write("go", message.line)

    waiting = "import os, time\nprint('early', end='')\nwhile not os.path.exists('go'): time.sleep(0.01)\nx = 6 * 7; x"
    run = await do(box.run_code(waiting, on_stdout=release))
    assert (run.logs.stdout, run.text, run.execution_count) == (["early"], "42", 1)
    await raised(e2b.TimeoutException, lambda: box.run_code("while True: pass", timeout=0.5))
    assert (await do(box.run_code("f'{x} {os.environ[\"A\"]}'", envs={"A": "b"}))).text == "42 b"

    run = await do(box.run_code("class Table:\n def _repr_html_(self): return '<table>'\nTable()"))
    assert run.results[0].html == "<table>"
    run = await do(box.run_code("raise KeyError('k')"))
    assert (run.error.name, run.error.value, run.logs.stderr) == ("KeyError", "'k'", [])
    assert "line 1" in run.error.traceback
    if not IS_ASYNC:  # loading matplotlib takes seconds
        run = box.run_code("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
        assert run.results[0].png.startswith("iVBORw0KGgo")

    context = await do(box.create_code_context(cwd="/tmp"))
    probe = "import os; (os.getcwd(), globals().setdefault('x', 0), x := 1)"
    assert (await do(box.run_code(probe, context=context))).text == "('/tmp', 0, 1)"
    await do(box.restart_code_context(context))
    assert (await do(box.run_code(probe, context=context))).text == "('/tmp', 0, 1)"
    assert context in await do(box.list_code_contexts())
    await do(box.remove_code_context(context))
    assert context not in await do(box.list_code_contexts())


async def main():
    for scenario in lifecycle, commands, terminal, files, watch, code:
        box = await do((Interpreter if scenario is code else Sandbox).create(envs={"WHO": "sdk"}))
        await scenario(box)
        assert await do(box.kill())


asyncio.run(main())
