"""The default's corrections: lift, siblings, leaks, the bound, the beam and backtracking."""

import random

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from openclaw_skill.graphs.csts import SearchSettings
from openclaw_skill.graphs.csts.leaks import leaked_literals
from openclaw_skill.tasks import Task
from tests.support.models import Scripted, text_of
from tests.support.search import authors, judge, players, procedure, staff, stepped

PLAIN = {"examples": False, "retries": 0}


def chosen(tree):
    return [tree.node(link.node).author for link in tree.path]


async def test_useless_skills_do_not_make_the_weakest_author_win(grow):
    agents = players(lambda move: {"a": 0.9, "b": 0.6, "c": 0.3}[move.agent])
    [paper] = (await grow([stepped(steps=1)], agents, preset="paper")).trees
    assert [node.transfer for node in paper.layers[0].nodes] == pytest.approx([0.45, 0.6, 0.75])
    assert chosen(paper) == ["c"]

    result = await grow([stepped(steps=1)], agents)
    [tree] = result.trees
    assert tree.node(tree.path[0].node).origin == "none" and not result.skills
    assert tree.path[0].rollout == tree.layers[0].attempts[0].rollout


def adder(name, knows):
    """Solves "a + b" if it knows how or is told how, and otherwise repeats any answer that it is given."""

    def script(messages):
        text = text_of(messages)
        if "Answer with" in text:
            return text.partition("Answer with ")[2].split()[0]
        total = sum(map(int, messages[-1].text.split(" + ")))
        return f"{total}" if knows or "Add the two numbers" in text else "unsure"

    return Scripted(script=script, model=name)


def answer_or_method(messages):
    text = text_of(messages)
    if "Outcome: solved" in text:
        return procedure(f"Answer with {text.partition('Agent: ')[2].partition(chr(34))[0]} now")
    return procedure("Add the two numbers, and take your time over it")


@pytest.mark.parametrize("count", [1, 3])
async def test_a_skill_that_only_states_the_answer_loses(grow, count):
    tasks = [Task(f"{100 + n} + 20", [120 + n], id=f"sum-{n}") for n in range(count)]
    models = [adder("strong", True), adder("weak", False), adder("weaker", False)]
    marks = lambda messages: '{"clarity": 3, "executability": 3, "completeness": 3, "relevance": 3}'  # noqa: E731
    roles = {"synthesizer": Scripted(script=answer_or_method), "judges": [Scripted(script=marks, model="j")]}

    paper = await grow(tasks, models, preset="paper", **roles)
    assert all("Answer with" in skill.body for skill in paper.skills)

    result = await grow(tasks, models, settings=PLAIN, **roles)
    assert result.skills and all("Add the two numbers" in skill.body for skill in result.skills)
    cheat = result.trees[0].layers[0].nodes[0]
    assert cheat.leaks == ["120"]
    assert cheat.tested_on == "siblings" if count > 1 else "gives away" in cheat.error


@pytest.mark.parametrize("count", [1, 3])
async def test_without_trials_a_skill_that_states_the_answer_is_barred(grow, count):
    tasks = [Task(f"{100 + n} + 20", [120 + n], id=f"sum-{n}") for n in range(count)]
    models = [adder("strong", True), adder("weak", False)]
    roles = {"synthesizer": Scripted(script=answer_or_method), "judges": None}

    result = await grow(tasks, models, settings=PLAIN, **roles)
    assert result.skills and all("Add the two numbers" in skill.body for skill in result.skills)
    assert "gives away" in result.trees[0].layers[0].nodes[0].error

    tree, *_ = (await grow(tasks, models, **roles)).trees
    assert tree.node(tree.path[0].node).origin == ("example" if count > 1 else "synthesized")


async def test_without_trials_a_skill_drawn_from_failures_is_still_tried(grow):
    [tree] = (await grow([stepped()], players(lambda move: bool(move.skill)), judges=None)).trees
    assert tree.status == "verified"


