"""Calls count wherever in a user's agent they are made, and once each."""

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from openclaw_skill import Skill, Task, skill_agent
from openclaw_skill.tasks import ToolCalls
from tests.support.apps import add, chain
from tests.support.models import Scripted, tool_call
from tests.support.talking import attempt_once, calls_in

TASK = Task("Add.", verifier=ToolCalls({"name": "add", "args": {"a": 1}}))


def calling(name, **args):
    """With the same id every time, as some servers give."""
    call = {"name": name, "args": args, "id": "call_0"}
    return Scripted(script=lambda m: m[-1].text if m[-1].type == "tool" else AIMessage("", tool_calls=[call]))


def test_a_subgraph_that_returns_only_its_answer(tmp_path):
    worker = skill_agent(calling("add", a=1, b=2), [add], skills=[Skill("sums", "For all.", "Add up.")])
    graph = chain(MessagesState, lambda state: {"messages": worker.invoke(state)["messages"][-1:]})
    rollout, messages = attempt_once(tmp_path, TASK, agent=graph)
    assert (rollout.score, rollout.answer) == (1, "3")
    assert [m.type for m in messages] == ["human", "ai", "tool", "ai"]
    assert "sums" in messages[1].response_metadata["skills"]  # or the optimizer would pass over the step


def test_a_subagent_behind_a_tool(tmp_path):
    worker = create_agent(calling("add", a=1, b=2), [add])

    @tool
    def delegate(job: str) -> str:
        """Hand it over."""
        return worker.invoke({"messages": job})["messages"][-1].text

    rollout, messages = attempt_once(
        tmp_path, TASK, agent=create_agent(calling("delegate", job="x"), [delegate])
    )
    assert (rollout.score, rollout.answer, calls_in(messages)) == (1, "3", ["delegate", "add"])


def test_a_deep_agents_subagent(tmp_path):
    worker = {"name": "adder", "description": "Adds.", "system_prompt": "Add.", "tools": [add]}
    lead = calling("task", description="x", subagent_type="adder")
    agent = create_deep_agent(lead, subagents=[{**worker, "model": calling("add", a=1, b=2)}])
    rollout, messages = attempt_once(tmp_path, Task("Add.", verifier=ToolCalls(never="add")), agent=agent)
    assert (rollout.score, calls_in(messages)) == (0, ["task", "add"])


def test_calls_that_code_makes_even_after_the_answer(tmp_path):
    graph = chain(
        MessagesState,
        lambda _: {"messages": [tool_call("add", a=5, b=5)]},
        ToolNode([add]),
        lambda _: {"messages": [AIMessage("Done.")]},
        lambda _: add.invoke({"a": 1, "b": 1}) and {},
    )
    rollout, messages = attempt_once(tmp_path, TASK, agent=graph)
    assert (rollout.score, rollout.answer) == (1, "Done.")
    assert [m.text for m in messages if m.type == "tool"] == ["10", "2"] and len(calls_in(messages)) == 2


def test_a_tool_that_interrupts_is_one_call(tmp_path):
    @tool
    def confirm(what: str) -> str:
        """Ask."""
        return interrupt(what)

    by_code = chain(MessagesState, lambda _: {"messages": [AIMessage(confirm.invoke({"what": "x"}))]})
    for name, graph in {
        "code": by_code,
        "model": create_agent(calling("confirm", what="x"), [confirm]),
    }.items():
        rollout, messages = attempt_once(tmp_path / name, Task("Go.", "ok", interrupts="ok"), agent=graph)
        assert (rollout.score, calls_in(messages)) == (1, ["confirm"])


def test_hidden_steps_do_not_reach_the_agent_on_its_next_turn(tmp_path):
    seen = []

    def agent(messages):
        seen.append([message.type for message in messages])
        return str(add.invoke({"a": 1, "b": 1}))

    _, messages = attempt_once(tmp_path, Task("Add.", "2", followups=["Again."]), agent=agent)
    assert seen[-1] == ["human", "ai", "human"] and calls_in(messages) == ["add", "add"]
