"""The proxy of every program that a test starts. It forwards nothing, so a forgotten endpoint fails the test."""

import socket
import threading
from contextlib import suppress


class Trap:
    """caught holds the method and target of each request."""

    def __init__(self):
        self.caught = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        # In upper case, so that a test's own proxy wins in either case.
        self.env = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], url) | {"NO_PROXY": "127.0.0.1,localhost"}
        self.serving = threading.Thread(target=self.serve, daemon=True)
        self.serving.start()

    def serve(self):
        with suppress(OSError):  # as the listener is shut down
            while True:
                self.refuse(self.listener.accept()[0])

    def refuse(self, link):
        link.settimeout(1)
        with link, suppress(OSError):
            self.caught.append(" ".join(link.recv(65536).decode(errors="replace").split()[:2]))
            link.sendall(b"HTTP/1.1 403 Caught by the tests' trap\r\nContent-Length: 0\r\n\r\n")

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.serving.join()
        self.listener.close()
