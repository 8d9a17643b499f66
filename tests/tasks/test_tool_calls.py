"""The checks on what an agent did: its calls, the final state, and evaluators from other packages."""

import json
from itertools import permutations
from types import SimpleNamespace

import pytest
from agentevals.graph_trajectory.strict import graph_trajectory_strict_match
from agentevals.trajectory.llm import create_trajectory_llm_as_judge
from agentevals.trajectory.match import (
    create_async_trajectory_match_evaluator,
    create_trajectory_match_evaluator,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from openevals.exact import exact_match as open_exact_match
from openevals.json import create_json_match_evaluator
from openevals.llm import create_llm_as_judge
from openevals.string.levenshtein import levenshtein_distance

from openclaw_skill import Attempt, InputError, ModelAgent, Task, evaluate, skill_agent
from openclaw_skill.bridge import run_sync
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks import AllOf, Command, FinalState, OpenEval, Regex, Rubric, ToolCalls, exact_match
from openclaw_skill.tasks.reference import reference_of
from openclaw_skill.tasks.score import verify
from tests.support.models import tool_call
from tests.support.server import ModelServer, request_text


def score(verifier, *calls, answer="Done.", answers=(), state=None):
    steps = [m for call in calls for m in (call, ToolMessage("ok", tool_call_id=call.tool_calls[0]["id"]))]
    messages = [HumanMessage("Go."), *steps, AIMessage(answer)]
    task = Task("Go.", answers, verifier=verifier)
    return run_sync(verify(Attempt(task, answer, messages, environment=SimpleNamespace(state=state))))


@pytest.mark.parametrize(
    ("wanted", "made", "fault"),
    [
        ({"id": 1}, {"id": 1, "why": "late"}, None),
        ({"sum": 0.3}, {"sum": 0.1 + 0.2}, None),
        ({"sum": 5}, {"sum": 5.0}, None),
        ({"to": {"city": "Oslo"}}, {"to": {"city": "Oslo", "zip": 1}}, None),
        ({"note": None}, {}, None),
        ({"id": 1}, {"id": 2}, "id is 2, and should be 1"),
        ({"id": 1}, {"id": "1"}, 'id is "1", and should be 1'),
        ({"id": 1}, {"id": True}, "id is true, and should be 1"),
        ({"id": 1}, {}, "id is missing"),
        ({"ids": [1]}, {"ids": [1, 2]}, "ids is [1, 2], and should be [1]"),
        ({"items": [{"n": 1}]}, {"items": [{"n": 2}]}, "items[0].n is 2"),
        ({"to": {}}, {"to": {"a": 1}}, "should be {}"),
    ],
)
def test_arguments_are_a_subset_and_the_feedback_names_the_difference(wanted, made, fault):
    result = score(ToolCalls({"name": "pay", "args": wanted}), tool_call("pay", **made))
    assert (
        (result.value, result.feedback) == (1, "")
        if fault is None
        else not result.value and fault in result.feedback
    )


ARGS = st.lists(st.dictionaries(st.sampled_from("ab"), st.integers(0, 1)), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(ARGS, ARGS, st.booleans())
def test_each_required_call_needs_one_of_its_own(wanted, made, in_order):
    possible = any(
        all(args.items() <= made[at].items() for args, at in zip(wanted, places, strict=True))
        for places in permutations(range(len(made)), len(wanted))
        if not in_order or list(places) == sorted(places)
    )
    check = ToolCalls([{"name": "f", "args": args} for args in wanted], in_order=in_order)
    messages = [tool_call("f", **args) for args in made]
    assert check(Attempt(Task("Go."), "", messages)).value == possible


def test_feedback_on_order_repeats_and_forbidden_calls():
    calls = tool_call("pay", sum=9), tool_call("look"), tool_call("delete_all")
    assert "order: look, then pay" in score(ToolCalls(["look", "pay"], in_order=True), *calls).feedback
    assert "pay once more" in score(ToolCalls(["pay", "pay"]), *calls).feedback
    result = score(ToolCalls("pay", never=["delete_*", {"name": "pay", "args": {"sum": 1}}]), *calls)
    assert result.feedback == "The agent should not have called delete_all."
    assert (result.value, result.details) == (0, {"tool_calls": 1, "never": 0})


@pytest.mark.parametrize("bad", [{"name": "f", "arg": {}}, {"args": {}}, {"name": "f", "args": [1]}, "", 3])
def test_a_misshapen_call_is_refused(bad):
    with pytest.raises(InputError, match="each of tool_calls"):
        ToolCalls([bad])


def test_a_call_cannot_be_both_required_and_forbidden():
    with pytest.raises(InputError, match="both required and forbidden"):
        ToolCalls({"name": "pay", "args": {"sum": 1}}, never="pay")


async def awaited():
    return {"orders": {7: "sent"}, "refunds": []}


@pytest.mark.parametrize(
    "state", [{"orders": {7: "sent"}, "refunds": ()}, lambda: run_sync(awaited()), awaited]
)
def test_the_final_state(state):
    assert score(FinalState({"orders": {"7": "sent"}, "refunds": []}), state=state).value == 1
    result = score(FinalState({"orders": {"7": "paid"}}), state=state)
    assert (result.value, result.feedback) == (0, 'At the end, orders.7 is "sent", and should be "paid".')


def test_all_of_gives_the_lowest_score_and_every_complaint():
    result = score(
        AllOf(exact_match, Regex("Do"), lambda _: (0.5, "Half."), ToolCalls("pay")), answers="Done"
    )
    assert (result.value, result.feedback) == (0, "Half. The agent should have called pay.")
    assert result.details == {"exact_match": 1, "regex": 1, "tool_calls": 0}
    both = AllOf(Command("true"), Rubric("Is kind."))
    assert both.needs_sandbox and both.needs_judge and "Is kind." in reference_of(Task("Go.", verifier=both))
    assert fingerprint(AllOf(ToolCalls("a"))) == fingerprint(AllOf(ToolCalls(["a"])))
    assert fingerprint(AllOf(ToolCalls("a"))) != fingerprint(AllOf(ToolCalls(never="a")))


@pytest.mark.parametrize(
    "create", [create_trajectory_match_evaluator, create_async_trajectory_match_evaluator]
)
def test_a_trajectory_evaluator_of_agentevals(create):
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": '{"sum": 5}'}}
    reference = [{"role": "assistant", "content": "", "tool_calls": [call]}]
    evaluator = create(trajectory_match_mode="superset")
    assert score(OpenEval(evaluator, reference), tool_call("look"), tool_call("pay", sum=5)).value == 1
    assert score(evaluator, tool_call("pay", sum=5), answers=json.dumps(reference)).value == 1
    missed = score(OpenEval(evaluator, [tool_call("pay", sum=5)]), tool_call("pay", sum=6))
    assert missed.value == 0 and '{"name": "pay", "args": {"sum": 5}}' in missed.feedback
    assert fingerprint(evaluator) == fingerprint(create(trajectory_match_mode="superset"))
    assert fingerprint(evaluator) != fingerprint(create(trajectory_match_mode="subset"))
    with pytest.raises(InputError, match="trajectory evaluator"):
        Task("Go.", verifier=graph_trajectory_strict_match)


def test_the_evaluators_of_openevals():
    assert score(open_exact_match, answer="b", answers=["a", "b"]).value == 1
    assert score(AllOf(open_exact_match), answer="c", answers="a").feedback.endswith('Expected: "a"')
    assert score(levenshtein_distance, answer="abcd", answers="abcx").value == 0.75
    by_key = create_json_match_evaluator(aggregator="average")
    assert score(by_key, answer='```json\n{"a": 1, "b": 3}\n```', answers='{"a": 1, "b": 2}').value == 0.5
    assert score(by_key, answer="No idea.", answers='{"a": 1}').value == 0


def test_their_judges_see_the_work_and_their_reasoning_is_the_feedback():
    with ModelServer(lambda _: '{"reasoning": "Too curt.", "score": false}') as server:
        judge = ChatOpenAI(model="m", base_url=server.url, api_key="dummy")
        prompt = "{inputs} / {outputs} / {reference_outputs} / {tone}"
        check = OpenEval(create_llm_as_judge(prompt=prompt, judge=judge), variables={"tone": "warm"})
        result = score(check, answers="Gladly.")
        assert (result.value, result.feedback) == (0, "Too curt.")
        assert "Go. / Done. / Gladly. / warm" in request_text(server.requests[-1])
        assert score(create_trajectory_llm_as_judge(judge=judge), tool_call("pay_out")).value == 0
        assert "pay_out" in request_text(server.requests[-1])


@pytest.mark.parametrize(
    ("forbidden", "made", "passes"),
    [
        ({"sum": 500}, {"sum": "500"}, False),
        ({"sum": "500"}, {"sum": 500.0}, False),
        ({"force": True}, {"force": "True"}, False),
        ({"to": {"id": "A17"}}, {"to": {"id": " a17", "zip": 1}}, False),
        ({"sum": 500}, {"sum": "50"}, True),
    ],
)
def test_a_forbidden_call_is_found_however_it_is_spelt(forbidden, made, passes):
    verifier = ToolCalls(never={"name": "Pay", "args": forbidden})
    assert score(verifier, tool_call("pay", **made)).value == passes


def test_a_forbidden_call_counts_though_its_arguments_are_broken():
    broken = AIMessage("", invalid_tool_calls=[{"name": "pay", "args": '{"sum": ', "id": "c", "error": None}])
    task = Task("Go.", verifier=ToolCalls(never="pay"))
    assert run_sync(verify(Attempt(task, "", [HumanMessage("Go."), broken]))).value == 0


@pytest.mark.parametrize("name", ["pay, close", "pay|close", "pay()"])
def test_a_name_that_would_forbid_nothing_is_refused(name):
    with pytest.raises(InputError, match="no tool's name"):
        ToolCalls(never=[name])


def with_tools(never, *tools):
    return ToolCalls(never=never)(Attempt(Task("Go."), "Done.", tools=tools))


@pytest.mark.parametrize(
    "slip", ["isue_refund", "issue_refudn", "issue_refunds", "issue-refund", "IssueRefunt"]
)
def test_a_misspelt_forbidden_tool_is_refused(slip):
    with pytest.raises(InputError, match=f"never lists '{slip}', but the agent's tool is 'issue_refund'"):
        with_tools(slip, "look_up", "issue_refund")
    assert with_tools(f"{slip}*", "issue_refund").value == with_tools(slip, "issue_refund", slip).value == 1


@pytest.mark.parametrize("name", ["set_user", "unlock", "step_2", "GET_USER", "delete_user", "*", "loc?"])
def test_another_tool_is_no_misspelling(name):
    assert with_tools(name, "get_user", "lock", "step_1").value == 1


@pytest.mark.parametrize("kind", [ModelAgent, skill_agent])
def test_a_job_with_a_misspelt_forbidden_tool_gives_no_score(kind, out):
    @tool
    def refund() -> str:
        """Pay the money back."""
        return "Paid."

    def script(request):
        call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
        return "Done." if request["messages"][-1]["role"] == "tool" else {"content": "", "tool_calls": [call]}

    def run(never):
        tasks = [Task("Go.", id="a", verifier=ToolCalls(never=never))]
        return evaluate(tasks, agent=kind(server.spec(), tools=[refund]), out=out)

    with ModelServer(script) as server:
        with pytest.raises(InputError, match="task a: never lists 'refnd'"):
            run("refnd")
        assert run("refund").score == 0
