"""CSRL from a stored search, with real sandboxes. A tiny model solves nothing, so its text is rewarded."""

import json

import pytest
from langchain_core.tools import tool
from typer.testing import CliRunner

from openclaw_skill.agents import ModelAgent
from openclaw_skill.cli.train import app
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.csts import search
from openclaw_skill.skills import Skill
from openclaw_skill.tasks import Task, TaskSet
from openclaw_skill.training import jobs, load_examples, train_csrl
from openclaw_skill.training.csrl import CSRLTrainer
from openclaw_skill.training.material import Material
from tests.support.models import Scripted, tool_call
from tests.training.demonstrations import QUICK, TASKS, arbitrary, rewarded_by
from tests.training.fake_vllm import FakeServer, FakeVllm
from tests.training.groups import interrupted, small_model


@pytest.fixture
def vllm(monkeypatch):
    fake = FakeVllm(small_model())
    monkeypatch.setattr("trl.trainer.grpo_trainer.VLLMGeneration", fake)
    monkeypatch.setattr(jobs, "_require", lambda *_: None)
    return fake


def assert_on_policy(result, steps):
    """Stale weights or a stored reply would show as a mismatch after the first update."""
    assert len(result.history) == steps
    assert all(step["grad_norm"] > 0 and step["sampling/mismatch"] < 1e-3 for step in result.history)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_each_batch_is_sampled_from_the_latest_weights(searched, base, out, lora_rank):
    tasks = rewarded_by(arbitrary)
    result = train_csrl(searched, base, out=out, tasks=tasks, epochs=2, lora_rank=lora_rank, **QUICK)
    assert_on_policy(result, 4)
    assert all(step["rollouts"] == 8 and sum("rewards/" in k for k in step) == 4 for step in result.history)


def test_rollouts_start_from_their_layers_files_and_transcript(searched, base, out):
    starts = []

    def look(attempt):
        joined = attempt.read_text(attempt.task.metadata["values"]["joined"])
        starts.append(
            (attempt.task.id[-1], joined is not None, any(m.type == "tool" for m in attempt.messages))
        )
        return 1

    train_csrl(searched, base, out=out, tasks=rewarded_by(look), **QUICK)
    assert sorted(starts) == [("1", False, False)] * 8 + [("2", True, True)] * 8


@pytest.mark.parametrize("updates", [1, 2])
def test_an_interrupted_job_resumes_with_the_same_batches_and_samples(searched, base, tmp_path, updates):
    settings = {**QUICK, "tasks": rewarded_by(arbitrary), "trainer_args": {"save_steps": 1}}
    settings |= {"updates_per_batch": updates, "concurrency": 1}  # who shares a batch changes the rounding
    whole = train_csrl(searched, base, out=tmp_path / "whole", **settings)
    with interrupted(CSRLTrainer, 2 * updates - 1):
        train_csrl(searched, base, out=tmp_path / "resumed", **settings)
    resumed = train_csrl(searched, base, out=tmp_path / "resumed", **settings)
    assert resumed.history == [pytest.approx(logs, rel=1e-3, abs=1e-4) for logs in whole.history]


def test_a_vllm_server_is_sent_the_weights_before_each_batch_and_asked_again(searched, base, out, vllm):
    with FakeServer(vllm, window=4096, outages=1) as server:
        where = server.url.replace("//", "//me:hunter2@")
        result = train_csrl(searched, base, out=out, tasks=rewarded_by(arbitrary), vllm=where, **QUICK)
    assert_on_policy(result, 2)
    assert (vllm.mode, vllm.events, server.outages) == ("server", ["sync", "sleep"] * 2, 0)
    assert b"hunter2" not in b"".join(path.read_bytes() for path in out.rglob("*.*"))


@pytest.mark.parametrize("limited", ["by the server", "by max_length"])
def test_a_rollout_that_overflows_fails_in_its_group(base, out, vllm, limited):
    tasks = TaskSet([Task("Hi", verifier=lambda _: 1)])
    rivals = [[Skill(name, "Any.", body)] for name, body in {"short": "Go.", "long": "Go on. " * 20}.items()]
    with FakeServer(vllm, window=100) as server:
        limit = {"vllm": server.url} if limited == "by the server" else {"max_length": 100}
        (step,) = train_csrl(tasks, base, out=out, skills=rivals, **QUICK | limit).history
    assert (step["failures/overflow"], step["unscored"]) == (2, 0)


