"""`langgraph dev`, as the repository's langgraph.json sets it up, driven through its SDK."""

import asyncio
import itertools
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from openclaw_skill import Result, RunStore
from openclaw_skill.errors import InputError
from openclaw_skill.graphs import served
from tests.support.learnable import reply, write_tasks
from tests.support.server import ModelServer, request_text

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def models():
    with ModelServer(lambda request: reply(request_text(request)), models=("small", "large")) as server:
        yield server


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    shutil.copy(ROOT / "langgraph.json", folder)
    write_tasks(folder / "tasks.csv")
    write_tasks(folder / "few.csv", range(3))
    return folder


@pytest.fixture(scope="module")
def client(home):
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload"]
    offline = {
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
        "LANGSMITH_TRACING": "false",
    }
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", "0", "--server-log-level", "info"],
            cwd=home,
            env={"HOME": str(home), "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **offline},
            stdout=output,
            stderr=output,
        )
    try:
        while not (address := re.search(r"running on \S*(http://127\.0\.0\.1:\d+)", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        with get_sync_client(url=address[1], api_key=None) as sdk:
            yield sdk
    finally:
        server.terminate()
        server.wait()


def test_a_skillopt_run_streams_its_updates_and_the_served_agent_uses_its_skill(client, home, models):
    job = {
        "tasks": "tasks.csv",
        "model": models.spec("small"),
        "optimizer": models.spec("large"),
        "out": "run",
    }
    thread = client.threads.create()["thread_id"]
    events = list(client.runs.stream(thread, "skillopt", input=job, stream_mode=["custom", "values"]))
    result = events[-1].data["result"]
    updates = [e.data["data"] for e in events if e.event == "custom" and e.data["kind"] == "update"]
    assert (result["verdict"], result["baseline"], result["score"]) == ("improved", 0, 1)
    assert [update["decision"] for update in updates[:2]] == ["accepted", "accepted"]

    config = {"configurable": {"model": models.spec("small"), "skills": result["skills"]}}
    answer = client.runs.wait(None, "agent", input={"messages": "Say hello"}, config=config)["messages"][-1]
    (skill,) = Result.load(home / "run").skills
    assert (answer["content"], answer["response_metadata"]["skills"]) == (
        "hello",
        {skill.name: skill.version},
    )


def test_a_search(client, home, models):
    job = {"tasks": "few.csv", "models": [models.spec("small"), models.spec("large")], "out": "search"}
    assert client.runs.wait(None, "csts", input=job)["result"]["usage"]["rollouts"] > 0
    with RunStore(home / "search") as store:
        assert [job.kind for job in store.jobs()] == ["search"]


@pytest.mark.parametrize(
    ("graph", "nodes"),
    [
        ("csts", ["decompose", "generate", "assess", "collect", "select", "backtrack"]),
        ("skillopt", ["roll_out", "reflect", "merge", "rank", "apply", "validate"]),
    ],
)
def test_a_methods_own_nodes_are_drawn_and_streamed(client, models, graph, nodes):
    [assistant] = client.assistants.search(graph_id=graph)
    drawing = client.assistants.get_graph(assistant["assistant_id"], xray=True)
    drawn = {name for node in drawing["nodes"] for name in node["id"].split(":")}

    small, large = models.spec("small"), models.spec("large")
    job = {
        "csts": {"tasks": "few.csv", "models": [small, large]},
        "skillopt": {"tasks": "tasks.csv", "model": small, "optimizer": large},
    }[graph]
    thread, modes = client.threads.create()["thread_id"], ["updates", "debug", "custom"]
    job["out"] = f"streamed-{graph}"
    events = list(client.runs.stream(thread, graph, input=job, stream_mode=modes, stream_subgraphs=True))
    stepped = dict.fromkeys(name for e in events if e.event.startswith("updates|") for name in e.data)
    started = {e.data["payload"].get("name") for e in events if e.event.startswith("debug|")}
    assert [name for name in stepped if name in nodes] == nodes
    assert set(stepped) <= drawn & started
    assert any(event.event == "custom" for event in events)
    assert client.threads.get_state(thread)["values"]["result"]["usage"]["rollouts"] > 0


def test_every_graph_can_be_drawn_and_bad_input_is_named(client, models):
    for assistant in client.assistants.search():
        assert client.assistants.get_graph(assistant["assistant_id"])["nodes"]
    with pytest.raises(Exception, match="OPENCLAW_SKILL_MODEL"):
        client.runs.wait(None, "agent", input={"messages": "Hi"})
    with pytest.raises(Exception, match=r"missing\.csv"):
        client.runs.wait(None, "skillopt", input={"tasks": "missing.csv", "model": models.spec("small")})
    with pytest.raises(InputError, match="needs model and tasks"):
        served.skillopt.invoke({"seed": 1})


async def test_cancelling_a_run_ends_its_job(home, out):
    asked, released = threading.Event(), threading.Event()
    with ModelServer(lambda _: asked.set() or (released.wait() and "late")) as server:
        job = {"tasks": str(home / "tasks.csv"), "model": server.spec(), "out": str(out)}
        run = asyncio.ensure_future(served.skillopt.ainvoke(job))
        assert await asyncio.to_thread(asked.wait, 300)
        run.cancel()
        await asyncio.wait([run])
        released.set()
    with RunStore(out, write=True) as store:  # which a job that was still running would refuse
        assert [job.result for job in store.jobs()] == [None]


def test_a_run_that_the_server_cancels_resumes_from_the_same_input(client, home):
    asked, released, calls = threading.Event(), threading.Event(), itertools.count()

    def answer(request):
        if next(calls) >= 5:
            asked.set()
            released.wait()
        return reply(request_text(request))

    with ModelServer(answer) as server:
        job = {"tasks": "tasks.csv", "model": server.spec(), "out": "cancelled", "concurrency": 1}
        thread = client.threads.create()["thread_id"]
        run = client.runs.create(thread, "skillopt", input=job, stream_subgraphs=True)
        assert asked.wait(300)
        client.runs.cancel(thread, run["run_id"], wait=True)
        released.set()
        result = client.runs.wait(thread, "skillopt", input=job)["result"]
    assert result["verdict"] == "improved" and 0 < result["usage"]["reused"] <= 5
