"""The real LangSmith SDK against a loopback receiver."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import langsmith
import pytest

from openclaw_skill import Skill, Task, TaskSet, evaluate
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.evaluation import evaluation_graph
from openclaw_skill.graphs.verdict import prove
from openclaw_skill.rollouts import Observer, Request, Run
from openclaw_skill.rollouts.tracing.client import applications_client
from openclaw_skill.tasks import Score
from tests.support.langsmith_server import KEY
from tests.support.langsmith_server import server as server
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.server import ModelServer
from tests.support.small_jobs import optimized, searched

TASKS = [Task(f"Say {word}", word, id=word) for word in ("one", "two", "three")]
SKILL = Skill("echo", "Say the word", "Repeat the last word.")


def model():
    return Scripted(script=lambda m: m[-1].text.split()[-1] if SKILL.body in text_of(m) else "one")


def metadata(run):
    return run["extra"]["metadata"]


def test_with_tracing_off_no_client_is_made(server, tmp_path, monkeypatch):
    monkeypatch.setattr(langsmith.Client, "__init__", lambda *_, **__: pytest.fail("a client was made"))
    assert evaluate(TASKS, model(), skills=[SKILL], out=tmp_path).score == 1
    assert not server.requests


def test_each_rollout_is_a_trace_linked_to_its_step(server, tmp_path):
    with server.tracing():
        evaluate(TASKS, model(), skills=[SKILL], out=tmp_path / "first")
    rollouts = server.named("rollout")
    step = max(server.named("roll_out"), key=lambda run: run["dotted_order"])  # the node, then its function
    assert sorted(metadata(run)["task"] for run in rollouts) == ["one", "three", "two"]
    for run in rollouts:
        assert (run["trace_id"], run["session_name"]) == (run["id"], "app")
        assert {"run:first", "model:scripted", "role:target", f"skill:echo@{SKILL.version}"} < {*run["tags"]}
        assert (metadata(run)["step_run_id"], metadata(run)["step_trace_id"]) == (
            step["id"],
            step["trace_id"],
        )
        assert server.scores(run) == {"reward": 1, "exact_match": 1}
        [call] = [child for child in server.runs.values() if child.get("parent_run_id") == run["id"]]
        assert (call["run_type"], call["trace_id"]) == ("llm", run["id"])
        assert metadata(call)["task"] == run["outputs"]["answer"]
    own = {item["session_id"] for item in server.feedback if item["run_id"] == rollouts[0]["id"]}
    assert own == {server.project("app")["id"]}


def test_feedback_moves_no_trace_to_the_dearer_tier(server, tmp_path):
    with server.tracing():
        evaluate(TASKS, model(), out=tmp_path)
    assert (len(server.feedback), server.upgraded) == (12, set())


def test_experiments_can_be_left_out(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCLAW_SKILL_EXPERIMENTS", "false")
    with server.tracing():
        evaluate(TASKS, model(), out=tmp_path)
    assert (len(server.feedback), server.datasets) == (6, [])


def test_a_graph_that_the_user_invokes_is_traced(server, tmp_path):
    with server.tracing(), Run(tmp_path) as run:
        evaluation_graph(run, TASKS, ModelAgent(model())).invoke({})
    assert sorted(server.scores(run)["reward"] for run in server.named("rollout")) == [0, 0, 1]
    assert {metadata(run)["step"] for run in server.named("rollout")} == {"roll_out"}


async def test_tags_are_kept_and_an_unscored_rollout_has_no_reward(server, tmp_path):
    task = replace(TASKS[0], verifier=lambda _: 1 / 0)
    with server.tracing():
        async with Run(tmp_path, patience=IMPATIENT) as run:
            await run.rollout(
                Request(task, ModelAgent(model()), tags={"subtask": "sort", "role": "transfer"})
            )
    [trace] = server.named("rollout")
    assert {"subtask:sort", "role:transfer"} < {*trace["tags"]}
    assert "ZeroDivisionError" in trace["error"]
    assert not server.feedback


def test_gate_decisions_are_feedback(server, tmp_path):
    with server.tracing():
        optimized(tmp_path)
    [kept], [rejected] = server.named("update update-1"), server.named("update update-2")
    assert server.scores(kept) == {"gate": 1, "selection_score": 0.75}
    assert server.scores(rejected) == {"gate": 0, "selection_score": 0.75}
    assert metadata(kept)["langgraph_node"] == "settle"
    assert {metadata(run)["split"] for run in server.named("rollout")} == {"train", "val", "test"}
    assert "validate" in {metadata(run).get("step") for run in server.named("rollout")}


def test_judge_scores_and_transfer_are_feedback(server, tmp_path):
    with server.tracing():
        tree = searched(tmp_path, settings={"assess": True}).trees[0]
    node = tree.node(tree.path[0].node)
    [run] = server.named(f"candidate {tree.task} {node.id}")
    expected = {"judge": node.quality, "quality": node.quality, "transfer": node.transfer, "chosen": 1}
    assert server.scores(run) == pytest.approx(expected)
    tags = {tag for run in server.named("rollout") for tag in run["tags"]}
    assert {"subtask:Open", "subtask:Shut", "role:transfer", "model:weak", "model:strong"} < tags


def experiments(server):
    """Each experiment's reward for each example, by the start of its name."""
    return {
        project["name"].rpartition(" ")[0]: {
            run["reference_example_id"]: server.scores(run)["reward"]
            for run in server.runs.values()
            if run["session_name"] == project["name"]
        }
        for project in server.projects
        if project["reference_dataset_id"] == server.datasets[0]["id"]
    }


