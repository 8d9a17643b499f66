"""What real suites need: long tasks, graded scores, and categories whose tasks differ."""

import json
import re

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from openclaw_skill.agents import Agent
from openclaw_skill.graphs.csts import sft_examples
from openclaw_skill.review.report import report
from openclaw_skill.rollouts import RunStore
from openclaw_skill.tasks import Rubric, Score, Task
from tests.support.models import Scripted, text_of, tool_call
from tests.support.search import judge, players, procedure, staff, stepped

REQUEST = "Audit the ledger. " + " ".join(f"Mind clause {number}." for number in range(400))
DELIVERABLE = " ".join(f"Finding {number} stands." for number in range(900))
PLANS = {
    "ledger": ["Read the ledger", "Write the report"],
    "payroll": ["Unpack the archive", "Read the payroll", "Write the report"],
    "poem": ["Choose a rhyme", "Compose some verses"],
}


class Worker(Agent):
    """Reads much and writes much. It notes each request that it gets."""

    def __init__(self, name):
        self.name, self.asked = name, []

    @property
    def identity(self):
        return self.name

    async def run(self, episode):
        self.asked.append((episode.task.id, episode.task.prompt, [skill.name for skill in episode.skills]))
        episode.equipment.note("You are an auditor.", [{"name": "lookup", "description": "Finds a clause."}])
        read = [tool_call("read", path="a"), ToolMessage("row " * 20_000, tool_call_id="1")]
        written = [
            tool_call("write", path="report.md", content=DELIVERABLE),
            ToolMessage("", tool_call_id="1"),
        ]
        reply = AIMessage("Done with help" if episode.skills else f"Done by {self.name}")
        episode.messages += [HumanMessage(episode.task.prompt), *read * 3, *written, reply]


def graded(attempt):
    value = 0.79 if "help" in attempt.answer else 0.6
    return Score(value, "Thin on caveats.", {"totals": 1, "caveats": 0.25})


def office(name="office", window=10**9):
    """Plans, grades steps, writes and judges."""

    def script(messages):
        text = text_of(messages)
        if len(text) > window:
            raise ContextOverflowError("too long")
        if text.startswith("Split the task"):
            plan = PLANS[re.search("|".join(PLANS), text)[0]]
            return json.dumps({"steps": [{"name": s, "instruction": f"{s}.", "done_when": s} for s in plan]})
        if text.startswith("Grade an agent"):
            return json.dumps({"reason": "fair", "scores": [0.79 if "with help" in text else 0.6]})
        return staff().script(messages)

    return Scripted(script=script, model=name)


def asked(model, opening):
    return [text for text in map(text_of, model.calls) if text.startswith(opening)]


def workers():
    return [Worker("a"), Worker("b")]


@pytest.mark.parametrize("preset", ["default", "paper"])
async def test_the_synthesizer_and_judges_see_the_whole_task_at_every_step(grow, preset):
    model = office()
    await grow([Task(REQUEST, verifier=graded)], workers(), synthesizer=model, judges=[model], preset=preset)
    writing, marking = asked(model, "Below is"), asked(model, "Mark a skill")
    for texts in (writing, marking):
        assert {re.search(r"Step (\d) of 2", text)[1] for text in texts} == {"1", "2"}
        assert all(
            REQUEST in text and "Read the ledger" in text and "Write the report" in text for text in texts
        )
    assert all(DELIVERABLE in text and "partly solved" in text for text in writing)
    assert all(("The work so far" in text) == ("Step 2 of 2" in text) for text in writing)
    for evidence in ("caveats: 0.25", "You are an auditor.", "Finds a clause."):
        assert (evidence in writing[-1]) == (preset == "default")
    assert "totals" not in writing[-1]


async def test_only_the_synthesizer_sees_a_reference_and_judges_see_later_turns(grow):
    model, agents = office(), workers()
    task = Task("Audit the ledger.", followups=["Now sign it."], verifier=Rubric("It names the shortfall"))
    await grow([task], agents, synthesizer=model, judges=[model], judge=office("grader"))
    [writing, *_], [marking, *_] = asked(model, "Below is"), asked(model, "Mark a skill")
    assert "It names the shortfall" in writing and "shortfall" not in marking
    assert "Now sign it." in marking


async def test_a_small_window_costs_tool_output_and_not_the_request_or_the_deliverable(grow):
    task = Task(REQUEST, verifier=graded)
    model = office(window=60_000)
    await grow([task], workers(), synthesizer=model, judges=[model], settings={"max_steps": 1})
    fitting = [text for text in asked(model, "Below is") if len(text) <= 60_000]
    assert fitting and all(REQUEST in text and DELIVERABLE in text for text in fitting)


