"""A loopback server that speaks each provider's API, and refuses what that provider's documents refuse."""

import json
import re
import sys
from urllib.parse import unquote

from tests.support.providers import claude, gemini, ollama, openai
from tests.support.providers.wire import Exchange, Refusal
from tests.support.server import ModelServer, Raw

KEY = "dummy-key-for-tests"
_DEPLOYMENTS = {"work": "gpt-5.6-terra", "older": "gpt-4.1", "thinker": "deepseek-v4-pro"}
_ROUTES = {
    r"(?:/deployments/(?P<model>[^/]+))?/chat/completions": openai.chat_completions,
    r"/responses": openai.responses,
    r"/v1/messages/count_tokens": lambda _: {"input_tokens": 1},
    r"/models/(?P<model>.+):countTokens": lambda _: {"totalTokens": 1},
    r"/v1/messages": claude.messages_api,
    r"/model/(?P<model>.+)/invoke": claude.messages_api,
    r"/model/(?P<model>.+)/converse": claude.converse,
    r"/models/(?P<model>.+):generateContent": gemini.generate_content,
    r"/api/chat": ollama.chat,
    r"/api/show": ollama.show,
}


class StrictServer(ModelServer):
    """`script(messages)` gives text or an AIMessage. `fault(exchange)` may give a `Raw` in its place."""

    def __init__(self, script):
        super().__init__(script, models=())
        self.root, self.cache = self.url.removesuffix("/v1"), claude.PromptCache()
        self.conversations, self.exchanges, self.refusals = [], [], []
        self.fault = lambda exchange: None

    def answer(self, path, headers, request):
        path = unquote(path.partition("?")[0])
        found, dialect = next((f, d) for route, d in _ROUTES.items() if (f := re.search(f"{route}$", path)))
        model = found.groupdict().get("model") or request["model"]
        exchange = Exchange(self, _DEPLOYMENTS.get(model, model), request, path)
        if dialect is not ollama.show:
            self.exchanges.append(exchange)
        try:
            reply = self.fault(exchange) or dialect(exchange)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return error(path, refusal.status, str(refusal))
        return reply if isinstance(reply, Raw) else Raw(200, json.dumps(reply))

    def handle_error(self, request, client_address):
        """A fault of the server's own must show."""
        if not isinstance(problem := sys.exception(), ConnectionError):
            self.refusals.append(repr(problem))


def error(path, status, message, kind="invalid_request_error", headers=(), **details):
    """In the form that the API at this path gives its errors."""
    headers = dict(headers)
    if path.startswith("/model/"):
        body = {"message": message}
        headers["x-amzn-ErrorType"] = "ValidationException" if kind == "invalid_request_error" else kind
    elif path.startswith("/api/") and "/v1" not in path:
        body = {"error": message}
    else:
        body = {"error": {"type": kind, "code": status, "message": message, **details}}
    return Raw(status, json.dumps(body), headers)
