import json
import socket

import pytest
from typer.testing import CliRunner

from openclaw_skill import (
    Estimate,
    FatalError,
    InputError,
    Skill,
    SkillSet,
    Task,
    TaskSet,
    evaluate,
    optimize,
    skill_agent,
)
from openclaw_skill.cli.app import app
from openclaw_skill.tasks import SimulatedUser
from tests.support import learnable
from tests.support.server import ModelServer, request_text

TASKS = [Task(f"Say word{n}", f"word{n}") for n in range(60)]


def priced(name="learner", price=1):
    metadata = {"price": {"input": price, "output": 4 * price}}
    return learnable.learner(name).model_copy(update={"metadata": metadata})


def holds(span, value):
    return span[0] <= value <= span[1] <= 3 * span[0]


@pytest.mark.parametrize(
    "command",
    [
        "eval tasks.csv",
        "optimize tasks.csv",
        "optimize tasks.csv --skill skills",
        "search tasks.csv",
        "learn tasks.csv",
        "audit tasks.csv --skill skills",
        "compare tasks.csv --skill skills --against skills/bread --junit gate.xml",
        "triggers skills",
    ],
)
def test_every_command_has_one_that_sends_and_writes_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learnable.write_tasks(tmp_path / "tasks.csv")
    SkillSet(
        [Skill("words", "Use to say a word.", "Be brief."), Skill("bread", "Use to bake.", "Knead.")]
    ).save("skills")
    before = sorted(tmp_path.rglob("*"))
    with ModelServer(
        request_text, models=()
    ) as server:  # a model that is not listed is usually sent a prompt
        arguments = [*command.split(), "--model", server.spec("gpt-4o"), "--dry-run"]
        text, data = (
            CliRunner().invoke(app, arguments + more, catch_exceptions=False) for more in ([], ["--json"])
        )
    estimate = json.loads(data.stdout)
    assert (text.exit_code, server.requests, sorted(tmp_path.rglob("*"))) == (0, [], before)
    assert text.stdout.startswith("dry run: ") and text.stdout.endswith("spent: nothing\n")
    assert all(0 < estimate[name][0] <= estimate[name][1] for name in ("tokens", "cost", "seconds"))


@pytest.mark.parametrize("sample", [0, 5])
def test_an_evaluation_lies_in_its_range(out, sample):
    model = priced()
    estimate = evaluate(TASKS, model, runs=2, dry_run=True, sample=sample, out=out)
    assert isinstance(estimate, Estimate) and len(model.calls) == estimate.usage["calls"] == sample
    usage = evaluate(TASKS, model, runs=2, out=out).usage
    assert estimate.rollouts == (120, 120) and holds(estimate.cost, usage["cost"])
    assert holds(estimate.tokens, usage["input_tokens"] + usage["output_tokens"])


def test_a_learners_sample_is_stated_and_never_held_out(out):
    model, tasks = priced(), TaskSet(TASKS[:6], TASKS[6:20], TASKS[20:])
    estimate = optimize(tasks, model, optimizer=priced("big", 10), dry_run=True, sample=10, out=out)
    assert sorted(call[-1].text for call in model.calls) == [task.prompt for task in tasks.train]
    assert [(row["model"], row["role"]) for row in estimate.by_model] == [
        ("big", "optimizer"),
        ("learner", "target"),
    ]
    assert "for 6 rollouts" in str(estimate).partition("spent: $")[2]


def test_the_estimate_follows_the_settings_and_the_limits(out):
    def estimate(**options):
        return optimize(TASKS, priced(), preset="paper", dry_run=True, out=out, **options)

    short, long = (estimate(settings={"epochs": epochs}) for epochs in (1, 12))
    assert short.rollouts[1] < long.rollouts[0] and short.cost[1] < long.cost[0]
    assert estimate(max_rollouts=100).rollouts[1] == 100
    limited = estimate(max_cost=short.cost[0] / 2)
    assert limited.cost[1] == short.cost[0] / 2 and "The limit on cost will stop it" in str(limited)


def test_what_cannot_be_known_is_not_made_up(out):
    unpriced = evaluate(TASKS, learnable.learner(), dry_run=True, out=out)
    assert unpriced.cost is None and "The price of learner is not known" in str(unpriced)
    agent = skill_agent(priced())
    unseen = evaluate(TASKS, agent, dry_run=True, out=out)
    assert (unseen.rollouts, unseen.tokens, unseen.cost) == ((60, 60), None, None)
    sampled = evaluate(TASKS, agent, dry_run=True, sample=3, out=out)
    assert holds(sampled.cost, evaluate(TASKS, agent, out=out).usage["cost"])


@pytest.fixture
def gone():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"m@http://127.0.0.1:{deaf.getsockname()[1]}/v1"


def test_it_refuses_what_the_run_would(out, tmp_path, gone):
    (tmp_path / "file").touch()
    for error, cause, options in [
        (FatalError, "cannot reach", {"optimizer": gone}),
        (FatalError, "as a run folder", {"out": tmp_path / "file" / "run"}),
        (InputError, "needs at least", {"max_rollouts": 5}),
        (InputError, "price of model learner", {"optimizer": learnable.learner(), "max_cost": 1}),
        (InputError, "for a dry run", {"sample": 3, "dry_run": False}),
    ]:
        with pytest.raises(error, match=cause):
            optimize(TASKS, priced("target"), **{"dry_run": True, "out": out, **options})


def test_a_simulated_users_turns_come_on_top_of_the_followups(out):
    def tokens(followups, max_turns):
        user = SimulatedUser("Get a refund.", max_turns=max_turns)
        task = Task("Hello", "Done.", followups=["Go on."] * followups, user=user)
        estimate = evaluate([task], priced(), dry_run=True, out=out)
        return {row["role"]: row["tokens"][0] for row in estimate.by_model}

    assert tokens(8, 10)["target"] > 3 * tokens(0, 10)["target"]
    assert tokens(0, 10)["user"] > 2 * tokens(0, 1)["user"]
