"""A bare MCP client for `abx mcp start`, which can also say what no SDK would."""

import itertools
import json
import subprocess

from harness import procs


class Result:
    def __init__(self, reply):
        self.failed, self.content = reply["result"]["isError"], reply["result"]["content"]
        self.texts = [block["text"] for block in self.content if block["type"] == "text"]
        self.text = "\n".join(self.texts)


class Mcp:
    def __init__(self, abx, *args, **options):
        self.process = abx.popen("mcp", "start", *args, stdin=subprocess.PIPE, **options)
        self.ids = itertools.count(1)
        self.unclaimed = {}

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def notify(self, method, **members):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, **members}).encode() + b"\n")

    def send(self, method, **params):
        number = next(self.ids)
        self.notify(method, id=number, params=params)
        return number

    def reply(self, number):
        while number not in self.unclaimed:
            message = json.loads(self.process.stdout.readline())
            self.unclaimed[message["id"]] = message
        return self.unclaimed.pop(number)

    def ask(self, method, **params):
        return self.reply(self.send(method, **params))

    def start(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def result(self, number):
        return Result(self.reply(number))

    def cancel(self, number):
        self.notify("notifications/cancelled", params={"requestId": number})

    def call(self, tool, **arguments):
        return self.result(self.start(tool, **arguments))

    def text(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.failed, result.text
        return result.text

    def record(self, tool, **arguments):
        return json.loads(self.text(tool, **arguments))

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.failed, result.text
        return result.text

    def close(self):
        """End stdin, and return the exit status."""
        self.process.stdin.close()
        return self.process.wait(procs.PATIENCE_S)
