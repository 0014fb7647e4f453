"""Running code on `local`: what the three languages share, then what is particular to each."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import procs
from harness.client import Stream, checked, fails

MIB = procs.MIB
SNIPPETS = {
    "set": {"python": "x = 41", "javascript": "let x = 41", "bash": "declare x=41"},
    "get": {
        "python": "print(globals().get('x', 'unset'))",
        "javascript": "console.log(typeof x === 'undefined' ? 'unset' : x)",
        "bash": "echo ${x-unset}",
    },
    "variable": {
        "python": "import os; print(os.environ.get('V', 'unset'))",
        "javascript": "console.log(process.env.V ?? 'unset')",
        "bash": "printenv V || echo unset",
    },
    "spin": {
        "python": "print('so far', end='')\nwhile True: pass",
        "javascript": "process.stdout.write('so far'); for (;;);",
        "bash": "printf 'so far'; f() { while :; do :; done; }; while :; do f; done; echo unreached",
    },
    "stubborn": {
        "python": "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(99)",
        "javascript": "await new Promise(done => setTimeout(done, 99000))",
        "bash": "trap '' INT; sleep 99",
    },
    "quit": {"python": "import os; os._exit(7)", "javascript": "process.exit(7)", "bash": "exit 7"},
    "stdin": {
        "python": "import sys; print(len(sys.stdin.read()))",
        "javascript": "console.log(require('fs').readFileSync(0).length)",
        "bash": "wc -c",
    },
    "pid": {"python": "import os; os.getpid()", "javascript": "process.pid", "bash": "echo $$"},
}


def need_node():
    if not Path("/usr/bin/node").exists():
        pytest.skip("nodejs is not installed")


class Context:
    """Runs code in one place: by default, the language's default context."""

    def __init__(self, box, language, **where):
        if language == "javascript":
            need_node()
        self.box, self.language, self.where = box, language, where or {"mode": "default-context"}

    def __call__(self, code, **body):
        return self.box.post("/code/run", code=code, language=self.language, **self.where, **body)

    def do(self, snippet, **body):
        return self(SNIPPETS[snippet][self.language], **body)

    def shell(self, script, **body):
        """Run a script in a subprocess that shares the interpreter's streams."""
        quoted = json.dumps(script)
        forms = {
            "python": f"import subprocess; _ = subprocess.run({quoted}, shell=True)",
            "javascript": f"void require('child_process').spawnSync({quoted}, {{shell: true, stdio: 'inherit'}})",
            "bash": f"sh -c '{script}'",
        }
        return self(forms[self.language], **body)


@pytest.fixture(params=["python", "javascript", "bash"])
def context(request, box):
    return Context(box, request.param)


@pytest.fixture
def stateless(context):
    return Context(context.box, context.language, mode="stateless")


@pytest.fixture
def python(box):
    return Context(box, "python")


@pytest.fixture
def node(box):
    return Context(box, "javascript")


@pytest.fixture
def bash(box):
    return Context(box, "bash")


def programs(box):
    """The names of the sandbox's live processes."""
    lines = box.run("cat /proc/[0-9]*/stat")["stdout"].splitlines()
    return [line.split()[1].strip("()") for line in lines if line.split()[2] != "Z"]


def pending(box):
    return sum(context["pending"] for context in box.get("/code/contexts")["contexts"])


@pytest.mark.each_user
def test_variables_persist_only_in_their_context(context, stateless):
    box = context.box
    created = box.post("/code/contexts", language=context.language)
    named = Context(box, context.language, context_id=created["contextId"])
    for place in context, stateless:
        assert place.do("set")["exit_code"] == 0
    assert [place.do("get")["text"] for place in (context, stateless, named)] == ["41", "unset", "unset"]
    default = {"contextId": f"default-{context.language}", "language": context.language, "pending": 0}
    assert box.get("/code/contexts")["contexts"] == [created, default]


def test_restart_and_delete_end_the_tree(context):
    box, route = context.box, f"/code/contexts/default-{context.language}"
    for method, path in ("POST", f"{route}/restart"), ("DELETE", route):
        context.do("set")
        context.shell("setsid sleep 99 &")
        procs.until(lambda: "sleep" in programs(box))
        spinning = procs.background(context.do, "spin")
        procs.until(lambda: pending(box) == 1)
        box.call(method, path)
        with fails("E3003", "the context was"):
            spinning.result()
        procs.until(lambda: "sleep" not in programs(box))
        result = context.do("get")
        assert (result["text"], result["state_lost"]) == ("unset", False)


