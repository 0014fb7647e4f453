"""The Python kernel. kernel.h describes what it reads and writes. It must run on any Python from 3.8 on."""

import sys

# A types.py in the working directory is for the user's code to import, not for the kernel.
user_path = sys.path[:]
own_path = sys.path[:] = list(filter(None, user_path))

# Each stateless run pays for these imports, so they are few.
import _ast as ast  # noqa: E402
import _signal as signal  # type: ignore[import-not-found]  # noqa: E402
import io  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import types  # noqa: E402

sys.path[:] = user_path

CHANNEL_FD = 3
TEXT_MAX = 256 * 1024
FIGURES_MAX = 1000
INTERRUPTED = 128 + signal.SIGINT
CO_COROUTINE = 0x80
JSON_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(32), *b'"\\')}
RICH = b"ABX_CODE_RICH"
# Jupyter's name for each form that a value may offer, as in _repr_html_.
FORMS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
}


class Files:
    """A run's output files, in a folder that is made for the first."""

    def __init__(self) -> None:
        self.folder = ""
        self.entries: list[dict[str, object]] = []
        self.figure_count = 0

    def add(self, name: str, mime_type: str, content: "str | bytes") -> None:
        import tempfile

        self.folder = self.folder or tempfile.mkdtemp(prefix="abx-figures-")
        path = os.path.join(self.folder, name)
        with open(path, "wb") as file:
            size = file.write(content.encode(errors="replace") if isinstance(content, str) else content)
        self.entries.append({"name": name, "path": path, "size": size, "mime_type": mime_type})


def scope() -> "dict[str, object]":
    """The user's globals. A reference kept to them would make the exit drop open files without flushing them."""
    return vars(sys.modules["__main__"])


def evaluate(tree: "ast.Module | ast.Expression", name: str) -> object:
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    value = eval(code, scope())
    if code.co_flags & CO_COROUTINE:
        import asyncio

        return asyncio.run(value)
    return value


