"""A client of the terminal route, on the websocket-client library."""

import json
import struct
from urllib.parse import urlencode

import websocket

from harness.procs import PATIENCE_S


class Terminal:
    def __init__(self, box, **query):
        url = f"ws://127.0.0.1:{box.record['port']}{box.base}/terminal?{urlencode(query)}"
        headers = box.headers({"Host": None})
        self.link = websocket.create_connection(url, PATIENCE_S, header=headers, suppress_origin=True)
        self.screen = b""
        self.closed = None  # the code and the reason

    def type(self, keys):
        self.link.send_binary(keys.encode() if isinstance(keys, str) else keys)

    def resize(self, cols, rows):
        self.link.send(json.dumps({"type": "resize", "cols": cols, "rows": rows}))

    def receive(self):
        assert self.closed is None, self.screen[-2000:]
        opcode, data = self.link.recv_data()
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            self.closed = (struct.unpack("!H", data[:2])[0], data[2:].decode())
        else:
            assert opcode == websocket.ABNF.OPCODE_BINARY
            self.screen += data

    def expect(self, text):
        """Wait for text, and forget all up to its end."""
        while text.encode() not in self.screen:
            self.receive()
        self.screen = self.screen.partition(text.encode())[2]

    def finish(self):
        while self.closed is None:
            self.receive()
        return self.closed
