"""History, follow-ups and simulated users, for each kind of agent."""

import operator
from dataclasses import replace
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from openclaw_skill import InputError, Skill, StagedAgent, Task, evaluate, load_tasks, optimize, skill_agent
from openclaw_skill.agents import Agent
from openclaw_skill.errors import ContextOverflow, FatalError
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.tasks import SimulatedUser, TaskSet, ToolCalls
from openclaw_skill.tasks.simulated_user import STOP
from tests.support.apps import PDF, REFUNDS, chain
from tests.support.models import Scripted, text_of, tool_call
from tests.support.talking import attempt_once

HISTORY = [("user", "My parcel is late."), ("assistant", "Which colour is it?")]
AGENTS = {
    "model": lambda model: model,
    "staged": StagedAgent,
    "graph": create_agent,
    "graph with memory": lambda model: create_agent(model, checkpointer=InMemorySaver()),
    "skill_agent": skill_agent,
    "function of messages": lambda model: lambda messages: model.invoke(messages),
    "function of text": lambda model: lambda prompt: model.invoke(prompt).text,
}


def clerk():
    return Scripted(script=lambda m: "Found 7781." if "7781" in text_of(m) else "Its number?", model="clerk")


def customer():
    def script(messages):
        said = text_of(messages).partition("The conversation so far")[2]
        return STOP if "Found" in said else "It is 7781." if said else "Hello, where is it?"

    return Scripted(script=script, model="customer")


@pytest.mark.parametrize("kind", AGENTS)
def test_the_agent_gets_the_history_then_the_prompts_then_what_the_user_tells_it(kind, tmp_path):
    model, player = clerk(), customer()
    user = SimulatedUser("Find your parcel.", {"number": 7781}, model=player)
    task = Task("Red.", "Found 7781.", history=HISTORY, followups=["Hurry."], user=user)
    rollout, messages = attempt_once(tmp_path, task, agent=AGENTS[kind](model))
    said = ["My parcel is late.", "Which colour is it?", "Red.", "Its number?", "Hurry.", "Its number?"]
    assert [message.text for message in messages] == [*said, "It is 7781.", "Found 7781."]
    assert rollout.score == 1
    last = text_of(model.calls[-1])
    assert [last.count(text) for text in said] == [1, 1, 1, 2, 1, 2]
    assert "Find your parcel" not in last
    assert {(row[0], row[1], row[2]) for row in rollout.usage if row[1] == "user"} == {
        ("customer", "user", 2)
    }
    assert sum(row[2] for row in rollout.usage if row[1] == "target") == 3


@pytest.mark.parametrize("kind", ["model", "graph", "function of text"])
def test_without_a_prompt_the_user_speaks_first_and_its_goal_stays_private(kind, tmp_path):
    model, task = clerk(), Task("", "Found 7781.", user="Find parcel 7781, but be coy.")
    rollout, messages = attempt_once(tmp_path, task, agent=AGENTS[kind](model), judge=customer())
    assert rollout.score == 1 and messages[0].text == "Hello, where is it?"
    assert not any("coy" in text_of(call) for call in model.calls)


def test_after_a_history_the_skills_are_still_in_the_system_prompt(tmp_path):
    model = clerk()
    skill = Skill("polite", "Use for every request.", "Be polite.")
    attempt_once(tmp_path, Task("Red.", "x", history=HISTORY), model, skills=[skill])
    assert [(m.type, m.text) for m in model.calls[-1][::3]] == [("system", "Be polite."), ("human", "Red.")]


def test_nothing_in_the_history_counts_as_the_agents_work(tmp_path):
    call = tool_call("refund")
    history = [
        ("user", "Hi"),
        call,
        {"role": "tool", "content": "", "tool_call_id": call.tool_calls[0]["id"]},
    ]
    task = Task("And?", "Done", history=[*history, AIMessage("Done")])
    assert attempt_once(tmp_path / "a", task, agent=lambda prompt: None)[0].score == 0
    assert attempt_once(tmp_path / "b", replace(task, verifier=ToolCalls("refund")), clerk())[0].score == 0
    assert attempt_once(tmp_path / "c", replace(task, verifier=ToolCalls(never="*")), clerk())[0].score == 1


def test_a_user_that_never_stops_is_cut_short_and_the_task_is_scored(tmp_path):
    user = SimulatedUser("Nag.", max_turns=2, model=Scripted(script=lambda _: "7781", model="nag"))
    rollout, messages = attempt_once(tmp_path, Task("Hi", "Found 7781.", user=user), clerk())
    assert (rollout.score, rollout.stop, len(messages)) == (1, "done", 6)


