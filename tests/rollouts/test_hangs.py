"""Verifiers, agents and environments that do not end well."""

import asyncio
import contextlib
import subprocess
import sys
from types import SimpleNamespace

import pytest

from openclaw_skill import Task, evaluate
from openclaw_skill.tasks import Attempt, Rubric, Score, score
from tests.support.models import IMPATIENT, Scripted

HANGS = """
import asyncio, sys, threading
from langgraph.graph import START, MessagesState, StateGraph
from openclaw_skill import Task, aevaluate, evaluate
from openclaw_skill.tasks import score

def hang(_):
    threading.Event().wait()

async def hang_async(_):
    await asyncio.Event().wait()

async def hang_in_a_thread(attempt):
    await asyncio.to_thread(hang, attempt)

async def deny(attempt):
    try:
        await hang_async(attempt)
    except BaseException:
        return 0

async def fine(_):
    return 1

def agent(prompt):
    print("ran")
    return "yes"

score.VERIFIER_SECONDS = 0.2
tasks = [Task(v.__name__, verifier=v) for v in (fine, hang, hang_async, hang_in_a_thread, deny)]
results = [evaluate(tasks, agent=agent, out="a"), asyncio.run(aevaluate(tasks[:2], agent=agent, out="b"))]
for result in results:
    assert [task.score for task in result.tasks] == [1] + [None] * (len(result.tasks) - 1)
    assert all("the verifier did not end in 0.2 s" in task.error for task in result.tasks[1:])

graph = StateGraph(MessagesState).add_node(hang).add_edge(START, "hang").compile()
assert evaluate([Task("q", "yes", timeout=0.2)], agent=graph, out="c").score == 0
"""


def test_a_hung_verifier_is_unscored_without_a_retry_and_the_process_exits(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", HANGS], cwd=tmp_path, capture_output=True, text=True, timeout=150
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("ran") == 7


def test_a_slow_judge_is_not_the_verifiers_time(out, monkeypatch):
    async def grade(_):
        await asyncio.sleep(2.5)
        return '{"reason": "Fine.", "scores": [1]}'

    monkeypatch.setattr(score, "VERIFIER_SECONDS", 2)
    tasks, judge = [Task("q", verifier=Rubric("Polite"))], Scripted(script=grade, model="judge")
    assert evaluate(tasks, Scripted(script=lambda _: "Hi"), judge=judge, out=out).score == 1


async def test_a_verifiers_own_timeout_adds_to_the_limit_also_inside_another(monkeypatch):
    async def slow(_):
        await asyncio.sleep(0.3)
        return 1

    async def outer(_):
        return await score.verify(Attempt(Task("q", verifier=slow), ""))

    slow.timeout = 600
    monkeypatch.setattr(score, "VERIFIER_SECONDS", 0.2)
    assert await score.verify(Attempt(Task("q", verifier=outer), "")) == Score(1)


def test_a_criterion_without_a_value_is_left_out():
    assert score.as_score({"score": 1, "details": {"a": float("nan"), "b": 1}}).details == {"b": 1}


@pytest.mark.parametrize("when", ["opening", "closing"])
def test_an_environment_that_fails_leaves_its_task_unscored(out, when):
    @contextlib.asynccontextmanager
    async def game():
        if when == "closing":
            yield SimpleNamespace(tools=[])
        raise OSError("the game crashed")

    tasks = [Task("Play", "Hi", environment=game), Task("Greet", "Hi")]
    result = evaluate(tasks, Scripted(script=lambda _: "Hi"), out=out, patience=IMPATIENT)
    assert [task.score for task in result.tasks] == [None, 1]
    assert result.tasks[0].error == "the task's environment raised OSError: the game crashed"
