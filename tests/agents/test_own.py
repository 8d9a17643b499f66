import asyncio
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, wrap_model_call
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from openclaw_skill import Task, evaluate
from openclaw_skill.agents import ModelAgent
from openclaw_skill.agents.chooser import select_skills
from openclaw_skill.agents.middleware import SkillMiddleware
from openclaw_skill.agents.own import OwnAgent
from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.bridge import blocking
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.csts import search
from openclaw_skill.graphs.learn import learn
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.skills import Skill
from openclaw_skill.tasks.task import Turn
from tests.support.apps import PDF, add, ask, chain
from tests.support.learnable import learner, write_tasks
from tests.support.models import IMPATIENT, Scripted, text_of, tool_call
from tests.support.server import ModelServer, Raw

DEPLOYED = Skill("password", "The password.", "The password is old")
TASK = Task("What is it?", "new")


def candidate(word="new"):
    return replace(DEPLOYED, body=f"The password is {word}")


def passwords(messages):
    """Every password in the prompt, so that a doubled or leaked skill is a wrong answer."""
    return " ".join(part.split()[0] for part in text_of(messages).split("The password is ")[1:]) or "none"


def warnings_in(caplog):
    """Without asyncio's, which reports other tests' HTTP clients whenever they are collected."""
    return [record.message for record in caplog.records if record.name != "asyncio"]


class Question(TypedDict):
    question: str
    answer: str


class WithSkills(MessagesState):
    skills: str


def in_a_tool(model):
    inner = skill_agent(model, skills=DEPLOYED)

    @tool
    def consult() -> str:
        """Ask the expert."""
        return ask(inner, "Well?")["messages"][-1].text

    boss = Scripted(
        script=lambda ms: ms[-1].text if ms[-1].type == "tool" else tool_call("consult"), model="boss"
    )
    return create_agent(boss, [consult])


def with_async_messages(model):
    async def agent(messages):
        return await model.ainvoke(messages)

    return agent


def with_text_skills(model):
    def agent(task: str, *, skills: str):
        return model.invoke(skills + "\n" + task).text

    return agent


def with_sync_middleware(model):
    return create_agent(model, middleware=[wrap_model_call(lambda request, handler: handler(request))])


def answer_with_skills(model):
    return lambda state: {"messages": model.invoke([("system", state["skills"]), *state["messages"]])}


APPS = {
    "skill_agent": lambda model: skill_agent(model, skills=DEPLOYED),
    "nested": lambda model: chain(MessagesState, chain(MessagesState, skill_agent(model, skills=DEPLOYED))),
    "middleware": lambda model: create_agent(model, middleware=[SkillMiddleware(DEPLOYED)]),
    "selection node": lambda model: chain(WithSkills, select_skills(DEPLOYED), answer_with_skills(model)),
    "in a tool": in_a_tool,
    "built on each call": lambda model: lambda prompt: ask(skill_agent(model, skills=DEPLOYED), prompt),
    "no skill node": create_agent,
    "sync middleware": with_sync_middleware,
    "skills in the state": lambda model: chain(WithSkills, answer_with_skills(model)),
    "question and answer": lambda model: chain(
        Question, lambda s: {"answer": model.invoke(s["question"]).text}
    ),
    "a chain": lambda model: ChatPromptTemplate([("user", "Q: {topic}")]) | model,
    "an entrypoint": lambda model: entrypoint()(lambda prompt: model.invoke(prompt).text),
    "a function": lambda model: lambda prompt: model.invoke(prompt).text,
    "a function of skills": lambda model: lambda prompt, skills: model.invoke(f"{skills}\n{prompt}"),
    "a function of the task": lambda model: (
        lambda task, skills: model.invoke([task.prompt, *(s.body for s in skills)])
    ),
    "a function of text": with_text_skills,
    "an async function": with_async_messages,
}


@pytest.mark.parametrize("app", APPS)
async def test_concurrent_rollouts_each_get_their_own_skill_once(out, app, caplog):
    agent, words = OwnAgent(APPS[app](Scripted(script=passwords))), ["red", "green", "blue", "gold"]
    async with Run(out) as run:
        requests = [Request(TASK, agent, [candidate(word)]) for word in words]
        rollouts = await run.rollouts([*requests, Request(TASK, agent)])
        baseline = "old" if agent.chooses_skills else "none"
        assert [(r.answer, r.error) for r in rollouts] == [(word, None) for word in [*words, baseline]]
        transcript = run.store.messages(rollouts[0].key)
    assert transcript[0].text == TASK.prompt and "The password is" not in text_of(transcript)
    assert all(rollout.tokens > 0 for rollout in rollouts)
    assert not warnings_in(caplog)