def overflow(_):
    raise ContextOverflow("too long")


@pytest.mark.parametrize("script", [overflow, lambda _: " "])
@pytest.mark.parametrize("kind", ["model", "graph"])
def test_a_failing_user_is_an_outage_and_no_fault_of_the_agent(kind, script, tmp_path):
    task = Task("Hi", "x", user=SimulatedUser("Ask.", model=Scripted(script=script, model="broken")))
    with pytest.raises(FatalError, match="no task could be scored: the simulated user"):
        attempt_once(tmp_path, task, agent=AGENTS[kind](clerk()))


def test_the_user_is_played_by_its_own_model_or_the_judge_or_the_agents(tmp_path):
    tasks, model = [Task("Hi", "x", user=SimulatedUser("Ask.", max_turns=1))], clerk()

    def player(tasks, *model, **options):
        usage = evaluate(tasks, *model, out=tmp_path, **options).usage["by_model"]
        return [row["model"] for row in usage if row["role"] == "user"]

    assert player(tasks, model) == player(tasks, model, agent=lambda prompt: "x") == ["clerk"]
    assert player(tasks, model, judge=customer()) == ["customer"]
    assert player(load_tasks(tasks, user_model=customer()), model, judge=model) == ["customer"]
    with pytest.raises(InputError, match="--user-model"):
        player(tasks, agent=lambda prompt: "x")


def test_a_graph_with_a_checkpointer_keeps_its_whole_state_between_turns(tmp_path):
    class Counting(MessagesState):
        turns: Annotated[int, operator.add]

    def count(state: Counting):
        return {"turns": 1, "messages": [AIMessage(f"turn {state['turns'] + 1}")]}

    builder = StateGraph(Counting, input_schema=MessagesState).add_node(count).add_edge(START, "count")
    saver = InMemorySaver()
    task = Task("a", "turn 3", followups=["b", "c"])
    assert attempt_once(tmp_path, task, agent=builder.compile(checkpointer=saver))[0].score == 1
    assert not saver.storage


def test_an_agent_class_that_reads_only_the_prompt_is_refused_a_conversation(tmp_path):
    class Deaf(Agent):
        name = identity = "deaf"

        async def run(self, episode):
            episode.messages.append(AIMessage(episode.task.prompt))

    with pytest.raises(InputError, match=r"episode\.requests"):
        evaluate([Task("Red.", "Red.", history=HISTORY)], agent=Deaf(), out=tmp_path)


def test_the_optimizer_reads_the_whole_conversation(tmp_path):
    user = SimulatedUser("Find your parcel.", "7781", model=customer())
    tasks = [Task(f"Red {n}.", history=HISTORY, user=user, verifier=ToolCalls("track")) for n in range(9)]
    optimizer = Scripted(script=lambda _: '{"edits": []}', model="optimizer")
    splits = TaskSet(tasks[:3], tasks[3:6], tasks[6:])
    optimize(splits, clerk(), optimizer=optimizer, preset="paper", settings={"epochs": 1}, out=tmp_path)
    shown = next(text for text in map(text_of, optimizer.calls) if "<case>" in text)
    parts = ["Agent, earlier: Which colour", "User: Red", "User: It is 7781.", "should have called track"]
    assert [part for part in [*parts, "Find your parcel."] if part not in shown] == []


def test_a_thread_whose_replies_have_no_ids_gives_each_once(tmp_path):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    graph = chain(Plain, lambda _: {"messages": [AIMessage("ok")]}, checkpointer=InMemorySaver())
    _, messages = attempt_once(tmp_path, Task("a", "ok", followups=["b"]), agent=graph)
    assert [message.text for message in messages] == ["a", "ok", "b", "ok"]


def test_a_prompt_that_matches_no_skill_gets_those_of_its_history(tmp_path):
    model, history = clerk(), [("user", "Merge these PDF documents."), ("assistant", "Now?")]
    attempt_once(tmp_path, Task("Yes.", "x", history=history), model, skills=[PDF, REFUNDS])
    assert "merge.sh" in model.calls[-1][0].text and REFUNDS.body not in model.calls[-1][0].text


def test_another_user_model_is_another_rollout(tmp_path):
    tasks = [
        Task("Hi", "x", user=SimulatedUser("Ask.", model=model))
        for model in (customer(), customer(), clerk())
    ]
    with Run(tmp_path) as run:
        first, same, other = (run.key(Request(task, StagedAgent(clerk()))) for task in tasks)
    assert first == same != other
