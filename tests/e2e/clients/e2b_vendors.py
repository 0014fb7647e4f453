"""Usage: e2b_vendors.py NAME. A vendor's own client at work, on the server that the environment names."""

import sys


def use_e2b_sandbox(box):
    from e2b import CommandExitException, FileType

    result = box.commands.run("echo $A $B; echo oops >&2", envs={"B": "b"})
    assert (result.stdout, result.stderr) == ("a b\n", "oops\n"), result
    try:
        box.commands.run("exit 3")
        raise AssertionError("exit 3 passed for success")
    except CommandExitException as error:
        assert error.exit_code == 3
    fed = box.commands.run("cat", background=True, stdin=True)
    assert fed.pid in [process.pid for process in box.commands.list()]
    box.commands.send_stdin(fed.pid, "in")
    box.commands.close_stdin(fed.pid)
    assert fed.wait().stdout == "in"
    assert box.commands.run("sleep 60", background=True).kill()

    box.files.write("folder/a", "text")
    box.files.rename("folder/a", "folder/b")
    assert box.files.read("folder/b") == "text"
    assert [(each.name, each.type, each.size) for each in box.files.list("folder")] == [("b", FileType.FILE, 4)]
    assert not box.files.make_dir("folder")
    box.files.remove("folder")
    assert not box.files.exists("folder")


def check_e2b():
    from e2b import PtySize, Sandbox, Template

    box = Sandbox.create("base", envs={"A": "a"}, metadata={"job": "1"})
    use_e2b_sandbox(box)
    terminal, screen = box.pty.create(PtySize(rows=20, cols=70)), []
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=screen.append)
    assert b"20 70" in b"".join(screen)

    box.set_timeout(600)
    box.pause()
    assert box.get_info().state == "paused"
    assert Sandbox.connect(box.sandbox_id).is_running()
    assert [each.metadata for each in Sandbox.list().next_items()] == [{"job": "1"}]
    snapshot = box.create_snapshot().snapshot_id
    assert [each.snapshot_id for each in Sandbox.list_snapshots().next_items()] == [snapshot]
    assert Sandbox.delete_snapshot(snapshot)
    assert Sandbox.create(Template.build(Template().from_image("a").run_cmd("true"), "built").name).kill()
    assert box.kill()
    assert not box.kill()


def check_interpreter():
    from e2b_code_interpreter import Sandbox

    with Sandbox.create("base") as box:
        run = box.run_code("x = 6\nprint('out')\nx * 7")
        assert (run.text, "".join(run.logs.stdout)) == ("42", "out\n"), run
        context = box.create_code_context()
        assert box.run_code("x", context=context).error.name == "NameError"
        box.restart_code_context(context)
        assert context.id in [each.id for each in box.list_code_contexts()]
        box.remove_code_context(context)


def check_cubesandbox():
    from cubesandbox import Sandbox, Template

    build = Template.build(image="r.test/a:1", writable_layer_size="1G")
    assert Template.get_build_status(build.template_id, build.build_id).status == "ready"
    assert build.template_id in [each.template_id for each in Template.list()]
    with Sandbox.create(build.template_id, timeout=60) as box:
        result = box.commands.run("echo $USER; exit 3")
        assert (result.stdout, result.exit_code) == ("root\n", 3), result
        box.files.write("a", "text")
        assert box.files.read("a") == "text"
        assert box.run_code("6 * 7").text == "42"
        box.pause()
        box.resume(60)
        box.set_timeout(90)
        assert [each["sandboxID"] for each in Sandbox.list_v2()] == [box.sandbox_id]
        (copy,) = box.clone()
        assert copy.files.read("a") == "text"
        copy.kill()


globals()[f"check_{sys.argv[1]}"]()