def test_a_context_decides_its_language(box):
    context_id = box.post("/code/contexts", language="bash")["contextId"]
    assert Context(box, "python", context_id=context_id)("echo $((6*7))")["text"] == "42"
    assert box.delete(f"/code/contexts/{context_id}") == {"ok": True}
    for method, path, body in [
        ("POST", "/code/run", {"code": "", "context_id": context_id}),
        ("POST", f"/code/contexts/{context_id}/restart", None),
        ("DELETE", f"/code/contexts/{context_id}", None),
    ]:
        with fails("E8005", context_id, status=404):
            box.call(method, path, body)


@pytest.mark.each_user
def test_subprocess_output_is_captured_and_never_leaks(context):
    result = context.shell("echo out >/dev/stdout; echo err >&2; (while echo late; do touch alive; done) &")
    assert (result["stdout"].replace("late\n", ""), result["stderr"]) == ("out\n", "err\n")
    result = context.shell("rm -f alive; until test -e alive; do sleep 0.01; done; echo next")
    assert (result["stdout"], result["stderr"]) == ("next\n", "")


def test_envs_last_one_run(context, stateless):
    for place in context, stateless:
        for value in "é 'a' $(b)\n\\c", "":
            assert place.do("variable", envs={"OTHER": "", "V": value})["stdout"] == value + "\n"
        assert place.do("variable")["text"] == "unset"
    assert "ABX_KERNEL" not in context.shell("env")["stdout"]


def test_stdin_is_empty_and_the_channel_is_private(context):
    assert context.do("stdin")["text"] == "0"
    assert "socket" not in context.shell("ls -l /proc/self/fd")["stdout"]


def test_empty_and_large_code(context):
    assert context("")["exit_code"] == 0
    comment = "//" if context.language == "javascript" else "#"
    assert context(f"{comment} {'é' * MIB}\n{SNIPPETS['get'][context.language]}")["text"] == "unset"


def test_long_output_is_cut(context):
    result = context.shell("head -c 20000000 /dev/zero")
    assert (len(result["stdout"]), result["truncated"], result["exit_code"]) == (8 * MIB, True, 0)
    assert context.do("get")["truncated"] is False


def test_timeout_interrupts_and_keeps_state(context):
    context.do("set")
    for _ in range(2):
        with fails("E3001", "keeps its state") as error:
            context.do("spin", timeout=1)
        assert error["stdout"] == "so far"
        assert context.do("get")["stdout"] == "41\n"


def test_timeout_kills_what_ignores_the_interrupt(context):
    context.do("set")
    context.shell("setsid tail -f /dev/null &")
    with fails("E3001", "lost its state"):
        context.do("stubborn", timeout=1)
    procs.until(lambda: not {"tail", "sleep"} & set(programs(context.box)))
    assert context.do("get")["text"] == "unset"


def test_stateless_timeout_kills_the_tree(stateless):
    with fails("E3001", "killed") as error:
        stateless.shell("echo so far; setsid sleep 99", timeout=3)
    assert error["stdout"] == "so far\n"
    procs.until(lambda: "sleep" not in programs(stateless.box))


def test_an_interpreter_that_ends_says_so(context, stateless):
    context.do("set")
    result = context.do("quit")
    assert (result["exit_code"], result["state_lost"]) == (7, True)
    assert "lost its state" in result["stderr"]
    result = context.do("get")
    assert (result["text"], result["state_lost"]) == ("unset", False)
    result = stateless.do("quit")
    assert (result["exit_code"], result["state_lost"], result["stderr"]) == (7, False, "")


@pytest.mark.each_user
def test_a_killed_interpreter_is_reported(context):
    pid = context.do("pid")["text"]
    context.box.sh(f"kill -9 {pid}; while test -e /proc/{pid}; do sleep 0.01; done")
    result = context.do("get")
    assert (result["exit_code"], result["state_lost"]) == (0, True)
    assert "before this run" in result["stderr"]
    result = context.shell("kill -9 -1")
    assert (result["exit_code"], result["state_lost"]) == (137, True)


def test_a_missing_interpreter_is_an_error(api):
    box = api.create(envs={"PATH": "/nowhere"})
    for path, body in [
        ("/code/run", {"code": "1"}),
        ("/code/run", {"code": "1", "mode": "default-context"}),
        ("/code/contexts", {}),
    ]:
        with fails("E3003", "python3: command not found"):
            box.post(path, **body)
    assert box.get("/code/contexts") == {"contexts": []}
    with fails("ValueError", "python, javascript or bash", "cobol"):
        box.post("/code/run", code="1", language="cobol")


