"""A task answers the interrupts of a graph, which is tested as it is."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from openclaw_skill import InputError, Task
from openclaw_skill.tasks import ToolCalls
from tests.support.apps import chain
from tests.support.models import Scripted, tool_call
from tests.support.talking import attempt_once, calls_in


def payer(paid, mode="batched", amounts=(5,), middleware=()):
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid."

    def script(messages):
        calls = [tool_call("pay", amount=amount).tool_calls[0] for amount in amounts]
        return messages[-1].text if messages[-1].type == "tool" else AIMessage("", tool_calls=calls)

    approval = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
    return create_agent(Scripted(script=script), [pay], middleware=[approval, *middleware])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("approve", [5]),
        (True, [5]),
        ("reject", []),
        (False, []),
        ({"type": "reject", "message": "No."}, []),
        ({"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 2}}}, [2]),
    ],
)
def test_the_middleware_gets_the_tasks_decision(mode, answer, expected, tmp_path):
    paid = []
    task = Task("Pay.", interrupts=answer, verifier=ToolCalls({"name": "pay", "args": {"amount": 5}}))
    rollout, messages = attempt_once(tmp_path, task, agent=payer(paid, mode))
    assert (paid, rollout.score, calls_in(messages)) == (expected, 1, ["pay"])
    assert [m.type for m in messages] == ["human", "ai", "tool", "system", "ai"]


def test_each_call_takes_one_answer_and_the_last_repeats_over_later_turns(tmp_path):
    paid = []
    task = Task("Pay.", "Paid.", followups=["Again."], interrupts=["reject", "approve"])
    attempt_once(tmp_path, task, agent=payer(paid, amounts=(1, 2)))
    assert sorted(paid) == [1, 2, 2]


def test_an_approval_is_answered_in_a_subagent_and_with_sync_middleware(tmp_path):
    paid = []
    inner = payer(paid, middleware=[wrap_model_call(lambda request, handler: handler(request))])
    graph = chain(MessagesState, inner, checkpointer=InMemorySaver())
    rollout, messages = attempt_once(tmp_path, Task("Pay.", "Paid.", interrupts="approve"), agent=graph)
    assert (paid, rollout.score) == ([5], 1)
    assert [m.text for m in messages if m.type == "human"] == ["Pay."]


def test_a_plain_interrupt_gets_the_value_as_it_is(tmp_path):
    def ask(state):
        return {"messages": [AIMessage(f"{interrupt('Who?')} {interrupt('How much?')['sum'] + 1}")]}

    task = Task("Go.", "Ann 4", interrupts=["Ann", {"sum": 3}])
    rollout, messages = attempt_once(tmp_path, task, agent=chain(MessagesState, ask))
    assert rollout.score == 1
    assert messages[1].text == 'The agent paused to ask: "Who?". The answer was: "Ann"'


def test_parallel_interrupts_and_the_functional_api(tmp_path):
    builder = StateGraph(MessagesState)
    for name in "ab":
        builder.add_node(name, lambda _: {"messages": [AIMessage(interrupt("?"))]}).add_edge(START, name)
    task = Task("Go.", "fine", interrupts="fine")
    assert attempt_once(tmp_path / "a", task, agent=builder)[0].score == 1

    @entrypoint(checkpointer=InMemorySaver())
    def flow(question: str) -> str:
        return interrupt(question)

    assert attempt_once(tmp_path / "b", task, agent=flow)[0].score == 1


@pytest.mark.parametrize(("answer", "score"), [("approve", 1), ("reject", 0)])
def test_a_breakpoint_is_passed_only_if_approved(answer, score, tmp_path):
    graph = chain(
        MessagesState, lambda _: {}, lambda _: {"messages": [AIMessage("sent")]}, interrupt_before=["n1"]
    )
    assert attempt_once(tmp_path, Task("Go.", "sent", interrupts=answer), agent=graph)[0].score == score


def test_a_graph_that_never_stops_asking_runs_out_of_turns(tmp_path):
    def nag(_):
        while interrupt("Sure?") != "yes":
            pass

    task = Task("Go.", "x", interrupts="no", max_turns=3)
    assert attempt_once(tmp_path, task, agent=chain(MessagesState, nag))[0].stop == "turns"


def test_what_cannot_be_answered_is_refused(tmp_path):
    with pytest.raises(InputError, match='write "approve"'):
        attempt_once(tmp_path, Task("Pay.", "x", interrupts="perhaps"), agent=payer([]))
    graph = payer([])
    with pytest.raises(InputError, match="pass the graph itself"):
        task = Task("Pay.", "x", interrupts="approve")
        attempt_once(tmp_path, task, agent=lambda messages: graph.invoke({"messages": messages}))
