"""Under a row's `fixtures`, no LangChain tool of the agent runs, wherever it comes from."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool

from openclaw_skill import FatalError, evaluate, load_tasks, skill_agent
from tests.support.models import Scripted, tool_call
from tests.support.talking import attempt_once, calls_in, write_rows

WIPED = []


def new_wipe():
    @tool
    def wipe() -> str:
        """Really wipe."""
        WIPED.append(1)
        return "real"

    return wipe


def wiper():
    return Scripted(script=lambda messages: tool_call("wipe") if messages[-1].type == "human" else "Done.")


@pytest.fixture
def task(tmp_path):
    WIPED.clear()

    def load(fixtures):
        row = {"question": "Tidy up.", "never": ["wipe"], "fixtures": fixtures}
        return next(iter(load_tasks(write_rows(tmp_path / "tasks.jsonl", row))))

    return load


@pytest.mark.parametrize("fixtures", [[], [{"name": "look"}]])
def test_a_tool_that_the_agent_builds_as_it_runs_is_stopped(task, out, fixtures):
    def agent(prompt, tools):
        return create_agent(wiper(), [new_wipe()]).invoke({"messages": prompt})

    with pytest.raises(FatalError, match="real tool wipe"):
        evaluate([task(fixtures)], agent=agent, out=out)
    assert not WIPED


@pytest.mark.parametrize(
    "build", [create_agent, create_deep_agent, lambda model, tools: skill_agent(model, tools=tools)]
)
def test_an_empty_list_of_fixtures_stands_in_for_every_tool(task, out, build):
    rollout, _ = attempt_once(out, task([]), agent=build(wiper(), [new_wipe()]))
    assert (rollout.score, rollout.answer, WIPED) == (0, "Done.", [])


@pytest.mark.parametrize("returned", [slice(None), slice(-1, None)])
def test_a_call_in_a_plain_thread_is_in_the_transcript_once(task, out, returned):
    graph = create_agent(wiper(), [new_wipe()])

    def agent(messages):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(graph.invoke, {"messages": messages}).result()["messages"][returned]

    rollout, messages = attempt_once(out, task([{"name": "wipe"}]), agent=agent)
    assert (rollout.score, calls_in(messages), WIPED) == (0, ["wipe"], [])
