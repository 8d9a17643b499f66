"""The baseline is the agent with the skills that it has, and a rollout's skills are a change to that."""

from dataclasses import replace

import pytest
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore

from openclaw_skill import StoreSkills, Task, evaluate, optimize, skill_agent
from openclaw_skill.agents import resolve_agent
from openclaw_skill.agents.own import OwnAgent
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.skills import Skill, SkillSet
from tests.support.apps import PDF, REFUNDS, as_sent, ask, chain
from tests.support.learnable import learner, write_tasks
from tests.support.models import Scripted, text_of, tool_call

FLIGHTS = Skill("flights", "Book flights and airline tickets.", "Take the aisle seat.")
STRICT = replace(REFUNDS, body="Never refund.")
REQUESTS = ["Can this order be refunded?", "Merge the PDF documents", "Book flights and airline tickets"]


def echo():
    return Scripted(script=lambda messages: messages[0].text if messages[0].type == "system" else "none")


def test_the_baseline_has_the_agents_skills(out, tmp_path):
    pdf = replace(PDF, files={}, executable=frozenset())
    graph = skill_agent(echo(), skills=SkillSet([REFUNDS, pdf]).save(tmp_path / "skills"))
    tasks = list(map(Task, REQUESTS, [REFUNDS.body, pdf.body, FLIGHTS.body]))
    assert evaluate(tasks, agent=graph, out=out).score == pytest.approx(2 / 3)
    assert evaluate(tasks, agent=graph, skills=FLIGHTS, out=out).score == 1
    assert OwnAgent(graph).own_skills() == (pdf, REFUNDS)


def test_a_graph_that_an_object_builds_in_a_method_is_surveyed():
    class Desk:
        def open(self, graph):
            self.graph, self.asked = graph, 0

        def answer(self, prompt):
            self.asked += 1
            return ask(self.graph, prompt)

    (desk := Desk()).open(skill_agent(echo(), skills=REFUNDS))
    agent = OwnAgent(lambda prompt: desk.answer(prompt))
    before = agent.identity
    desk.answer("Hello")
    assert (agent.own_skills(), agent.identity) == ((REFUNDS,), before)


@pytest.mark.parametrize("mode", ["prompt", "on_demand", "stages"])
@pytest.mark.parametrize("change", [[], [STRICT], [FLIGHTS], [STRICT, FLIGHTS]], ids=len)
def test_each_node_is_measured_as_it_runs_once_the_change_is_saved(out, mode, change):
    def graph(model, *sources):
        return chain(MessagesState, *(skill_agent(model, skills=each, mode=mode) for each in sources))

    measured, deployed = (Scripted(script=lambda _: "ok") for _ in range(2))
    new = [FLIGHTS] if FLIGHTS in change else []
    live = graph(measured, [REFUNDS], [PDF])
    saved = graph(deployed, [STRICT if STRICT in change else REFUNDS, *new], [PDF, *new])
    for request in REQUESTS:
        evaluate([Task(request, "ok")], agent=live, skills=change, out=out)
        ask(saved, request)
    assert as_sent(measured) == as_sent(deployed)


@pytest.mark.parametrize("mode", ["prompt", "on_demand"])
async def test_a_forced_skill_is_used_beside_what_the_node_selects(out, mode):
    model = echo()
    agent = OwnAgent(skill_agent(model, skills=[REFUNDS, PDF], mode=mode))
    async with Run(out) as run:
        rollout = await run.rollout(Request(Task(REQUESTS[0], "x"), agent, [FLIGHTS]))
    assert FLIGHTS.body in rollout.answer and "merge.sh" not in rollout.answer
    assert rollout.skills == [FLIGHTS.version, *([REFUNDS.version] if mode == "prompt" else [])]


def test_the_files_of_its_own_skills_are_in_the_sandbox(out):
    command = tool_call("exec", command="/tmp/skills/pdf/scripts/merge.sh")
    model = Scripted(script=lambda ms: ms[-1].text if ms[-1].type == "tool" else command)
    graph = skill_agent(model, skills=[REFUNDS, PDF], sandbox="local")
    for agent in (graph, lambda prompt: ask(graph, prompt)):
        assert evaluate([Task(REQUESTS[1], "merged")], agent=agent, out=out).score == 1


@pytest.mark.parametrize("source", ["folder", "built on each call", "the graph's store"])
def test_a_job_has_one_view_of_skills_that_change_and_the_next_job_a_new_one(out, tmp_path, source):
    folder, store = tmp_path / "skills", InMemoryStore()

    def save(skill):
        SkillSet([skill]).save(folder, overwrite=True)
        StoreSkills(store).save(skill)

    def script(messages):
        save(STRICT)
        return text_of(messages[:1])

    save(REFUNDS)
    model = Scripted(script=script)
    targets = {
        "folder": skill_agent(model, skills=folder),
        "built on each call": lambda prompt: ask(skill_agent(model, skills=folder), prompt),
        "the graph's store": chain(MessagesState, skill_agent(model, skills=StoreSkills()), store=store),
    }
    agent, tasks = OwnAgent(targets[source]), [Task(f"Refund order {n}", REFUNDS.body) for n in range(3)]
    scores = [evaluate(tasks, agent=agent, out=out, concurrency=1, reuse=True).score for _ in range(2)]
    assert (scores, resolve_agent(agent).own_skills()) == ([1, 0], (STRICT,))


@pytest.mark.parametrize(
    "own",
    [[], [REFUNDS, PDF], [Skill("words", "Keep a to-do list."), PDF]],
    ids=["none", "others", "namesake"],
)
def test_what_optimize_proves_is_what_the_graph_scores_once_it_is_saved(out, tmp_path, own):
    tasks, folder = write_tasks(tmp_path / "words.csv"), SkillSet(own).save(tmp_path / "skills")
    graph = skill_agent(learner(), skills=folder)
    result = optimize(tasks, agent=graph, optimizer=learner(), out=out)
    assert (result.baseline, result.score) == (0, 1)
    assert not {skill.name for skill in own} & {skill.name for skill in result.skills}
    result.skills.save(folder)
    assert set(own) < set(OwnAgent(graph).own_skills())
    assert evaluate(tasks, agent=graph, out=out).score == 1
