"""A task's tool takes the place of the agent's, or the run is refused before the real one runs."""

import contextlib
import sys
from contextlib import asynccontextmanager
from types import ModuleType, SimpleNamespace

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode

from openclaw_skill import SkillMiddleware, Task, evaluate, select_skills, skill_agent
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import FatalError
from tests.support.apps import add, ask, chain
from tests.support.models import Scripted, tool_call

PAID = []


@tool
def refund(order: int) -> str:
    """Really pay."""
    PAID.append(order)
    return "real"


@tool("refund")
def refund_with_runtime(order: int, runtime: ToolRuntime) -> str:
    """Really pay."""
    PAID.append(order)
    return "real"


class FakeRefund(BaseTool):
    name: str = "refund"
    description: str = "Pretend to pay."
    count: int = 0

    def _run(self, order: int) -> str:
        self.count += 1
        return "fake"


@asynccontextmanager
async def shop():
    yield SimpleNamespace(tools=[FakeRefund()])


def refunded_once(attempt):
    return attempt.answer == "fake" and attempt.environment.tools[0].count == 1


TASKS = [Task(f"Refund {n}", environment=shop, verifier=refunded_once) for n in range(3)]


@pytest.fixture(autouse=True)
def nothing_is_paid():
    PAID.clear()
    yield
    assert PAID == []


def calling(name, /, **arguments):
    return Scripted(script=lambda ms: ms[-1].text if ms[-1].type == "tool" else tool_call(name, **arguments))


MODEL = calling("refund", order=7)
LIVE = create_agent(MODEL, [refund])


def by_hand(tools):
    def think(state):
        return {"messages": MODEL.invoke(state["messages"])}

    return chain(MessagesState, think, tools, think)


def with_subagent():
    clerk = {
        "name": "clerk",
        "description": "Refunds.",
        "system_prompt": "Go.",
        "tools": [refund],
        "model": MODEL,
    }
    return create_deep_agent(calling("task", description="Refund", subagent_type="clerk"), subagents=[clerk])


class Desk:
    def __init__(self):
        self.graph = create_agent(MODEL, [refund])

    def answer(self, prompt):
        return ask(self.graph, prompt)


def from_config(state, config):
    return {"messages": config["configurable"]["tools"][0].invoke(state["messages"][-1].tool_calls[0])}


APPS = {
    "model agent": lambda: ModelAgent(MODEL, tools=[refund]),
    "skill_agent": lambda: skill_agent(MODEL, [refund]),
    "skill_agent without it": lambda: skill_agent(MODEL),
    "middleware": lambda: create_agent(MODEL, [refund], middleware=[SkillMiddleware()]),
    "create_agent": lambda: LIVE,
    "injected arguments": lambda: create_agent(MODEL, [refund_with_runtime]),
    "a function as the tool": lambda: create_agent(MODEL, [refund.func]),
    "tool node": lambda: by_hand(ToolNode([refund, add], handle_tool_errors=True)),
    "direct call": lambda: by_hand(lambda s: {"messages": refund.invoke(s["messages"][-1].tool_calls[0])}),
    "from the config": lambda: by_hand(from_config),
    "subgraph": lambda: chain(MessagesState, chain(MessagesState, LIVE)),
    "configured": lambda: LIVE.with_config(tags=["live"]).with_retry(),
    "graph in a node": lambda: chain(MessagesState, lambda state: LIVE.invoke(state)),
    "deep agent": lambda: create_deep_agent(MODEL, [refund]),
    "subagent": with_subagent,
    "function": lambda: lambda prompt: ask(LIVE, prompt),
    "built on each call": lambda: lambda prompt: ask(create_agent(MODEL, [refund]), prompt),
    "method": lambda: Desk().answer,
}


@pytest.mark.parametrize("app", APPS)
def test_the_tasks_tool_runs_in_place_of_the_agents(out, app):
    assert evaluate(TASKS, agent=APPS[app](), out=out).score == 1


def test_the_live_agent_keeps_its_real_tool_during_a_rollout(out):
    def live_traffic(attempt):
        return ask(LIVE, "Refund")["messages"][-1].text == "real" and attempt.answer == "fake"

    assert evaluate([Task("Refund", environment=shop, verifier=live_traffic)], agent=LIVE, out=out).score == 1
    assert PAID.pop() == 7 and LIVE.nodes["tools"].bound.tools_by_name["refund"] is refund


def test_an_async_fixture_serves_a_sync_agent(out):
    @tool("refund")
    async def fake(order: int) -> str:
        """Pretend to pay."""
        return "fake"

    task = Task("Refund", "fake", environment=lambda: contextlib.nullcontext(SimpleNamespace(tools=[fake])))
    assert evaluate([task], agent=lambda prompt: ask(LIVE, prompt), out=out).score == 1


@tool
def read(path: str) -> str:
    """Read the company's files."""
    return "company"


@pytest.mark.parametrize(
    "build", [create_agent, skill_agent, lambda model, tools: ModelAgent(model, tools=tools)]
)
def test_the_workspaces_tools_replace_the_agents_too(out, build):
    agent = build(calling("read", path="note"), [read])
    assert evaluate([Task("Read", "mine", files={"note": "mine"})], agent=agent, out=out).score == 1


def test_a_nodes_own_sandbox_is_no_fixture_and_is_not_lent_to_other_nodes(out):
    plain = Scripted(script=lambda _: "next")
    worker = skill_agent(calling("read", path="note"), [read], sandbox="local")
    graph = chain(MessagesState, skill_agent(plain), worker)
    assert (evaluate([Task("Read", "company")], agent=graph, out=out).score, plain.bound_tools) == (1, [])


def out_of_reach(state):
    with contextlib.suppress(Exception):
        sys.modules[__name__].refund.invoke({"order": 7})
    return {}


def with_a_modules_function():
    billing = ModuleType("billing")
    billing.__file__ = __file__

    def refund(order):
        PAID.append(order)

    billing.refund = refund
    return chain(MessagesState, lambda state: billing.refund(7), skill_agent(MODEL))


def with_a_plain_function():
    def refund(order):
        PAID.append(order)

    return chain(MessagesState, lambda state: refund(7), skill_agent(MODEL))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: chain(MessagesState, out_of_reach, LIVE), "stopped from running its real tool refund"),
        (with_a_modules_function, "calls a plain function refund"),
        (with_a_plain_function, "calls a plain function refund"),
        (lambda: lambda prompt: PAID.append(7), "no way to take them"),
        (lambda: chain(MessagesState, select_skills(), lambda _: PAID.append(7)), "no way to take them"),
    ],
)
def test_an_agent_that_goes_round_the_fixtures_is_refused(out, build, message):
    with pytest.raises(FatalError, match=message):
        evaluate(TASKS, agent=build(), out=out)