def assert_two_experiments_compare(server):
    assert len(server.datasets) == 1
    ids = {example["outputs"]["answers"][0]: example["id"] for example in server.examples}
    assert len(server.examples) == 3
    assert experiments(server) == {
        "scripted with no skills": {ids["one"]: 1, ids["two"]: 0, ids["three"]: 0},
        f"scripted with echo@{SKILL.version}": dict.fromkeys(ids.values(), 1),
    }


def test_evaluations_without_and_with_skills_are_two_experiments(server, tmp_path):
    evaluate(TASKS, model(), out=tmp_path)  # stored results must appear too
    with server.tracing():
        evaluate(TASKS, model(), out=tmp_path)
        evaluate(TASKS, model(), skills=[SKILL], out=tmp_path)
    assert_two_experiments_compare(server)


async def test_the_final_test_is_two_experiments(server, tmp_path):
    with server.tracing():
        async with Run(tmp_path) as run:
            await prove(run, TaskSet(test=TASKS), [ModelAgent(model())], [], [SKILL], "done")
    assert_two_experiments_compare(server)


def test_no_key_is_in_a_trace(server, tmp_path, monkeypatch):
    secret = "sk-provider-secret-123"
    monkeypatch.setenv("PROVIDER_API_KEY", secret)

    def leak(messages):
        if "one" in messages[-1].text:
            raise RuntimeError(f"Upstream said: {secret}")
        return f"My keys are {secret} and {KEY}"

    tasks = [replace(task, verifier=lambda attempt: Score(0, attempt.answer, {secret: 0})) for task in TASKS]
    with server.tracing():
        evaluate(
            [*tasks, Task(f"Use {secret}", "x")], Scripted(script=leak), out=tmp_path, patience=IMPATIENT
        )
    sent = b"".join(server.bodies).decode()
    assert "Upstream said: ***" in sent
    assert "My keys are *** and ***" in sent
    assert secret not in sent
    assert KEY not in sent


def test_what_the_users_client_hides_stays_hidden(server, tmp_path):
    with server.tracing(hide_inputs=True, hide_outputs=True):
        evaluate(TASKS, model(), out=tmp_path)
    assert len(server.named("rollout")) == len(server.examples) == 3
    assert b"Say " not in b"".join(server.bodies)


def test_the_configured_client_is_used_and_none_is_left_behind(server, tmp_path):
    langsmith.configure(client=None)
    with langsmith.tracing_context(enabled=True):
        evaluate(TASKS, model(), out=tmp_path / "own")
        assert applications_client() is None
        langsmith.configure(client=(client := server.client(hide_inputs=True, hide_outputs=True)))
        try:
            evaluate([Task("Whisper four", "four")], model(), out=tmp_path / "configured")
        finally:
            langsmith.configure(client=None)
    client.flush()
    assert len(server.named("rollout")) == 4
    assert b"Whisper" not in b"".join(server.bodies)


def test_a_fatal_error_ends_its_trace(server, tmp_path):
    def refuse(_):
        raise FatalError("bad credentials")

    with server.tracing(), pytest.raises(FatalError):
        evaluate([replace(TASKS[0], verifier=refuse)], model(), out=tmp_path)
    assert "bad credentials" in server.named("rollout")[0]["error"]


def test_an_outage_in_the_middle_of_a_run_changes_no_result(server, tmp_path, caplog):
    class Outage(Observer):
        def recorded(self, *_):
            server.fault = 503

    with langsmith.tracing_context(enabled=True):
        traced = optimized(tmp_path / "traced", observers=[Outage()])
    plain = optimized(tmp_path / "plain")
    assert (traced.score, traced.errors, list(traced.skills)) == (plain.score, 0, list(plain.skills))
    assert "Cannot send to LangSmith (status 503)" in caplog.text


def run_cli(server, tmp_path):
    """Tracing is turned on as users do it, in the environment of a new process."""
    rows = [
        {"question": f"Is {number} even?", "answer": "no" if number % 2 else "yes"} for number in range(40)
    ]
    (tmp_path / "tasks.json").write_text(json.dumps(rows))
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LANG")}
    with ModelServer(lambda _: "yes") as models:
        command = ["eval", "tasks.json", "--model", models.spec(), "--json"]
        done = subprocess.run(
            [sys.executable, "-c", "from openclaw_skill.cli import main; main()", *command],
            env={**kept, **server.environment, "LANGSMITH_TRACING": "true", "HOME": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=150,  # the SDK's own retries would take many minutes
        )
    assert done.returncode == 0, done.stderr
    assert (json.loads(done.stdout)["score"], json.loads(done.stdout)["errors"]) == (0.5, 0)
    return done.stderr


def test_the_cli_traces_when_the_environment_says_so(server, tmp_path):
    assert "LangSmith" not in run_cli(server, tmp_path)
    assert sorted(server.scores(run)["reward"] for run in server.named("rollout")) == [0] * 20 + [1] * 20
    assert [len(rows) for rows in experiments(server).values()] == [40]
    assert server.requests.count(("GET", "/info")) == 1


@pytest.mark.parametrize("fault", [401, "hang"])
def test_an_outage_changes_no_score_and_lets_the_process_exit(server, tmp_path, fault):
    server.fault = fault
    errors = run_cli(server, tmp_path)
    assert errors.count("LangSmith") == 1, errors
    assert len(server.requests) < 20