def test_kernels_are_under_the_process_cap(api):
    box = api.using(provider_options={"max_processes": 12}).create()
    for mode in "stateless", "default-context":
        assert box.post("/code/run", code="ulimit -Hu", language="bash", mode=mode)["stdout"] == "12\n"


def test_runs_queue_in_order(bash):
    box = bash.box
    runs = []
    for count, code in enumerate(["until test -e go; do sleep 0.01; done; x=a", "x+=b; echo $x", "echo ${x}c"], 1):
        runs.append(procs.background(bash, code))
        procs.until(lambda count=count: pending(box) == count)
    with fails("E3001", "never ran"):
        bash("x=spoiled", timeout=1)
    box.write("go", b"")
    assert [run.result()["stdout"] for run in runs] == ["", "ab\n", "abc\n"]


def test_a_hang_up_stops_only_stateless_code(bash):
    def hang_up_on(body, started):
        body = json.dumps({"language": "bash", **body}).encode()
        with box.begin("POST", "/code/run", {"Content-Length": len(body)}) as sock:
            sock.sendall(body)
            procs.until(started)

    box = bash.box
    hang_up_on({"code": "sleep 99", "timeout": 99}, lambda: "sleep" in programs(box))
    procs.until(lambda: "sleep" not in programs(box))
    hang_up_on({"code": ">began; until test -e go; do seq 99999; done; x=1", **bash.where}, lambda: box.exists("began"))
    hang_up_on({"code": "x=spoiled", "timeout": 99, **bash.where}, lambda: pending(box) == 2)
    procs.until(lambda: pending(box) == 1)
    box.write("go", b"")
    assert bash("echo $x")["stdout"] == "1\n"


def test_contexts_outlive_the_provider_and_the_engine(abx, python):
    python.do("set")
    (provider,) = (pid for pid in procs.children(abx.engine_pid()) if procs.status(pid)["Name"] == "abx-local")
    procs.kill(provider)
    procs.until(lambda: provider not in procs.children(abx.engine_pid()))
    assert python.do("get")["text"] == "41"
    abx.stop(signal.SIGKILL)
    abx.start()
    assert python.do("get")["text"] == "41"


def test_runs_leave_nothing_behind(abx, context):
    def held():
        guests = (pid for pid in abx.processes() if procs.status(pid).get("NSpid", "").endswith("\t1"))
        return sum(len(procs.descriptors(pid)) for pid in guests)

    context.do("get")
    before = procs.settled(held) if os.getuid() == 0 else None  # only root can look into a guest
    for _ in range(20):
        context.do("get")
    assert before is None or procs.settled(held) == before
    assert context.box.names("/dev/shm") == []


def test_python_values(python):
    result = python("print('a')\n{'é': 6 * 7}")
    assert result.pop("execution_time") >= 0
    assert result == {
        "text": "{'é': 42}",
        "has_value": True,
        "stdout": "a\n",
        "stderr": "",
        "exit_code": 0,
        "output_files": [],
        "truncated": False,
        "state_lost": False,
    }
    assert [python("print(' a ')")[key] for key in ("text", "has_value")] == ["a", False]
    assert python("import asyncio\nawait asyncio.sleep(0, 5)")["text"] == "5"
    assert (
        python("import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A()))).__module__")["text"] == "'__main__'"
    )
    result = python("class B:\n  def __repr__(self): return '\\1' * 10**7\nB()")
    assert (len(result["text"]), result["truncated"]) == (256 * 1024, True)


def test_python_tracebacks_show_only_the_code(python):
    python("def f():\n    raise ValueError('no')")
    result = python("x = 1\nf()")
    assert result["exit_code"] == 1
    assert [line.strip() for line in result["stderr"].splitlines() if "^" not in line] == [
        "Traceback (most recent call last):",
        'File "<run 2>", line 2, in <module>',
        "f()",
        'File "<run 1>", line 2, in f',
        "raise ValueError('no')",
        "ValueError: no",
    ]
    errors = python("1 +")["stderr"]
    assert errors.startswith('  File "<run 3>", line 1\n    1 +\n')
    assert "EOFError" in python("input()")["stderr"]
    with fails("E3001") as error:
        python("import time\ntime.sleep(99)", timeout=1)
    assert 'File "<run 5>", line 2' in error["stderr"]


