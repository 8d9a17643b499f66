"""A real two-node Ray cluster on loopback."""

import os
import threading
import time

import pytest

from openclaw_skill import evaluate
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import FatalError
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.tasks import Command, Task
from tests.support.server import ModelServer, Raw

# No statistics, and loopback addresses only. Ray reads both on import.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
ray = pytest.importorskip("ray")

TASKS = [Task(f"echo {n} > a", verifier=Command(f"grep -x {n - n % 2} a"), id=str(n)) for n in range(12)]


def act(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    function = {"name": "exec", "arguments": f'{{"command": "{last["content"]}"}}'}
    return {"content": "", "tool_calls": [{"id": "1", "type": "function", "function": function}]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from ray.cluster_utils import Cluster

    # Without this file Ray's head asks cloud metadata addresses where it is, even with statistics off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    node = {"num_cpus": 1, "object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        started = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        started.second = started.add_node(**node)
        yield started
        started.shutdown()


def test_a_401_on_a_node_stops_the_run(cluster, out):
    with (
        ModelServer(lambda _: Raw(401)) as server,
        pytest.raises(FatalError, match="refused the credentials"),
    ):
        evaluate(TASKS, server.spec(), out=out, ray=cluster.address)


async def test_a_snapshot_reaches_every_node(cluster, out):
    def where(attempt):
        import ray

        return attempt.answer == "7", ray.get_runtime_context().get_node_id()

    with ModelServer(act) as server:
        agent = ModelAgent(server.spec())
        async with Run(out, ray=cluster.address) as run:
            first = await run.rollout(Request(TASKS[7], agent, keep=True))
            task = Task("cat a", verifier=where)
            later = await run.rollouts(Request(task, agent, repeat=n, after=first.key) for n in range(4))
    assert [rollout.score for rollout in later] == [1] * 4
    assert len({rollout.feedback for rollout in later}) == 2


def test_a_node_killed_in_mid_run_changes_nothing(cluster, tmp_path):
    def kill_a_node():
        cluster.remove_node(cluster.second, allow_graceful=False)
        while all(node["Alive"] for node in ray.nodes()):  # its workers outlive it by a moment
            time.sleep(0.2)

    in_flight, killed = threading.Barrier(4, kill_a_node), threading.Event()

    def act_while_a_node_dies(request):
        if not killed.is_set():
            in_flight.wait(200)
            killed.set()
        return act(request)

    with ModelServer(act) as server:
        alone = evaluate(TASKS, server.spec(), out=tmp_path / "alone")
        server.script, server.requests = act_while_a_node_dies, []
        spread = evaluate(TASKS, server.spec(), out=tmp_path / "ray", ray=cluster.address, concurrency=4)
    assert len(server.requests) == 2 * len(TASKS) + 2, "just the dead node's two calls are repeated"
    assert (spread.score, spread.tasks) == (0.5, alone.tasks)
    assert spread.usage["by_model"] == alone.usage["by_model"]
