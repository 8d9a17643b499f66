"""A stand-in for TRL's link to a vLLM server, whose weight transfer needs GPUs, and for that server."""

import json
import threading
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import torch


class FakeVllm:
    lora_name, return_sampling_mask = None, False
    vllm_client = SimpleNamespace(
        get_server_info=lambda: {"model_config": {"logprobs_mode": "processed_logprobs"}}
    )

    def __init__(self, weights):
        self.weights, self.events = deepcopy(weights).eval(), []

    def __call__(self, model, mode, **_):
        self.model, self.mode = model, mode
        return self

    def sync_weights(self):
        self.weights.load_state_dict(self.model.state_dict())
        self.events.append("sync")

    def sleep(self):
        self.events.append("sleep")

    @torch.no_grad()
    def sample(self, prompt, temperature, limit):
        tokens, logprobs = [], []
        while len(tokens) < limit and tokens[-1:] != [257]:
            scores = (self.weights(torch.tensor([prompt + tokens])).logits[0, -1] / temperature).log_softmax(
                0
            )
            tokens.append(int(scores.exp().multinomial(1)))
            logprobs.append(float(scores[tokens[-1]]))
        return tokens, logprobs


class FakeServer(HTTPServer):
    request_queue_size = 64

    def __init__(self, vllm, window, outages=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.vllm, self.url = vllm, f"http://127.0.0.1:{self.server_port}"
        self.window, self.outages = window, outages
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send({"data": [{"id": "served", "max_model_len": self.server.window}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert (self.path, body["model"], body["return_token_ids"]) == ("/v1/completions", "served", True)
        assert len(body["prompt"]) + body["max_tokens"] <= self.server.window
        if self.server.outages:
            self.server.outages -= 1
            self.send_error(503)
            return
        tokens, logprobs = self.server.vllm.sample(body["prompt"], body["temperature"], body["max_tokens"])
        self.send({"choices": [{"text": "", "token_ids": tokens, "logprobs": {"token_logprobs": logprobs}}]})

    def send(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
