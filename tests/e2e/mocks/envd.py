"""One sandbox's envd."""

from harness.mock import Refusal, Reply, Routes, route

from mocks.connect import ConnectError
from mocks.envd_files import FileService
from mocks.envd_process import ProcessService


class Envd(ProcessService, FileService, Routes):
    second = 1  # of its keepalive interval; a test may shorten it
    reads_late = False  # wait for the exit before the first read, as a busy machine might

    def __init__(self, machine, token=None, version=(0, 6, 13)):
        self.machine, self.token, self.version, self.processes = machine, token, version, {}
        self.default_user = "user" if version >= (0, 4, 0) else None

    def user(self, named):
        if not (named or self.default_user):
            raise ConnectError("unauthenticated", "no user specified")
        return named or self.default_user

    def dispatch(self, request):
        if self.token and request.path != "/health" and request.headers["X-Access-Token"] != self.token:
            raise Refusal(401, "unauthorized access, please provide a valid access token")
        if request.path == "/process.Process/CloseStdin" and self.version < (0, 5, 2):
            return Reply(404, b"404 page not found\n")
        return super().dispatch(request)

    @route("GET", "/health")
    def health(self, request):
        return Reply(204)
