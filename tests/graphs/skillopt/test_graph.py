"""The graph itself: nested, interrupted, killed and resumed."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.method import Job
from openclaw_skill.graphs.running import with_context
from openclaw_skill.graphs.skillopt import OptimizeSettings, SkillOpt, aoptimize, skillopt_graph
from openclaw_skill.graphs.skillopt.departures import DEPARTURES
from openclaw_skill.graphs.skillopt.graph import build
from openclaw_skill.graphs.skillopt.state import SkillOptOutput
from openclaw_skill.rollouts import Run
from openclaw_skill.skills import Skill
from tests.support.models import Scripted, text_of
from tests.support.server import ModelServer, request_text
from tests.support.skillopt import answer, decisions, make_tasks, optimizer, propose, target
from tests.support.usage import work_done

BLANK = Skill("jobs", "Does jobs.", metadata={"always": "true"})
TOPICS = ("amber", "birch", "cedar", "delta", "ember", "flint", "grove", "heron", "inlet")
LONG = {"epochs": 3, "batch_size": 4, "proposals": 4}  # reaches every stage


def graph_for(run, **options):
    tasks = make_tasks()
    return skillopt_graph(run, tasks.train, tasks.val, ModelAgent(target()), optimizer(), BLANK, **options)


def test_it_streams_the_steps_of_the_paper_in_order(out):
    with Run(out) as run:
        nodes = [name for update in graph_for(run).stream({}) for name in update]
    assert nodes[:8] == ["begin", "roll_out", "reflect", "merge", "rank", "apply", "validate", "settle"]


def test_without_our_departures_the_graph_is_the_papers(out):
    papers, ours = ({*builder.nodes} for builder in (build(), build(DEPARTURES)))
    assert ours - papers == {"revisit", "consolidate", "second_look", "retry", "approve", "prune"}
    with Run(out) as run:
        method = SkillOpt(optimizer(), OptimizeSettings.of("paper"))
        job = Job(method, run, run.budget, make_tasks(), [ModelAgent(target())], [BLANK])
        assert with_context(build().compile(), job).invoke({}) == job.graph().invoke({})


async def test_nested_it_keeps_to_its_share_its_prefix_and_its_companions(out):
    companion = Skill("fixed", "Stays.", "use amber", metadata={"always": "true"})
    async with Run(out, max_rollouts=1000) as run:
        inner = graph_for(run, companions=[companion], max_rollouts=36, prefix="a/")
        parent = StateGraph(SkillOptOutput).add_node("refine", inner).add_edge(START, "refine").compile()
        outcome = await parent.ainvoke({})
        body = run.store.skill(outcome["skill"]).body
        assert outcome["rollouts"] == run.budget.rollouts <= 36
        assert "use" in body and "amber" not in body
        assert run.store.records("update")["a/update-0"]["score"] == 0.25


async def test_resumed_in_a_new_run_it_still_keeps_to_its_share(tmp_path):
    config, saver = {"configurable": {"thread_id": "1"}}, InMemorySaver()
    async with Run(tmp_path / "whole") as run:
        unbroken = await graph_for(run, max_rollouts=36).ainvoke({})
    async with Run(tmp_path / "broken") as run:
        await graph_for(run, max_rollouts=36, checkpointer=saver).ainvoke(
            {}, config, interrupt_after=["settle"]
        )
    async with Run(tmp_path / "broken") as run:
        assert await graph_for(run, max_rollouts=36, checkpointer=saver).ainvoke(None, config) == unbroken


async def test_a_share_too_small_for_one_update_spends_nothing(out):
    async with Run(out) as run:
        outcome = await graph_for(run, max_rollouts=23).ainvoke({})
    assert outcome == {
        "skill": BLANK.version,
        "stop_reason": "the budget of rollouts is spent",
        "rollouts": 0,
    }


async def test_a_time_limit_ends_a_call_that_hangs(out):
    tasks, stuck = make_tasks(), Scripted(script=lambda _: asyncio.Event().wait(), model="stuck")
    async with Run(out, max_seconds=0.5) as run:
        outcome = await skillopt_graph(
            run, tasks.train, tasks.val, ModelAgent(target()), stuck, BLANK
        ).ainvoke({})
    assert (outcome["skill"], outcome["stop_reason"]) == (BLANK.version, "the budget of time is spent")


async def test_the_interrupt_shows_a_diff_and_asks_again_after_a_bad_answer(out):
    config = {"configurable": {"thread_id": "1"}}
    async with Run(out) as run:
        graph = graph_for(run, approval=True, checkpointer=InMemorySaver())
        [question] = (await graph.ainvoke({}, config))["__interrupt__"]
        assert "+use " in question.value["diff"] and question.value["after"] > question.value["before"]
        assert (await graph.ainvoke(Command(resume=7), config))["__interrupt__"][0].value == question.value
        await graph.ainvoke(Command(resume=False), config)
    assert decisions(out)[0] == ("step", "refused")


@pytest.mark.parametrize(
    ("reply", "first", "body"),
    [
        (False, ("step", "refused"), None),
        ("use amber, please", ("change", "accepted"), "use amber, please"),
        ("poison", ("change", "rejected"), None),
    ],
)
async def test_a_person_may_refuse_or_change_an_update_and_a_change_is_gated(out, reply, first, body):
    options = {"approve": lambda update: reply, "settings": {"epochs": 1}, "out": out}
    result = await aoptimize(make_tasks(), target(), optimizer=optimizer(), **options)
    assert decisions(out) == [first]
    assert [skill.body for skill in result.skills] == ([body] if body else [])


async def test_approval_may_be_async_and_must_give_an_answer(out):
    async def agree(update):
        return True

    with pytest.raises(InputError, match="True, False or a changed body"):
        await aoptimize(make_tasks(), target(), optimizer=optimizer(), approve=lambda _: None, out=out)
    assert (await aoptimize(make_tasks(), target(), optimizer=optimizer(), approve=agree, out=out)).score == 1


def summary(result, out):
    usage = work_done(result["usage"])
    report = (Path(out) / "edit_apply_report.json").read_text()
    return result["score"], result["stop_reason"], usage, report, (Path(out) / "best_skill.md").read_text()


async def broken_run(out, preset, stop_at=None, checkpointer=None):
    """Returns the result, or None if it was stopped, and the calls that were answered."""
    answered = []

    async def reply(messages):
        text = text_of(messages)
        await asyncio.sleep(0.001 * (hash((text, stop_at)) % 3))  # another order of arrival each time
        if stop_at is not None and len(answered) >= stop_at:
            raise FatalError("stopped")
        answered.append(text)
        return answer(text) if messages[-1].text.startswith("Job") else propose(text)

    options = {"preset": preset, "settings": LONG, "max_rollouts": 200, "checkpointer": checkpointer}
    try:
        result = await aoptimize(make_tasks(8, 9, 6, TOPICS), Scripted(script=reply), out=out, **options)
    except FatalError:
        return None, answered
    return summary(result.to_json(), out), answered


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize("preset", ["default", "paper"])
async def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one(tmp_path, preset, checkpoints):
    unbroken, all_calls = await broken_run(tmp_path / "whole", preset)
    assert {"step", "slow"} <= {stage for stage, _ in decisions(tmp_path / "whole")}
    result, calls = None, []
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "checkpoints")) as saver:
        while result is None:
            result, answered = await broken_run(
                tmp_path / "broken", preset, 19, saver if checkpoints else None
            )
            calls += answered
    assert result == unbroken
    assert set(calls) == set(all_calls)


COMMAND = f"""
import json, sys
from openclaw_skill.graphs.skillopt import optimize
from tests.support.skillopt import make_tasks
result = optimize(make_tasks(8, 9, 6, {TOPICS}), sys.argv[1], settings={LONG}, concurrency=4, out=sys.argv[2])
print(json.dumps(result.to_json()))
"""


def test_after_kill_9_only_the_calls_in_flight_are_repeated(tmp_path):
    kills, process = [], None

    def script(request):
        text = request_text(request)
        if kills and kills[0] in text:
            kills.pop(0)
            process.kill()
        return answer(text) if request["messages"][-1]["content"].startswith("Job") else propose(text)

    def run(out):
        nonlocal process
        command = [sys.executable, "-c", COMMAND, server.spec(), str(out)]
        process = subprocess.Popen(command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE)
        return process.communicate()[0]

    with ModelServer(script) as server:
        unbroken = summary(json.loads(run(tmp_path / "whole")), tmp_path / "whole")
        needed = len(server.requests)
        kills += ["lasting guidance", "Job test-3"]
        assert [run(tmp_path / "killed") for _ in range(2)] == [b"", b""]
        assert summary(json.loads(run(tmp_path / "killed")), tmp_path / "killed") == unbroken
        assert len(server.requests) - 2 * needed <= 2 * 4
