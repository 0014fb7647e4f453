"""The mock interpreter's Python: a request a line on stdin, and events in the interpreter's form on stdout."""

import ast
import io
import json
import os
import sys
import traceback


def emit(kind, **members):
    print(json.dumps({"type": kind, **members}), file=sys.__stdout__, flush=True)


class Output(io.TextIOBase):
    def __init__(self, kind):
        self.kind = kind

    def write(self, text):
        emit(self.kind, text=text, timestamp=0)
        return len(text)


def run(code, names):
    tree = ast.parse(code)
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "<cell>", "exec"), names)
    value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<cell>", "eval"), names)
    if value is not None:
        picture = {"png": value._repr_png_()} if hasattr(value, "_repr_png_") else {}
        emit("result", text=repr(value), is_main_result=True, **picture)


def main():
    sys.stdout, sys.stderr, names, original = Output("stdout"), Output("stderr"), {}, dict(os.environ)
    for count, line in enumerate(sys.stdin, 1):
        request = json.loads(line)
        os.environ.clear()
        os.environ.update({**original, **(request.get("env_vars") or {})})
        try:
            emit("number_of_executions", execution_count=count)
            run(request["code"], names)
        except BaseException as error:
            coloured = f"\x1b[0;31m{traceback.format_exc()}\x1b[0m"
            emit("error", name=type(error).__name__, value=str(error), traceback=coloured)
        emit("end_of_execution")


main()