def test_python_exit_keeps_the_context(python):
    python.do("set")
    for code, exit_code, errors in ("exit(3)", 3, ""), ("quit()", 0, ""), ("raise SystemExit('why')", 1, "why\n"):
        result = python(code)
        assert (result["exit_code"], result["stderr"], result["state_lost"]) == (exit_code, errors, False)
    assert python("import os\nif os.fork(): os.wait()\nprint(x)")["stdout"] == "41\n41\n"
    assert python.do("stdin")["text"] == "0"


def test_closing_stdout_lasts_one_run(python, node, bash):
    closers = {python: "import sys; sys.stdout.close()", node: "void process.stdout.end()", bash: "exec >&-"}
    for context, code in closers.items():
        assert context(code)["exit_code"] == 0
        assert context.do("get")["stdout"] == "unset\n"


def test_stateless_python_ends_like_a_script(box):
    box.write("json.py", b"mine = True")
    box.write("helper.py", b"answer = 42")
    code = "import atexit, helper; atexit.register(print, 'bye'); f = open('a', 'w'); f.write('kept'); helper.answer"
    for prelude in "", "def holds_the_globals(): pass\n":
        result = box.post("/code/run", code=prelude + code)
        assert (result["text"], result["stdout"], box.read("a")) == ("42", "bye\n", b"kept")


def test_python_reports_an_error_whatever_the_code_has_used_up_or_shadowed(box):
    box.write("traceback.py", b"raise SystemExit(9)")
    assert "Traceback (most recent call last)" in box.post("/code/run", code="1 / 0")["stderr"]
    hoard = "import os, resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\nwhile True: os.dup(0)"
    result = box.post("/code/run", code=hoard)
    assert (result["exit_code"], result["stderr"]) == (1, "OSError: [Errno 24] Too many open files\n")


def test_a_python_value_may_hold_any_character(box):
    text = "".join(map(chr, range(0x250))) + "😀"
    code = f"class Value:\n    def __repr__(self): return {text!r}\nValue()"
    assert box.post("/code/run", code=code)["text"] == text


def test_an_interrupt_in_the_middle_of_a_write_leaves_stdout_working(box):
    for _ in range(5):
        stream_code(box, "for (;;) process.stdout.write('x')", language="javascript").await_text("x").close()
        after = stream_code(box, "console.log('later')", language="javascript")
        assert (after.finish(), after.text()) == (0, "later\n")


def test_a_corrupt_reply_costs_only_the_context(python):
    for junk in "b'junk\\n'", "b'x' * 3000000":
        with fails("E3003", "bad reply"):
            python(f"import os, time; os.write(3, {junk}); time.sleep(99)")
    assert python("1")["text"] == "1"


def test_a_table_keeps_the_indent_of_its_heading(python):
    assert python("class Table:\n __repr__ = lambda _: '   a\\n0  1\\n'\nTable()")["text"] == "   a\n0  1"


def test_open_figures_are_saved(python):
    if python("import matplotlib.pyplot as plt", timeout=55)["exit_code"] != 0:
        pytest.skip("python3-matplotlib is not installed")
    result = python("plt.plot([1, 2]); plt.show(); plt.figure(); plt.close(); plt.figure(); plt.bar([1], [2]);")
    assert [(file["name"], file["mime_type"]) for file in result["output_files"]] == [
        ("figure-1.png", "image/png"),
        ("figure-2.png", "image/png"),
    ]
    for file in result["output_files"]:
        content = python.box.read(file["path"])
        assert (content[:4], len(content)) == (b"\x89PNG", file["size"])
    assert python("1")["output_files"] == []


def stream_code(box, code, **body):
    return Stream(checked(box.send("POST", "/code/stream", {"code": code, "mode": "default-context", **body})))


@pytest.mark.parametrize("language", ["python", "javascript", "bash"])
def test_a_streamed_run_shows_its_output_at_once_and_a_hang_up_interrupts_it(box, language):
    assert stream_code(box, SNIPPETS["set"][language], language=language).finish() == 0
    stream_code(box, SNIPPETS["spin"][language], language=language, timeout=999).await_text("so far").close()
    after = stream_code(box, SNIPPETS["get"][language], language=language)
    assert (after.finish(), after.text(), after.chunks[-1]["state_lost"]) == (0, "41\n", False)


