"""As much of LangSmith's API as the real SDK needs for our flows, on loopback."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import fmean
from urllib.parse import parse_qs, urlsplit

import pytest
import zstandard
from langsmith import Client, tracing_context

KEY = "lsv2_dummy_key_for_tests"
_PAGE = 2  # of runs, so that every query needs paging


class LangSmithServer(ThreadingHTTPServer):
    """Set `fault` to a status code or to "hang" for an outage."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault, self.closed, self.lock = None, threading.Event(), threading.Lock()
        self.requests, self.bodies, self.upgraded = [], [], set()
        self.runs, self.feedback, self.projects, self.datasets, self.examples = {}, [], [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not self.fault:
            super().handle_error(request, client_address)

    @property
    def environment(self):
        return {"LANGSMITH_ENDPOINT": self.url, "LANGSMITH_API_KEY": KEY}

    def client(self, **options):
        return Client(api_url=self.url, api_key=KEY, **options)

    @contextmanager
    def tracing(self, project="app", **options):
        """Everything traced inside has arrived when the block ends."""
        client = self.client(**options)
        with tracing_context(enabled=True, client=client, project_name=project):
            yield client
        client.flush()

    def named(self, name):
        return [run for run in self.runs.values() if run["name"] == name]

    def scores(self, run):
        return {item["key"]: item["score"] for item in self.feedback if item["run_id"] == run["id"]}

    def project(self, name, **fields):
        if not (found := [project for project in self.projects if project["name"] == name]):
            found = [_new(name=name, tenant_id=str(uuid.UUID(int=1)), reference_dataset_id=None) | fields]
            self.projects += found
        return found[0]

    def answer(self, method, path, query, body):
        match method, path.strip("/").split("/"):
            case "GET", ["info"]:
                return {"version": "0.16.0", "instance_flags": {"zstd_compression_enabled": True}}
            case "GET", ["sessions" | "datasets" as kind]:
                items = self.projects if kind == "sessions" else self.datasets
                return [item for item in items if item["name"] == query.get("name", item["name"])]
            case "POST", ["sessions"]:
                return self.project(**body)
            case "PATCH", ["sessions", project_id]:
                [project] = [project for project in self.projects if project["id"] == project_id]
                project.update({name: value for name, value in body.items() if value})
                return project
            case "POST", ["datasets"]:
                self.datasets.append(_new(**body))
                return self.datasets[-1]
            case "POST", ["examples", "bulk"]:
                for example in body:
                    split = example.get("split") or "base"
                    labels = {"dataset_split": split if isinstance(split, list) else [split]}
                    self.examples.append(_new(**example) | {"metadata": example.get("metadata", {}) | labels})
                return self.examples[-len(body) :]
            case "GET", ["examples"]:
                found = [example for example in self.examples if example["dataset_id"] == query["dataset"]]
                return found[int(query["offset"]) :][: int(query["limit"])]
            case "GET", ["feedback"]:
                found = [item for item in self.feedback if item["run_id"] in query["run"].split(",")]
                return [_new(modified_at=str(datetime.now(UTC)), trace_id=None) | item for item in found]
            case "POST", ["feedback"]:
                self.feedback.append(body)
                if body.get("extend_trace_retention", True):
                    self.upgraded.add(body["run_id"])
                return body
            case "POST", ["runs", "multipart"]:
                return self._ingest(body)
            case "POST", ["api", "v2", "runs", "query"]:
                return self._query(body)

    def _ingest(self, parts):
        for name, value in parts:
            verb, run_id, *field = name.split(".")
            if verb == "feedback":
                self.feedback.append(value)
                self.upgraded.add(
                    value["run_id"]
                )  # whatever it asks, as langsmith/_internal/_operations.py says
                continue
            fields = {field[0]: value} if field else value
            self.runs.setdefault(run_id, {}).update({k: v for k, v in fields.items() if v is not None})
            if fields.get("session_name"):
                self.project(fields["session_name"])
        return {}

    def _query(self, body):
        """With the real defaults: one day back, and only the id unless more is selected."""
        now = datetime.now(UTC)
        start = datetime.fromisoformat(body.get("min_start_time") or str(now - timedelta(days=1)))
        end = datetime.fromisoformat(body.get("max_start_time") or str(now))
        found = [
            run
            for run in self.runs.values()
            if self.project(run["session_name"])["id"] in body["project_ids"]
            and start <= datetime.fromisoformat(run["start_time"]) < end
            and body.get("is_root") in (None, run["id"] == run["trace_id"])
            and body.get("run_type") in (None, run["run_type"].upper())
            and body.get("has_error") in (None, "error" in run)
            and self._matches(run, body.get("filter"))
            and self._matches(self.runs[run["trace_id"]], body.get("trace_filter"))
        ]
        offset = int(body.get("cursor") or 0)
        selected = [name.lower() for name in body.get("selects") or ["ID"]]
        items = [{name: self._shown(run).get(name) for name in selected} for run in found[offset:][:_PAGE]]
        return {"items": items, "next_cursor": str(offset + _PAGE) if found[offset + _PAGE :] else None}

    def _matches(self, run, expression):
        return not expression or re.fullmatch(r"feedback\.(\w+):\*", expression)[1] in self.scores(run)

    def _shown(self, run):
        stats = {}
        for key in self.scores(run):
            items = [item for item in self.feedback if (item["run_id"], item["key"]) == (run["id"], key)]
            comments = [item["comment"] for item in items if item.get("comment")]
            stats[key] = {
                "n": len(items),
                "avg": fmean(item["score"] for item in items),
                "comments": comments,
            }
        return run | {"metadata": run.get("extra", {}).get("metadata"), "feedback_stats": stats}


def _new(**fields):
    return {"id": str(uuid.uuid4()), "created_at": datetime.now(UTC).isoformat(), **fields}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((self.command, url.path))
        body = self._body()
        if server.fault == "hang":
            server.closed.wait()
            return
        query = {name: ",".join(values) for name, values in parse_qs(url.query).items()}
        with server.lock:
            answer = {} if server.fault else server.answer(self.command, url.path, query, body)
        data = json.dumps(answer).encode()
        self.send_response(server.fault or (404 if answer is None else 200))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_GET

    def _body(self):
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Content-Encoding"] == "zstd":
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        self.server.bodies.append(data)
        if not (boundary := self.headers.get_boundary()):
            return json.loads(data or "null")
        parts = (part.partition(b"\r\n\r\n") for part in data.split(f"--{boundary}".encode())[1:-1])
        return [(re.search(rb'name="(.*?)"', head)[1].decode(), json.loads(body)) for head, _, body in parts]

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with LangSmithServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