@pytest.mark.parametrize(
    ("reward", "settings", "status"),
    [(0.79, {}, "partial"), (0.79, {"pass_score": 0.75}, "verified"), (1, {}, "verified"), (0, {}, "failed")],
)
async def test_only_a_path_that_reaches_the_pass_score_is_verified_and_trained_on(
    grow, reward, settings, status
):
    result = await grow([stepped(verifier=lambda _: reward)], players(lambda _: 0.8), settings=settings)
    assert [(tree.status, tree.score) for tree in result.trees] == [(status, reward)]
    with RunStore(result.out) as store:
        assert len(sft_examples(store)) == (status == "verified")
    assert f">{status}</span>\n        <b>t</b>" in report(result.out).read_text(encoding="utf-8")


@pytest.mark.parametrize(("reward", "attempts"), [(0.79, 2), (0.2, 6)])
async def test_graded_steps_are_sampled_again_only_if_poor_and_still_reach_siblings(grow, reward, attempts):
    agents = players(lambda move: reward + 0.1 * (move.skill == "a"), "ab")
    [tree, _] = (await grow([stepped(name, family="f") for name in "xy"], agents)).trees
    assert sum(node.origin == "example" for layer in tree.layers for node in layer.nodes) == 0
    assert len(tree.layers[0].attempts) == attempts + len(agents)  # and each tries the winner
    winners = [tree.node(link.node) for link in tree.path]
    assert [(node.author, node.tested_on) for node in winners] == [("a", "siblings")] * 2
    assert tree.score == pytest.approx(reward + 0.1)


async def test_a_sibling_is_given_only_its_own_steps(grow):
    agents, model = workers(), office()
    tasks = [Task(f"See to the {name}.", id=name, family="office", verifier=graded) for name in PLANS]
    result = await grow(tasks, agents, synthesizer=model, judges=[model])
    for subtask, request, _ in (each for agent in agents for each in agent.asked):
        name, number = subtask.split("/")
        assert request.endswith(f"{PLANS[name][int(number) - 1]}.")
    assert len(asked(model, "Split the task")) == len(tasks)
    trees = {tree.task: tree for tree in result.trees}
    with RunStore(result.out) as store:
        tried = [
            {
                store.rollout(trial.rollout).task_id
                for node in layer.nodes
                for trial in node.trials
                if trial.rollout
            }
            for layer in (*trees["ledger"].layers[:2], trees["poem"].layers[0])
        ]
    assert tried == [{"payroll/2"}, {"payroll/3"}, {"poem/1"}]


@pytest.mark.parametrize("best", "bcd")
async def test_comparisons_in_both_orders_decide_between_equal_marks(grow, best):
    met = []

    def prefers(first, second, *_):
        met.append(first + second)
        return second != best  # otherwise it takes whichever comes first

    agents = players(lambda move: move.skill is not None or move.agent == "e", "bcde")
    panel, settings = [judge(prefers=prefers)], {"examples": False, "lift": False}
    [tree] = (await grow([stepped(steps=1)], agents, judges=panel, settings=settings)).trees
    assert tree.node(tree.path[0].node).author == best
    assert len(met) == 2 * len(agents) and {pair[::-1] for pair in met} == set(met)


async def test_comparisons_never_outweigh_transfer_and_are_not_made_between_unequal_marks(grow):
    agents = players(lambda move: {"a": 0.6, "b": 0.9}.get(move.skill, 0.5))
    fan = judge(prefers=lambda first, second, *_: first < second)
    [tree] = (await grow([stepped(steps=1)], agents, judges=[fan])).trees
    assert [node.wins for node in tree.layers[0].nodes[:3]] == [1, 0.5, 0]
    assert tree.node(tree.path[0].node).author == "b"

    [tree] = (await grow([stepped(steps=1)], agents, judges=[fan], settings={"pairs": "quality"})).trees
    assert [(node.quality, node.judgements) for node in tree.layers[0].nodes[:3]] == [
        (1, {}),
        (0.5, {}),
        (0, {}),
    ]

    discerning = judge(marks=lambda author, *_: "abc".index(author) + 1)
    await grow([stepped(steps=1)], agents, judges=[discerning])
    assert len(discerning.calls) == 3


async def test_a_model_names_and_describes_its_skill_without_private_details(grow):
    def script(messages):
        if not text_of(messages).startswith("Below is"):
            return office().script(messages)
        naming = {"name": "Reconcile a ledger", "purpose": "check totals, and mail ann.lee@acme-corp.com"}
        return json.dumps(json.loads(procedure("Add it up")) | naming)

    task = Task("See to the ledger.", verifier=graded)
    [skill] = (await grow([task], workers(), synthesizer=Scripted(script=script), judges=[staff()])).skills
    assert skill.name == "reconcile-a-ledger" and "Reconcile" not in skill.body
    assert skill.description == "Check totals, and mail <EMAIL>. Use it when a part is due."