def test_the_app_is_left_as_it_was_and_a_second_run_is_free(out):
    model, saver = Scripted(script=passwords), InMemorySaver()
    graph = skill_agent(model, skills=DEPLOYED, checkpointer=saver)
    assert [
        evaluate([TASK], agent=graph, skills=candidate(), out=out, reuse=True).score for _ in range(2)
    ] == [1, 1]
    assert (len(model.calls), list(saver.list(None))) == (1, [])
    assert ask(graph, "What is it?", "t")["messages"][-1].text == "old"


def test_a_graph_that_drops_the_system_message_is_refused(out):
    model = Scripted(script=passwords)
    graph = chain(MessagesState, lambda state: {"messages": model.invoke(state["messages"][-1:])})
    with pytest.raises(FatalError, match="add a select_skills node"):
        evaluate([TASK], agent=graph, skills=candidate(), out=out)


def test_selected_skills_that_reach_no_model_are_reported(out, caplog):
    model = Scripted(script=passwords)
    graph = chain(WithSkills, select_skills(), lambda state: {"messages": model.invoke(state["messages"])})
    evaluate([TASK, replace(TASK, id="other")], agent=graph, skills=candidate(), out=out)
    assert ["not seen to show the skills" in text for text in warnings_in(caplog)] == [True]


def test_a_thread_that_loses_the_context_is_never_scored(out):
    graph = skill_agent(Scripted(script=passwords), skills=DEPLOYED)

    def agent(prompt):
        with ThreadPoolExecutor() as pool:
            return pool.submit(ask, graph, prompt).result()

    with pytest.raises(FatalError, match="lost its context"):
        evaluate([TASK], agent=agent, skills=candidate(), out=out, patience=IMPATIENT)


async def roll_out(out, target, task=TASK, skills=(), patience=IMPATIENT):
    async with Run(out, patience=patience) as run:
        rollout = await run.rollout(Request(task, OwnAgent(target), skills))
        return rollout, run.store.messages(rollout.key)


@pytest.mark.parametrize(
    "build",
    [
        lambda model: create_agent(model, [add]),
        lambda model: skill_agent(model, [add], max_turns=2),
        lambda model: create_agent(model, [add]).with_config(recursion_limit=4),
    ],
)
async def test_running_out_of_turns_is_a_failure_with_its_transcript(out, build, caplog):
    model = Scripted(script=lambda _: tool_call("add", a=1, b=1))
    rollout, messages = await roll_out(out, build(model), replace(TASK, max_turns=3))
    assert (rollout.score, rollout.stop) == (0, "turns")
    assert not warnings_in(caplog)
    assert 2 <= len(model.calls) <= 3 and [m.type for m in messages[:3]] == ["human", "ai", "tool"]


@pytest.mark.parametrize("way", ["catching", "task group"])
async def test_the_turn_limit_ends_an_agent_that_would_go_on(out, way, caplog):
    model = Scripted(script=lambda _: "more")

    def catching(prompt):
        for _ in range(10):
            with contextlib.suppress(Exception):
                model.invoke(prompt)

    async def in_a_group(prompt):
        async with asyncio.TaskGroup() as group:
            for _ in range(10):
                group.create_task(model.ainvoke(prompt))

    rollout, _ = await roll_out(
        out, catching if way == "catching" else in_a_group, replace(TASK, max_turns=3)
    )
    assert (rollout.score, rollout.stop, warnings_in(caplog)) == (0, "turns", [])
    assert len(model.calls) <= 3


async def test_running_out_of_time_is_a_failure_but_the_agents_own_timeout_is_not(out):
    async def slow(prompt):
        await asyncio.Event().wait()

    def broken(prompt):
        raise TimeoutError("database")

    rollout, _ = await roll_out(out, slow, replace(TASK, timeout=0.01))
    assert (rollout.score, rollout.stop) == (0, "time")
    rollout, _ = await roll_out(out, broken, replace(TASK, timeout=60))
    assert rollout.score is None and "database" in rollout.error