@pytest.mark.parametrize(
    ("options", "assessed"),
    [
        ({}, False),
        ({"settings": {"retries": 0}}, False),
        ({"settings": {"assess": True}}, True),
        ({"settings": {"siblings": 1}}, True),
        ({"settings": SearchSettings(lift=False)}, True),
        ({"preset": "paper"}, True),
        ({"judges": [judge()]}, True),
        ({"judges": [judge()], "settings": {"assess": False, "siblings": 1}}, False),
    ],
)
async def test_skills_are_judged_and_tried_only_when_something_asks_for_it(grow, options, assessed):
    agents = players(lambda move: move.agent == "b")
    [tree] = (await grow([stepped()], agents, **{"synthesizer": staff(), "judges": None, **options})).trees
    assert len(tree.path) == 2
    assert any(node.judgements for layer in tree.layers for node in layer.nodes) == assessed
    assert (sum(len(agent.moves) for agent in agents) > 2 * len(agents)) == assessed


@pytest.mark.parametrize(
    ("skill", "leaks"),
    [
        ("Write 4312 to total.txt", ["4312"]),
        ("It should be 58", ["58"]),
        ("The id is ab-77x.", ["ab-77x"]),
        ("The capital is PARIS", ["Paris"]),
        ("12. Read q3.csv, which has 43120 rows, with awk '{print $12}'", []),
        ("Say yes if it exits with 127", []),
    ],
)
def test_leaks_are_values_from_outputs_and_answers(skill, leaks):
    output = ToolMessage("q3.csv: 4312 ab-77x 12\n(exit code 127)", tool_call_id="1")
    assert (
        leaked_literals(skill, "Sum q3.csv", ["Paris", "yes"], [output, AIMessage("Done")], "expected 58")
        == leaks
    )


DUMP = (
    "encoding: UTF-8, sha256, ISO-8601, python3.11 on x86_64; HTTP 404 from 127.0.0.1:8080 in 2026\n"
    "mode 755, limits 10 50 100 1024 23 0.05 95%\n"
    "errors:37 total 18,204 mean 3.472 on 2026-03-14 for INV-2041 共有5183行"
)


@pytest.mark.parametrize(
    ("skill", "leaks"),
    [
        ("Keep it under 10 lines, and read logs with `tail -n 50` or `head -23`.", []),
        ("Save as UTF-8 with ISO-8601 dates, check the sha256, and run python3.11 on x86_64.", []),
        ("Retry 10 times on a 404, chmod 755, use 1024 bytes, 95% intervals and p < 0.05, as of 2026.", []),
        ("Write ISO 8601 dates, and wait with `timeout 20`.", []),
        ("There are 37 errors.", ["37"]),
        ("The total is 18204, and the mean 3.472.", ["18204", "3.472"]),
        ("Report 18,204 for INV-2041, due 2026-03-14.", ["18204", "2026-03-14", "INV-2041"]),
        ("答案是5183行", ["5183"]),
        ("Write 20 to the file.", ["20"]),
        ("Show the first 20 rows of version 1.20.", []),
    ],
)
def test_ordinary_numbers_and_terms_are_no_leaks(skill, leaks):
    outputs = [ToolMessage(text, tool_call_id="1") for text in (DUMP, "20", "ISO 8601", "a.txt: UTF-8 text")]
    assert leaked_literals(skill, "Check the logs.", [], [*outputs, AIMessage("Done")]) == leaks