def execute(source: str, name: str) -> object:
    """The value of the last statement, if that is an expression."""
    linecache.cache[name] = (len(source), None, [line + "\n" for line in source.split("\n")], name)
    tree = compile(source, name, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        return evaluate(tree, name)
    tree.body.pop()
    evaluate(tree, name)
    return evaluate(ast.Expression(last.value), name)


def describe(error: BaseException) -> str:
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is not scope():
        frames = frames.tb_next
    path, sys.path = sys.path, own_path[:]
    try:
        import traceback

        return "".join(traceback.format_exception(type(error), error, frames))
    except Exception:  # the code has used up the descriptors, or put a module of its own in the way
        return f"{type(error).__name__}: {error}\n"
    finally:
        sys.path = path


def save_error(error: BaseException, text: str, files: Files) -> bool:
    try:
        described = {"name": type(error).__name__, "value": str(error), "traceback": text}
        files.add("error.json", "application/json", as_json(described))
    except Exception:  # a full disk, or an exception that cannot be printed
        return False
    return True


def report(error: BaseException, files: "Files | None" = None) -> int:
    """Say what went wrong as the interpreter would, or in one of the files, and return its exit code."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        text = f"{error.code}\n"
    else:
        text = describe(error)
    if files is None or not save_error(error, text, files):
        with open(2, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as errors:
            errors.write(text)
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def save_forms(value: object, files: Files) -> None:
    for form, mime_type in FORMS.items():
        method = getattr(type(value), f"_repr_{form}_", None)
        content = method(value) if method is not None else None
        content = content[0] if isinstance(content, tuple) else content  # with metadata
        if isinstance(content, str) and form in ("png", "jpeg", "pdf"):
            import binascii

            content = binascii.a2b_base64(content)
        if isinstance(content, (str, bytes)):
            files.add(f"value.{form}", mime_type, content)


def save_figures(pyplot: types.ModuleType, files: Files, only: "list[object] | None" = None) -> None:
    """Save and close these figures, or all that are open."""
    figures = only or [pyplot.figure(number) for number in pyplot.get_fignums()]
    if (count := files.figure_count + len(figures)) > FIGURES_MAX:
        raise RuntimeError(f"{count} figures are open, and at most {FIGURES_MAX} can be saved")
    for figure in figures:
        image = io.BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")  # type: ignore[attr-defined]
        pyplot.close(figure)
        files.figure_count += 1
        files.add(f"figure-{files.figure_count}.png", "image/png", image.getvalue())


class Notebook:
    """In a rich run, plt.show() and display() finish a figure, as in Jupyter. This is also an import hook."""

    files: "Files | None" = None  # of the rich run that is under way
    installed = False

    def display(self, *values: object) -> None:
        for value in values:
            if self.files and hasattr(value, "savefig") and (pyplot := sys.modules.get("matplotlib.pyplot")):
                save_figures(pyplot, self.files, [getattr(value, "figure", value)])
            else:
                print(repr(value))

    def adopt(self, pyplot: types.ModuleType) -> None:
        own_show = pyplot.show

        def show(*args: object, **options: object) -> None:
            if self.files:
                save_figures(pyplot, self.files)
            else:
                own_show(*args, **options)

        vars(pyplot)["show"] = show

    def find_spec(self, name: str, path: "list[str] | None", _target: object = None) -> object:
        if name != "matplotlib.pyplot":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def exec_module(pyplot: types.ModuleType) -> None:
                load(pyplot)
                self.adopt(pyplot)

            vars(spec.loader)["exec_module"] = exec_module
        return spec

    def install(self) -> None:
        self.installed = True
        vars(sys.modules["builtins"]).setdefault("display", self.display)
        sys.meta_path.insert(0, self)  # type: ignore[arg-type]
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            self.adopt(pyplot)


notebook = Notebook()


def flush() -> None:
    """The user's code may have put buffered streams in place of the interpreter's, or closed them."""
    for stream in sys.stdout, sys.stderr:
        try:  # noqa: SIM105
            stream.flush()
        except Exception:
            pass


def run(source: str, name: str) -> "dict[str, object]":
    files = Files()
    rich = os.environb.pop(RICH, None) is not None
    notebook.files = files if rich else None
    if rich and not notebook.installed:
        notebook.install()
    reply: dict[str, object] = {"exit_code": 0, "output_files": files.entries}
    pid = os.getpid()
    exit_code = 0
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            value = execute(source, name)
            if value is not None:
                text = repr(value)
                reply.update(text=text[:TEXT_MAX], truncated=len(text) > TEXT_MAX)
                if rich:
                    save_forms(value, files)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    except BaseException as error:
        exit_code = report(error, files if rich and os.getpid() == pid else None)
    flush()
    if os.getpid() != pid:  # a child of os.fork() has reached the end of the code
        os._exit(exit_code)

    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is not None:
        try:
            if exit_code != INTERRUPTED:
                save_figures(pyplot, files)
        except Exception as error:
            exit_code = report(RuntimeError(f"a figure could not be saved: {error}"))
        pyplot.close("all")
    reply["exit_code"] = exit_code
    return reply


def redirect(fd: int, path: bytes) -> None:
    opened = os.open(path, os.O_WRONLY)
    if opened != fd:
        os.dup2(opened, fd)
        os.close(opened)
    os.set_inheritable(fd, True)


def reopen_closed_streams() -> None:
    """exit() closes stdin, and a discarded wrapper around stdout closes that."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            closed = getattr(sys, name).closed
        except (AttributeError, ValueError):  # an object of the user's own, or a detached stream
            continue
        if closed:
            raw = io.FileIO(fd, "w" if fd > 0 else "r", closefd=False)
            setattr(sys, name, io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True))


def swap_variables(values: "dict[bytes, bytes | None]") -> "dict[bytes, bytes | None]":
    """Set each variable, or unset it for None, and return what they were."""
    before = {name: os.environb.pop(name, None) for name in values}
    os.environb.update({name: value for name, value in values.items() if value is not None})
    return before


def as_json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{as_json(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    return f'"{value.translate(JSON_ESCAPES)}"' if isinstance(value, str) else str(value).lower()


def serve() -> None:
    os.set_inheritable(CHANNEL_FD, False)
    sys.argv[:] = [""]
    with open(CHANNEL_FD, "rb") as requests, open(CHANNEL_FD, "wb", closefd=False) as replies:

        def send(reply: "dict[str, object]") -> None:
            replies.write(as_json(reply).encode(errors="replace") + b"\n")
            replies.flush()

        send({})
        for count, header in enumerate(requests, 1):
            stdout, stderr, *sizes = header.split()
            source, *pairs = (requests.read(int(size)) for size in sizes)
            redirect(1, stdout)
            redirect(2, stderr)
            reopen_closed_streams()
            before = swap_variables({pairs[i]: pairs[i + 1] for i in range(0, len(pairs), 2)})
            reply = run(source.decode("utf-8-sig"), f"<run {count}>")
            swap_variables(before)
            send(reply)


serve()