def test_rich_results_come_as_files_only_when_asked_for(box):
    def run(code, **body):
        result = box.post("/code/run", code=code, **body)
        return result["stderr"], {file["name"]: box.read(file["path"]) for file in result["output_files"]}

    rich = {"envs": {"ABX_CODE_RICH": "1"}}
    value = "class A:\n def _repr_html_(self): return '<b>é</b>'\n def _repr_png_(self): return 'aGk=', {}\nA()"
    assert run(value) == ("", {})
    assert run(value, **rich) == ("", {"value.html": "<b>é</b>".encode(), "value.png": b"hi"})
    for language, code in ("python", "raise TypeError('no')"), ("javascript", "throw new TypeError('no')"):
        stderr, files = run(code, language=language, **rich)
        error = json.loads(files["error.json"])
        assert (stderr, error["name"], error["value"]) == ("", "TypeError", "no")
        assert error["traceback"] == run(code, language=language)[0]


def test_javascript_values(node):
    for code, text in [
        ("const a = await Promise.resolve(20); a + 1", "21"),
        ("const a = 2n; a", "2n"),
        ("({ é: [null, NaN] })", "{ 'é': [ null, NaN ] }"),
        ("null", "null"),
        ("{ a: 1 }", "{ a: 1 }"),
        ("new Error('a')", "Error: a\n    at run-6:1:1"),
        ("(async () => 'late')()", "'late'"),
        ("(await import('node:path')).basename('/a/b')", "'b'"),
        ("({ import(x) { return x } }).import('import(1)')", "'import(1)'"),
        ("console.log('printed') // and no value", "printed"),
    ]:
        result = node(code)
        assert (result["text"], result["stderr"], result["exit_code"]) == (text, "", 0)


def test_javascript_errors_show_only_the_code(node):
    node("function f() {\n  throw new TypeError('no')\n}")
    for code, errors in [
        ("\nf()", "TypeError: no\n    at f (run-1:2:9)\n    at run-2:2:1\n"),
        ("\n1 +* 2", "SyntaxError: Unexpected token '*'\n    at run-3:2:4\n"),
        ("throw 5", "Uncaught 5\n"),
        ("void Promise.reject(new Error('lost'))", "Error: lost\n    at run-5:1:21\n"),
    ]:
        result = node(code)
        assert (result["stderr"], result["exit_code"], result["state_lost"]) == (errors, 1, False)
    assert node("1")["exit_code"] == 0


def test_stateless_javascript_ends_like_a_script(box):
    node = Context(box, "javascript", mode="stateless")
    assert node("void setTimeout(console.log, 50, 'late')")["stdout"] == "late\n"
    assert node("setTimeout(() => { throw new Error('late') }, 50)")["exit_code"] == 1
    result = node("await new Promise(() => {})")
    assert (result["exit_code"], "never settle" in result["stderr"]) == (13, True)


def test_bash_keeps_a_shell(bash):
    bash("cd /tmp; f() { echo $1; }; exec 3>log; IFS=:; read() { :; }; set -u")
    assert bash("f $PWD; echo a >&3; cat log")["stdout"] == "/tmp\na\n"
    for code, exit_code in ("false", 1), ("return 4", 4), ("break", 0), ("if", 2), ("nothing", 127), ("exec >a", 0):
        result = bash(code)
        assert (result["exit_code"], result["state_lost"]) == (exit_code, False), code
    assert "line 2: nothing: command not found" in bash("\nnothing")["stderr"]
    assert bash("true", envs={"a;b": "c"})["stderr"] == "abx: bash cannot set the variable a;b\n"
    bash("set -x")
    assert bash("true")["stderr"].lstrip("+") == " true\n"


def test_stateless_bash_ends_like_a_script(box):
    bash = Context(box, "bash", mode="stateless")
    for ending, exit_code in ("false", 1), ("exit 3", 3):
        result = bash(f"trap 'echo bye $?' EXIT; [[ $BASH_SOURCE == $0 ]] && echo main; {ending}")
        assert (result["stdout"], result["exit_code"]) == (f"main\nbye {exit_code}\n", exit_code)


def test_bash_timeout_stops_at_the_interrupted_command(bash):
    with fails("E3001", "keeps its state") as error:
        bash("set -e; x=41; f() { sleep 99; echo no; }; f; echo no", timeout=1)
    assert error["stdout"] == ""
    assert bash("echo $x ${-//[!eT]/}")["stdout"] == "41 e\n"