@pytest.mark.parametrize("seed", range(12))
async def test_the_bound_never_changes_the_path(grow, seed):
    def value(*key):
        return random.Random(repr((seed, key))).choice([0, 0.5, 1, 1])

    agents = players(lambda move: value(move.agent, move.task, move.depth, move.skill), "abcd")
    panel = [judge(marks=lambda *key: 3 + int(2 * value(*key)))]
    tasks = [stepped(name, family="f") for name in "xy"[: 1 + seed % 2]]
    settings = {**PLAIN, "lift": seed % 4 < 2, "beam": 1 + seed % 3 // 2}
    bounded, full = [
        await grow(tasks, agents, judges=panel, settings={**settings, "bound": bound})
        for bound in (True, False)
    ]
    assert [tree.path for tree in bounded.trees] == [tree.path for tree in full.trees]
    assert bounded.usage["rollouts"] <= full.usage["rollouts"]


async def test_the_bound_tests_only_a_leader_that_holds(grow):
    agents = players(lambda move: move.skill is not None or move.agent == "b", "abcd")
    panel = [judge(marks=lambda author, *_: 5 if author == "b" else 2)]
    [tree] = (await grow([stepped(steps=1)], agents, judges=panel, settings=PLAIN)).trees
    assert chosen(tree) == ["b"]
    assert [move.skill for agent in agents for move in agent.moves if move.skill] == ["b"] * 3


async def test_siblings_are_brought_to_the_same_step(grow):
    agents = players(lambda move: move.agent == "a" or move.skill == "a", "ab")
    tasks = [stepped(name, family="f") for name in "xyz"]
    [tree, *_] = (await grow(tasks, agents, settings=PLAIN)).trees
    trials = tree.node(tree.path[1].node).trials
    assert sorted((t.task, t.agent, t.baseline, t.reward) for t in trials) == [
        ("y", "b", 0, 1),
        ("z", "b", 0, 1),
    ]
    assert len({trial.after for trial in trials} - {None, tree.path[0].rollout}) == 2


def trap():
    """Every step passes its own check, but the task fails unless b did the first. The judges prefer a."""
    agents = players(lambda move: move.skill is not None or move.agent != "c")
    task = stepped(verifier=lambda attempt: authors(attempt.messages)[0] == "b")
    return {"tasks": [task], "models": agents, "judges": [judge(marks=lambda n, *_: 5 if n == "a" else 3)]}


async def test_width_one_without_backtracking_keeps_the_failed_path(grow):
    [tree] = (await grow(**trap(), settings={"backtracks": 0})).trees
    assert (tree.status, chosen(tree), len(tree.layers)) == ("failed", ["a", "a"], 2)


@pytest.mark.parametrize(("settings", "backtracks"), [({}, 1), ({"beam": 2, "backtracks": 0}, 0)])
async def test_a_beam_or_a_backtrack_finds_the_path_that_passes(grow, settings, backtracks):
    arguments = trap()
    if "beam" in settings:
        arguments["judges"] = [judge(marks=lambda n, _, depth: 5 if n == "a" else 4 - 3 * depth)]
    [tree] = (await grow(**arguments, settings=settings)).trees
    assert (tree.status, chosen(tree), tree.backtracks) == ("verified", ["b", "a"], backtracks)
    assert [layer.depth for layer in tree.layers] == [0, 1, 1]


async def test_backtracking_is_limited(grow):
    task = stepped(steps=3, verifier=lambda attempt: 0)
    [tree] = (await grow([task], players(lambda move: 1), settings={"backtracks": 2})).trees
    assert (tree.status, tree.backtracks, len(tree.layers)) == ("failed", 2, 5)


async def test_more_samples_are_drawn_until_one_solves_the_step(grow):
    agents = players(lambda move: move.repeat == 1 and move.agent == "b", "ab")
    [tree] = (await grow([stepped(steps=1)], agents)).trees
    assert [attempt.reward for attempt in tree.layers[0].attempts] == [0, 0, 0, 1]
    assert tree.status == "verified"


async def test_a_skill_drawn_from_failures_can_carry_the_path(grow):
    [tree] = (await grow([stepped()], players(lambda move: move.skill == "b"), settings=PLAIN)).trees
    assert (tree.status, chosen(tree)) == ("verified", ["b", "b"])


async def test_one_model_is_tested_on_fresh_runs_of_its_own(grow):
    [agent] = players(lambda move: move.repeat == 2 or move.skill is not None, "a")
    [tree] = (await grow([stepped(steps=1)], [agent])).trees
    node = tree.node(tree.path[0].node)
    assert len(tree.layers[0].attempts) == 3
    assert (node.self_transfer, node.transfer, node.reward) == (True, 1, 1)
    assert all(move.repeat > 2 for move in agent.moves if move.skill)
