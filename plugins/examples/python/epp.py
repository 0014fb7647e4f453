"""EPP/1 with byte pipes: each call runs on a thread of its own. Nothing here is particular to one provider."""

import base64
import codecs
import io
import json
import queue
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

Json = dict[str, Any]
BLOCK = 128 * 1024
PLAIN_MAX = 5 * 1024 * 1024  # what safely fits in one line of 8 MiB

_writing = threading.Lock()


class Failure(Exception):
    """Raise it to answer with an error."""

    def __init__(self, code: int, message: str, sdk_code: str | None = None) -> None:
        self.error = {"code": code, "message": message, "data": {"sdk_code": sdk_code}}


def send(**message: Any) -> None:
    with _writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Call:
    """A request. A streaming method calls open() once it knows that it can start, then write() or read()."""

    def __init__(self, request: Json) -> None:
        self.id, self.params = request["id"], request.get("params", {})
        self.verdict: queue.Queue[int | None] = queue.Queue()  # the count from $/sent, or None for $/cancel
        self.pipes: dict[str, BinaryIO] = {}
        self.counts = {"out": 0, "err": 0}
        self.answered = False

    def open(self, **info: Any) -> None:
        for name, path in self.params["pipes"].items():
            self.pipes[name] = open(path, "rb") if name == "in" else open(path, "wb")  # noqa: SIM115
        send(method="$/opened", params={"id": self.id, **info})

    def write(self, channel: str, data: bytes) -> None:
        self.pipes[channel].write(data)
        self.pipes[channel].flush()
        self.counts[channel] += len(data)

    def read(self) -> Iterator[bytes]:
        """End-of-file also comes when the client gives up, so this ends normally only after $/sent."""
        count = 0
        while data := self.pipes["in"].read(BLOCK):
            count += len(data)
            yield data
        if self.verdict.get() != count:
            raise Failure(-32000, "the upload broke off")

    def answer(self, **outcome: Any) -> None:
        if not self.answered:
            self.answered = True
            send(id=self.id, **outcome)


class PlainCall(Call):
    """Lets a streaming method serve its plain counterpart, whose bytes travel in the JSON."""

    def __init__(self, call: Call) -> None:
        super().__init__({"id": call.id, "params": call.params})
        self.kept = {"out": io.BytesIO(), "err": io.BytesIO()}

    def open(self, **info: Any) -> None:
        pass

    def write(self, channel: str, data: bytes) -> None:
        if self.kept[channel].tell() + len(data) > PLAIN_MAX:
            raise Failure(-32006, "the result is too large for plain EPP/1")
        self.kept[channel].write(data)

    def read(self) -> Iterator[bytes]:
        yield base64.b64decode(self.params["content_b64"])


class NotifyingCall(PlainCall):
    """exec.start: the output is notifications."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.call, self.process_id = call, uuid.uuid4().hex
        self.decoders = {channel: codecs.getincrementaldecoder("utf-8")("replace") for channel in self.kept}

    def open(self, **info: Any) -> None:
        self.call.answer(result={"process_id": self.process_id})

    def write(self, channel: str, data: bytes) -> None:
        text = self.decoders[channel].decode(data)
        send(method="exec.output", params={"process_id": self.process_id, "stream": f"std{channel}", "data": text})


Method = Callable[[Call], Json | None]


def with_plain_methods(methods: dict[str, Method]) -> dict[str, Method]:
    """Hosts that know no extensions call these instead."""

    def exec_run(call: Call) -> Json:
        result = methods["exec.pipe"](plain := PlainCall(call)) or {}
        return result | {f"std{name}": kept.getvalue().decode(errors="replace") for name, kept in plain.kept.items()}

    def exec_start(call: Call) -> None:
        notifying, result = NotifyingCall(call), {"exit_code": 124}
        try:
            result = methods["exec.pipe"](notifying) or {}
        finally:
            if call.answered:
                send(method="exec.exit", params={"process_id": notifying.process_id, **result})

    def files_read(call: Call) -> Json:
        methods["files.download"](plain := PlainCall(call))
        return {"content_b64": base64.b64encode(plain.kept["out"].getvalue()).decode()}

    def files_write(call: Call) -> None:
        methods["files.upload"](PlainCall(call))

    return methods | {
        "exec.run": exec_run,
        "exec.start": exec_start,
        "files.read": files_read,
        "files.write": files_write,
    }


def _run(method: Method | None, call: Call, calls: dict[int, Call]) -> None:
    try:
        if method is None:
            raise Failure(-32601, "unknown method")
        result = method(call) or {}
        call.answer(result=result | {"bytes": call.counts} if call.pipes else result)
    except Failure as failure:
        call.answer(error=failure.error)
    except (FileNotFoundError, NotADirectoryError) as error:
        call.answer(error=Failure(-32002, str(error), "E4001").error)
    except Exception as error:
        traceback.print_exc()
        call.answer(error=Failure(-32000, str(error)).error)
    finally:
        del calls[call.id]
        call.pipes.clear()


def serve(methods: dict[str, Method]) -> None:
    """Serve until stdin ends."""
    calls: dict[int, Call] = {}
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message:
            call = calls[message["id"]] = Call(message)
            threading.Thread(target=_run, args=(methods.get(message["method"]), call, calls), daemon=True).start()
        elif concerned := calls.get(message["params"].get("id")):
            concerned.verdict.put(message["params"].get("bytes"))
