"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A reply that is not a chat completion."""

    status: int
    body: str = '{"error": {"message": "scripted failure"}}'
    headers: dict = field(default_factory=dict)


def request_text(request):
    return "\n".join(str(message.get("content") or "") for message in request["messages"])


class ModelServer(ThreadingHTTPServer):
    """`script(request_body)` returns text, a dict of message fields (and finish_reason), or `Raw`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script, models=("m",)):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.models = script, models
        self.requests, self.keys, self.headers = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def spec(self, name="m"):
        return f"{name}@{self.url}"

    def answer(self, path, headers, request):
        self.requests.append(request)
        self.keys.append(headers["Authorization"])
        self.headers.append(headers)
        known = request["model"] in self.models
        reply = self.script(request) if known else Raw(404, '{"error": {"message": "no such model"}}')
        return reply if isinstance(reply, Raw) else _completion(request, reply)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(Raw(200, json.dumps({"data": [{"id": name} for name in self.server.models]})))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(self.server.answer(self.path, self.headers, request))

    def _send(self, reply):
        body = reply.body.encode()
        self.send_response_only(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _completion(request, reply):
    message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
    choice = {"index": 0, "finish_reason": message.pop("finish_reason", "stop"), "message": message}
    sent, received = len(request_text(request)) // 4, len(message.get("content") or "") // 4 + 1
    usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
    body = {"id": "reply", "object": "chat.completion", "model": request["model"], "choices": [choice]}
    return Raw(200, json.dumps({**body, "usage": usage}))