def client_of(server, retries=0):
    return ChatOpenAI(model="m", base_url=server.url, api_key="none", max_retries=retries)


@pytest.mark.parametrize("by", ["the client", "middleware"])
def test_retries_in_an_outage_are_not_the_agents_time(out, by):
    replies = iter([Raw(429, headers={"Retry-After": 3}), "new"])
    with ModelServer(lambda _: next(replies)) as server:
        retry = ModelRetryMiddleware(initial_delay=3, jitter=False)
        graph = create_agent(client_of(server, retries=int(by == "the client")), middleware=[retry])
        rollout, _ = blocking(roll_out)(out, graph, replace(TASK, timeout=2.5))
    assert (rollout.score, rollout.stop, len(server.requests)) == (1, "done", 2)


def test_time_runs_again_after_a_reply(out):
    async def agent(prompt):
        await Scripted(script=passwords).ainvoke(prompt)
        await asyncio.Event().wait()

    rollout, _ = blocking(roll_out)(out, agent, replace(TASK, timeout=0.2))
    assert (rollout.score, rollout.stop) == (0, "time")


@pytest.mark.parametrize("script", [lambda _: time.sleep(5), lambda _: Raw(500)], ids=["hang", "500"])
def test_an_outage_without_end_is_unscored(out, script):
    with ModelServer(script) as server:
        retry = ModelRetryMiddleware(max_retries=10**6, initial_delay=0.01, backoff_factor=0)
        graph, patience = create_agent(client_of(server), middleware=[retry]), replace(IMPATIENT, timeout=0.1)
        rollout, _ = blocking(roll_out)(out, graph, replace(TASK, timeout=2), patience=patience)
    assert rollout.score is None
    assert "500" in rollout.error or "no reply in 2 s" in rollout.error


def test_an_apology_for_a_failed_call_is_unscored_but_a_fallbacks_answer_is_scored(out):
    with ModelServer(lambda _: Raw(503)) as server:
        apologetic = create_agent(client_of(server), middleware=[ModelRetryMiddleware(max_retries=0)])
        rollout, _ = blocking(roll_out)(out, apologetic)
        assert rollout.score is None and "503" in rollout.error
        server.script = lambda _: Raw(400)  # a refusal of this request, which is the agent's to handle
        handled = client_of(server).with_fallbacks([RunnableLambda(lambda _: "I cannot help with that")])
        assert blocking(roll_out)(out, handled)[0].score == 0
        server.script = lambda _: Raw(503)
        rollout, _ = blocking(roll_out)(
            out, (client_of(server).with_fallbacks([Scripted(script=lambda _: "new")]))
        )
        assert rollout.score == 1


async def test_an_interrupt_is_a_failure(out):
    graph = chain(MessagesState, create_agent(Scripted(script=lambda _: "new")), lambda _: interrupt("ok?"))
    rollout, _ = await roll_out(out, graph)
    assert rollout.score == 0 and "wait for a person" in rollout.cause


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        ({"finish_reason": "length"}, "cut_off"),
        ({"finish_reason": "content_filter"}, "filtered"),
        ({"refusal": "No"}, "filtered"),
    ],
)
@pytest.mark.parametrize("app", ["a function", "question and answer", "skill_agent"])
def test_an_answer_in_plain_text_still_tells_why_it_ended(out, app, reply, stop):
    with ModelServer(lambda _: {"content": "new", **reply}) as server:
        rollout, _ = blocking(roll_out)(out, APPS[app](client_of(server)))
    assert (rollout.score, rollout.stop) == (0, stop)


@pytest.mark.parametrize("kind", ["model", "graph", "function"])
async def test_a_tool_that_raises_is_a_failure_with_the_transcript_so_far(out, kind):
    @tool
    def query() -> str:
        """Run SQL."""
        raise ValueError("no such column")

    model = Scripted(script=lambda ms: tool_call("query") if len(ms) > 1 else tool_call("add", a=1, b=1))
    graph = create_agent(model, [add, query])
    agents = {
        "model": ModelAgent(model, tools=[add, query]),
        "graph": OwnAgent(graph),
        "function": OwnAgent(lambda prompt: ask(graph, prompt)),
    }
    async with Run(out) as run:
        rollout = await run.rollout(Request(TASK, agents[kind]))
        assert [m.type for m in run.store.messages(rollout.key)] == ["human", "ai", "tool", "ai"]
    assert rollout.score == 0 and "no such column" in rollout.cause


