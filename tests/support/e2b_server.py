"""A loopback server that speaks E2B's protocols to the unmodified SDK, and runs commands in local sandboxes.

It tests our use of the SDK. It says nothing of E2B's isolation, and its forks copy only the workspace.
"""

import base64
import json
import re
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from shlex import join
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import uuid4

import pytest

from openclaw_skill.bridge import run_sync
from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes import Limits, LocalProvider

KEY = "e2b_" + "0" * 40
TEMPLATES = ("base", "reports")


class Refusal(Exception):
    def __init__(self, code, message):
        self.body = {"code": code, "message": message}


@dataclass
class Machine:
    template: str
    metadata: dict
    internet: bool
    expires: float
    id: str = field(default_factory=lambda: uuid4().hex)
    stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    sandbox: object = None

    def describe(self):
        return {
            "templateID": self.template,
            "sandboxID": self.id,
            "clientID": "test",
            "envdVersion": "0.6.13",
        }


class E2BServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.machines = {}
        self.log = []  # the names of the operations asked for, in order
        self.start_times = []
        self.peak = 0
        self.max_running = 100
        self.refusals = {}  # operation -> status codes that its next requests get
        self.failing_forks = 0
        self.before = {}  # operation -> a function to call first
        self.lose_create_replies = False
        self._by_key = {}
        self._lock = threading.Lock()

    @property
    def environment(self):
        url = f"http://127.0.0.1:{self.server_port}"
        return {"E2B_API_KEY": KEY, "E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_DEBUG": "false"}

    def service_actions(self):
        for machine in list(self.machines.values()):
            if machine.expires < time.monotonic():
                self.kill(machine.id)

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose in these tests

    def boot(self, machine, start=None):
        with self._lock:
            if len(self.machines) >= self.max_running:
                raise Refusal(429, "you have reached the maximum number of concurrent sandboxes")
            self.machines[machine.id] = machine
            self.peak = max(self.peak, len(self.machines))
        # The machine itself has no network, whatever was asked for; tests read the request.
        opening = LocalProvider(limits=Limits(output_mb=256)).open(start)
        machine.sandbox = run_sync(machine.stack.enter_async_context(opening))
        return machine.describe()

    def machine(self, name, code=404):
        if name not in self.machines:
            raise Refusal(code, "The sandbox was not found")
        return self.machines[name]

    def create(self, body, key):
        self.start_times.append(time.monotonic())
        if body["templateID"] not in TEMPLATES:
            raise Refusal(404, f"template '{body['templateID']}' not found")
        if key is None or key not in self._by_key:
            internet, expires = body.get("allow_internet_access", True), time.monotonic() + body["timeout"]
            self._by_key[key] = self.boot(Machine(body["templateID"], body["metadata"], internet, expires))
        if self.lose_create_replies:
            raise Refusal(500, "internal error")
        return 201, self._by_key[key]

    def fork(self, body, name):
        self.start_times.append(time.monotonic())
        source = self.machine(name)
        start = run_sync(source.sandbox.snapshot())
        forks = []
        for _ in range(body["count"]):
            try:
                if self.failing_forks:
                    self.failing_forks -= 1
                    raise Refusal(500, "failed to place the sandbox")
                # The worst case for us: a fork that does not inherit the network rule.
                machine = Machine(source.template, source.metadata, True, time.monotonic() + body["timeout"])
                forks.append({"sandbox": self.boot(machine, start)})
            except Refusal as refusal:
                forks.append({"error": refusal.body})
        return 201, forks

    def timeout_of(self, body, name):
        self.machine(name).expires = time.monotonic() + body["timeout"]
        return 204, None

    def network(self, body, name):
        self.machine(name).internet = body["allow_internet_access"]
        return 204, None

    def kill(self, name):
        if machine := self.machines.pop(name, None):
            run_sync(machine.stack.aclose())
        return (204, None) if machine else (404, {"code": 404, "message": "The sandbox was not found"})

    def listing(self, query):
        wanted = {unquote(key): unquote(value) for key, [value] in parse_qs(query["metadata"][0]).items()}
        common = {"cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024, "state": "running"}
        common |= {"pausedRetentionSeconds": None}
        common |= dict.fromkeys(("startedAt", "endAt", "expiresAt"), "2030-01-01T00:00:00Z")
        machines = [each for each in self.machines.values() if wanted.items() <= each.metadata.items()]
        return 200, [each.describe() | common for each in machines]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        server, url, body = self.server, urlsplit(self.path), self.read_body()
        route = f"{self.command} {re.sub('[0-9a-f]{32}', 'ID', url.path)}"
        name = self.headers["E2b-Sandbox-Id"] or "".join(re.findall("[0-9a-f]{32}", url.path))
        key = self.headers["Idempotency-Key"]
        operation, act = {
            "POST /v2/sandboxes": ("create", lambda: server.create(json.loads(body), key)),
            "GET /v2/sandboxes": ("list", lambda: server.listing(parse_qs(url.query))),
            "POST /sandboxes/ID/fork": ("fork", lambda: server.fork(json.loads(body), name)),
            "POST /sandboxes/ID/timeout": ("renew", lambda: server.timeout_of(json.loads(body), name)),
            "PUT /sandboxes/ID/network": ("network", lambda: server.network(json.loads(body), name)),
            "DELETE /sandboxes/ID": ("kill", lambda: server.kill(name)),
            "GET /health": ("health", lambda: server.machine(name, 502) and (204, None)),
            "POST /files": ("upload", lambda: self.upload(name, parse_qs(url.query)["path"][0], body)),
            "POST /process.Process/Start": ("run", lambda: self.start(name, json.loads(body[5:]))),
        }[route]  # fmt: skip
        server.log.append(operation)
        server.before.get(operation, lambda: None)()
        try:
            if "/sandboxes" in url.path and self.headers["X-API-KEY"] != KEY:
                raise Refusal(401, "Invalid API key")
            if server.refusals.get(operation):
                raise Refusal(server.refusals[operation].pop(0), "refused")
            reply = act()
        except Refusal as refusal:
            reply = refusal.body["code"], refusal.body
        if reply:
            content = b"" if reply[1] is None else json.dumps(reply[1]).encode()
            self.begin(reply[0], {"Content-Type": "application/json", "Content-Length": len(content)})
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def begin(self, status, headers):
        self.send_response(status)
        for header, value in headers.items():
            self.send_header(header, value)
        self.end_headers()

    def upload(self, name, path, multipart):
        content = multipart.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0]
        run_sync(self.server.machine(name, 502).sandbox.write(path, content))
        return 200, [{"name": path.rpartition("/")[2], "type": "file", "path": path}]

    def start(self, name, request):
        sandbox, process = self.server.machine(name, 502).sandbox, request["process"]
        self.begin(200, {"Content-Type": "application/connect+json", "Transfer-Encoding": "chunked"})
        self.frame({"event": {"start": {"pid": 1}}})
        # Like E2B's daemon, reply only once every process has let go of the command's output.
        command = (
            f"set -o pipefail; {{ {join([process['cmd'], *process['args']])} 2>&3 | cat; }} 3> >(cat >&2)"
        )
        try:
            timeout = int(self.headers["Connect-Timeout-Ms"]) / 1000
            result = run_sync(sandbox.exec(command, timeout=timeout, cwd="/"))
        except SandboxError:
            self.close_connection = True
            return
        for stream in ("stdout", "stderr"):
            data = getattr(result, stream).encode()
            for offset in range(0, len(data), 2**18):
                self.frame({"event": {"data": {stream: base64.b64encode(data[offset:][: 2**18]).decode()}}})
        self.frame({"event": {"end": {"exitCode": result.exit_code, "exited": True, "status": "exited"}}})
        self.frame({}, flag=2)
        self.wfile.write(b"0\r\n\r\n")

    def frame(self, message, flag=0):
        content = json.dumps(message).encode()
        frame = struct.pack(">BI", flag, len(content)) + content
        self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))


@pytest.fixture
def e2b_server(monkeypatch):
    """A running server, with the SDK's environment variables pointed at it."""
    pytest.importorskip("e2b")
    with E2BServer() as server, ThreadPoolExecutor(1) as thread:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        thread.submit(server.serve_forever, 0.02)
        yield server
        server.shutdown()
        for name in list(server.machines):
            with suppress(SandboxError):
                server.kill(name)
