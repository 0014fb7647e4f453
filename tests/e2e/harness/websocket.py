"""The server's side of a WebSocket, for a mock's handler."""

import base64
import hashlib
from contextlib import contextmanager

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
FINAL = MASKED = 0x80


class WebSocket:
    def __init__(self, connection):
        self.connection = connection

    def read(self, count):
        data = bytearray()
        while len(data) < count:
            if not (piece := self.connection.recv(count - len(data))):
                raise ConnectionError("the client has left")
            data += piece
        return data

    def receive(self):
        """The opcode and the payload of a frame, which must be a whole message."""
        first, second = self.read(2)
        assert first & FINAL and second & MASKED
        size = second & ~MASKED
        size = int.from_bytes(self.read({126: 2, 127: 8}[size])) if size >= 126 else size
        mask = (self.read(4) * (size // 4 + 1))[:size]
        return first & ~FINAL, (int.from_bytes(self.read(size)) ^ int.from_bytes(mask)).to_bytes(size)

    def send(self, opcode, payload, final=True):
        size = len(payload)
        length = (
            bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2) if size < 65536 else b"\x7f" + size.to_bytes(8)
        )
        self.connection.sendall(bytes([opcode | FINAL * final]) + length + payload)

    def close(self):
        """Wait for the client's answer too, or unread input would reset the connection."""
        self.send(CLOSE, (1000).to_bytes(2))
        while self.receive()[0] != CLOSE:
            pass


@contextmanager
def accept(request, protocol=None):
    """Leaving the block ends the handler, and hangs up."""
    key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    head = ["HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade"]
    head += ["Sec-WebSocket-Accept: " + base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()]
    head += [f"Sec-WebSocket-Protocol: {protocol}"] if protocol else []
    try:
        request.handler.wfile.write("\r\n".join([*head, "", ""]).encode())
        yield WebSocket(request.handler.connection)
    except OSError as ended:
        raise ConnectionError from ended
    raise ConnectionError("the WebSocket has ended")
