"""`improved` is said only of a change that helps, on tasks that are new to it, as measured now."""

import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.tools import tool

from openclaw_skill import (
    ModelAgent,
    Result,
    Run,
    Skill,
    Task,
    TaskSet,
    evaluate,
    learn,
    load_skills,
    optimize,
)
from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.verdict import prove
from openclaw_skill.models import Patience
from openclaw_skill.review.report import report
from openclaw_skill.rollouts import RunStore
from tests.support import learnable
from tests.support.models import IMPATIENT, Scripted, text_of, tool_call
from tests.support.skillopt import appends, optimizer


def numbered(train=8, val=8, test=20):
    def split(name, count):
        return [Task(f"Job {name} {n}", "right", id=f"{name}{n}") for n in range(count)]

    return TaskSet(split("train", train), split("val", val), split("test", test), name="jobs")


def target(on_test):
    """Any skill that says MAGIC solves the train and selection tasks. `on_test` decides the rest."""

    def script(messages):
        _, split, number = messages[-1].text.split()
        skilled = "MAGIC" in text_of(messages)
        reply = on_test(int(number), skilled) if split == "test" else skilled
        return {True: "right", False: "wrong"}[reply] if isinstance(reply, bool) else reply

    return Scripted(script=script, model="target")


def run(tasks, agent, out, **options):
    teacher, settings = optimizer(failures=appends("MAGIC")), {"styles": ["failures"]}
    return optimize(
        tasks, agent, optimizer=teacher, settings=settings, out=out, patience=IMPATIENT, **options
    )


def test_a_skill_that_makes_a_tool_raise_is_charged_for_it(out):
    @tool
    def run_sql(query: str) -> str:
        """Run a query."""
        raise ValueError(f"no such table: {query}")

    model = target(
        lambda n, skilled: n < 9 if not skilled else tool_call("run_sql", query="x") if n < 9 else n < 16
    )
    result = run(numbered(), ModelAgent(model, tools=[run_sql]), out)
    assert (result.baseline, result.score, result.verdict, result.tasks) == (0.45, 0.35, "unproven", 20)
    assert result.failures == {"baseline": {}, "learned": {"crashed": 9}}
    assert "learned: 9 raised an error" in str(result)


def overflowing(number, skilled):
    if skilled and number < 40:
        raise ContextOverflowError("too long")
    return number < (80 if skilled else 60)


def test_a_skill_that_overflows_the_context_is_worse_and_is_saved_nowhere(out, tmp_path):
    mine = Skill("mine", "Use for every job.", "Work with care.")
    result = run(numbered(test=100), target(overflowing), out, skill=mine)
    assert (result.baseline, result.score, result.verdict) == (0.6, 0.4, "worse")
    assert "MAGIC" in result.candidate[0].body
    assert result.skills == Result.load(out).skills == load_skills(out / "skills") == (mine,)
    assert load_skills(result.skills.save(tmp_path / "skills")) == (mine,)
    assert "MAGIC" not in (out / "best_skill.md").read_text()


def test_outages_cannot_hide_the_harm(out):
    def on_test(number, skilled):
        if skilled and number < 9:
            raise ConnectionError
        return skilled or number < 9

    result = run(numbered(), target(on_test), out)
    assert (result.verdict, result.errors, result.incomplete) == ("unproven", 9, True)
    again = run(numbered(), target(lambda number, skilled: skilled or number < 9), out)
    assert (again.verdict, again.errors, again.incomplete, again.tries) == ("improved", 0, False, 1)


def test_a_finished_evaluation_measures_again(out, tmp_path, monkeypatch):
    def agent(prompt: str):
        return Path(os.environ["ANSWERS"]).read_text()

    monkeypatch.setenv("ANSWERS", str(data := tmp_path / "data"))
    data.write_text("right")
    assert evaluate(numbered(), agent=agent, out=out).score == 1
    data.write_text("wrong")
    assert evaluate(numbered(), agent=agent, out=out, reuse=True).score == 1
    fresh = evaluate(numbered(), agent=agent, out=out)
    assert (fresh.score, fresh.usage["reused"]) == (0, 0)
    assert evaluate(numbered(), target(lambda *_: True), out=out).score == 1
    changed = target(lambda *_: False)
    assert (evaluate(numbered(), changed, out=out).score, len(changed.calls)) == (0, 20)


