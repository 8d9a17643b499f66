"""Runs inside the sandbox: starts the program, and stands in for its model's server.

Each request is left in a file and announced on stdout. The reply comes back through a named pipe.
It needs only the standard library of any Python 3.
"""

import itertools
import os
import secrets
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(__file__).parent
# With the network on, the sandbox shares its loopback with other users of the machine.
PREFIX = "/" + secrets.token_hex(16)
NUMBERS = itertools.count()


class Relay(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if not self.path.startswith(PREFIX):
            self.send_error(404)
            return
        number = next(NUMBERS)
        (FOLDER / f"{number}.request").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        os.mkfifo(FOLDER / f"{number}.pipe")
        os.write(1, f"{number} {self.path[len(PREFIX) :].partition('?')[0]}\n".encode())
        response = (FOLDER / f"{number}.pipe").read_bytes()
        for used in FOLDER.glob(f"{number}.*"):
            used.unlink()
        self.wfile.write(response)

    def log_message(self, *_: object, **__: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {**os.environ, "MODEL_URL": f"http://127.0.0.1:{server.server_port}{PREFIX}"}
    sys.exit(subprocess.call(["bash", str(FOLDER / "launch.sh")], env=environment, stdout=sys.stderr))