def test_the_command_finds_the_tasks_and_keeps_to_its_budget(searched, base, out):
    arguments = ["csrl", searched, "--model", base, "--out", out, "--batch-size", 1, "--json"]
    arguments += ["--rollouts-per-skill", 1, "--max-rollouts", 5, "--set", "max_reply_tokens=2"]
    arguments += ["--set", "refills=0", "--set", "final_test=false"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert [step["rollouts"] for step in json.loads(result.stdout)["history"]] == [2, 2]


def test_a_verifier_that_never_works_stops_the_job(searched, base, out):
    settings = QUICK | {"batch_size": 1, "rollouts_per_skill": 1}
    with pytest.raises(FatalError, match="ZeroDivisionError"):
        train_csrl(searched, base, out=out, tasks=rewarded_by(lambda _: 1 / 0), **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_rollouts": 3}, "one batch needs more than 3 rollouts"),
        ({"vllm": "yes"}, "setting vllm"),
        ({"trainer_args": {"vllm_tensor_parallel_size": 2}}, "use a server"),
        ({"trainer_args": {"vllm_max_model_length": -1}}, "a number of tokens"),
        ({"baseline": "skill", "rollouts_per_skill": 1}, "two rollouts to compare"),
        ({"agent": Scripted(script=str)}, "a function that builds it"),
        ({"tasks": TASKS.test}, "does not hold task"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(searched, base, out, settings, message):
    with pytest.raises(InputError, match=message):
        train_csrl(searched, base, out=out, **settings)
    assert not out.exists()


def test_a_search_exports_whole_tasks_and_a_share_without_their_skills(searched, tmp_path):
    file = tmp_path / "data.jsonl"
    CliRunner().invoke(app, ["export", str(searched), str(file), "--without-skills", "0.5"])
    examples = load_examples(file)
    roles = sorted([message["role"] for message in example["messages"]] for example in examples)
    trajectory = ["user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert roles == [["system", *trajectory], trajectory]
    assert [tool["function"]["name"] for tool in examples[0]["tools"]] == ["exec"]


def test_a_task_is_trained_with_its_siblings_worked_examples_not_its_own(searched):
    first, second = TASKS.train
    system, request, *_ = load_examples(searched)[0]["messages"]
    assert request["content"] == first.prompt
    assert all(step.prompt in system["content"] for step in second.subtasks)
    assert not any(step.prompt in system["content"] for step in first.subtasks)
    layers = Material(searched).exercises()
    assert [len(layer.rivals) for layer in layers] == [2, 2, 2, 2]
    assert not any(layer.task.prompt in skill.body for layer in layers for (skill,) in layer.rivals)


def test_an_agents_own_tools_and_system_prompt_must_be_given_again(out):
    @tool
    def look_up(word: str) -> str:
        """Find a word."""
        return "yes"

    def script(messages):
        return "yes" if messages[-1].type == "tool" else tool_call("look_up", word="fig")

    agent = ModelAgent(Scripted(script=script), tools=[look_up])
    settings = {"synthesize": "none", "assess": False, "self_samples": 1}
    search([Task("Is fig a word?", "yes")], [agent], settings=settings, out=out)
    with pytest.raises(InputError, match=r"tools of its own \(look_up\)"):
        load_examples(out)
    (example,) = load_examples(out, tools=[look_up], system_prompt="Be brief.")
    assert [schema["function"]["name"] for schema in example["tools"]] == ["look_up"]
    assert example["messages"][0]["content"] == "Be brief."  # its only skill gave the answer away


def test_a_rollout_that_the_policy_fails_stays_in_its_group_with_its_cause(searched, base, out):
    result = train_csrl(searched, base, out=out, tasks=rewarded_by(lambda a: bool(a.answer)), **QUICK)
    assert all(step["failures/cut_off"] > 0 and step["unscored"] == 0 for step in result.history)