def test_both_sides_of_a_verdict_are_measured_in_its_own_job(out):
    assert run(numbered(), target(lambda _, skilled: skilled), out).verdict == "improved"
    upgraded = target(lambda *_: True)
    replay = run(numbered(), upgraded, out)
    assert (upgraded.calls, replay.tries, replay.usage["reused"]) == ([], 1, replay.usage["rollouts"])
    assert "were replayed" in str(replay)
    result = run(numbered(), upgraded, out, seed=1)
    assert (result.baseline, result.verdict, result.tries) == (1, "unproven", 2)
    assert "98.33% interval" in str(result) and "try 2" in str(result) and "try 2" in report(out).read_text()


def test_tries_count_only_on_the_same_test_tasks_and_only_if_something_changed(out):
    assert run(numbered(), target(lambda _, skilled: skilled), out).tries == 1
    others = [Task(f"Job test {n}", "right", id=f"test{n - 50}") for n in range(50, 70)]
    tasks = TaskSet(numbered().train, numbered().val, others, name="jobs")
    model, idle = target(lambda _, skilled: skilled), optimizer(failures=appends("Be nice."))
    idle.model = "idle"
    assert not optimize(tasks, model, optimizer=idle, settings={"styles": ["failures"]}, out=out).skills
    assert run(tasks, model, out).tries == 1


def test_a_verdict_of_the_first_release_counts_as_a_try(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1", tmp_path / "old"))
    assert optimize("tasks", learnable.learner(), out="run").tries == 2


@pytest.mark.parametrize("method", [optimize, learn])
def test_the_tasks_that_shaped_a_skill_are_never_held_out_for_it(out, tmp_path, method):
    path, model = learnable.write_tasks(tmp_path / "tasks.csv"), learnable.learner()
    first = method(path, model, out=out)
    held_out = set(job_config(out)["splits"]["test"])
    result = evaluate(path, model, skills=out / "skills", out=tmp_path / "eval")
    assert {task.id for task in result.tasks} == held_out and first.skills
    assert f"{60 - len(held_out)} tasks are left out" in str(result)
    optimize(path, model, skill=out / "skills", seed=7, out=tmp_path / "again")
    assert set(job_config(tmp_path / "again")["splits"]["test"]) <= held_out


def job_config(out):
    with RunStore(out) as store:
        return store.jobs()[-1].config


class World:
    """A skill fixes some tasks, and loses at least as many to crashes, overflows and wrong answers."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.tasks = numbered(test=dice.choice([8, 15, 25]))
        self.rate, self.outages = dice.uniform(0.2, 0.7), dice.choice([0, 0, 0.05, 0.5])
        self.harm = dice.choice([None, ValueError, ContextOverflowError])

    def __call__(self, _, skilled):
        passes = self.dice.random() < self.rate
        if not passes and skilled and self.dice.random() < self.outages:  # only where they flatter it
            raise ConnectionError
        if not passes and skilled and self.harm:
            raise self.harm("failed")
        return passes


async def test_a_skill_with_no_true_gain_is_improved_in_at_most_a_twentieth_of_folders(tmp_path):
    fooled = 0
    for folder in range(100):
        world, verdicts = World(folder), set()
        for seed in range(6):
            async with Run(tmp_path / str(folder), patience=Patience(attempts=1)) as job:
                agent = ModelAgent(target(world))
                job.begin("optimize", {"seed": seed}, [agent], world.tasks)
                skill = Skill("magic", "Use for every job.", f"MAGIC {seed}")
                with suppress(FatalError):  # outages took every task
                    verdicts.add((await prove(job, world.tasks, [agent], [], [skill], ""))["verdict"])
        fooled += "improved" in verdicts
    assert fooled <= 5