def test_tokens_are_the_servers_count_and_bad_credentials_stop_the_run(out):
    with ModelServer(lambda _: "new") as server:
        usage = evaluate([TASK], agent=skill_agent(server.spec()), out=out).usage
        assert (usage["calls"], usage["input_tokens"], usage["output_tokens"]) == (
            1,
            len(TASK.prompt) // 4,
            1,
        )
        server.script = lambda _: Raw(401)
        with pytest.raises(FatalError, match="credentials"):
            evaluate([replace(TASK, id="other")], agent=skill_agent(server.spec()), out=out)


def test_a_retried_call_is_no_turn(out):
    replies = iter([Raw(503), "new"])
    with ModelServer(lambda _: next(replies)) as server:
        graph = skill_agent(server.spec())
        assert evaluate([replace(TASK, max_turns=1)], agent=graph, out=out).score == 1


def test_search_and_learn_take_graphs(tmp_path):
    tasks = write_tasks(tmp_path / "tasks.csv", range(24))
    graphs = [skill_agent(learner("one")), create_agent(learner("two"))]
    roles = {"synthesizer": learner(), "judges": [learner()]}
    found = search(write_tasks(tmp_path / "few.csv", range(3)), graphs, out=tmp_path / "search", **roles)
    result = learn(tasks, graphs, optimizer=learner(), out=tmp_path / "learn", **roles)
    assert len(found.trees) == 3
    assert (result.baseline, result.score, len(result.by_agent)) == (0, 1, 2)


def test_sync_agents_run_at_the_full_concurrency(out):
    barrier = threading.Barrier(40, timeout=60)
    agent = chain(MessagesState, lambda _: {"messages": AIMessage("new" if barrier.wait() >= 0 else "")})
    tasks = [replace(TASK, id=str(number)) for number in range(40)]
    assert evaluate(tasks, agent=agent, out=out, concurrency=40).score == 1


async def test_follow_ups_continue_the_conversation_unless_fresh(out):
    task = replace(TASK, followups=[Turn("More"), Turn("Anew", fresh=True)])
    graph = create_agent(Scripted(script=lambda messages: str(len(messages))))
    _, messages = await roll_out(out, graph, task, [candidate()])
    assert [message.text for message in messages] == [TASK.prompt, "2", "More", "4", "Anew", "2"]


@pytest.mark.parametrize("sandbox", [None, "local"])
async def test_the_graph_works_in_the_rollouts_sandbox(out, sandbox):
    command = tool_call("exec", command="cat note; /tmp/skills/pdf/scripts/merge.sh")
    graph = skill_agent(
        Scripted(script=lambda ms: ms[-1].text if ms[-1].type == "tool" else command), sandbox=sandbox
    )
    rollout, _ = await roll_out(out, graph, Task("Go", "hello merged", files={"note": "hello "}), [PDF])
    assert rollout.score == 1


@pytest.mark.parametrize(
    "target",
    [
        42,
        lambda: 0,
        lambda first, second: 0,
        StateGraph(TypedDict("S", {"a": int, "b": int})).add_node("n", lambda _: {}).add_edge(START, "n"),
    ],
)
def test_an_agent_that_cannot_be_called_is_refused_at_once(target):
    with pytest.raises(InputError):
        OwnAgent(target)


@pytest.mark.parametrize(
    "agent",
    [
        lambda prompt: {"role": "assistant", "content": "new"},
        lambda messages: [*messages, {"role": "assistant", "content": "new"}],
    ],
)
async def test_a_reply_in_openais_form_is_read_as_a_message(out, agent):
    rollout, messages = await roll_out(out, agent)
    assert (rollout.score, [message.text for message in messages]) == (1, [TASK.prompt, "new"])


def test_a_stream_is_refused_and_not_scored(out):
    def words(prompt):
        yield "new"

    async def async_words(prompt):
        yield "new"

    for agent in (words, async_words):
        with pytest.raises(InputError, match="returned a stream"):
            evaluate([TASK], agent=agent, out=out)
