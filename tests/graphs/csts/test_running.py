"""Failures, budgets, resuming, scheduling and the library."""

import asyncio
import json
import random
from contextlib import aclosing
from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.csts import CSTS, SearchSettings, asearch, csts_graph, load_trees
from openclaw_skill.graphs.csts.collective import Place
from openclaw_skill.graphs.csts.siblings import siblings_of
from openclaw_skill.graphs.method import Job
from openclaw_skill.rollouts import Run, RunStore
from openclaw_skill.skills import Library, SkillIndex, load_skills
from openclaw_skill.skills.tree import Step
from openclaw_skill.tasks import Task, TaskSet, Turn
from tests.support.models import Scripted
from tests.support.search import Player, judge, players, staff, stepped, synthesizer


def teacher(move):
    return move.agent == "a" or move.skill == "a"


def down(_):
    raise ConnectionResetError("down")


def family(count=3):
    return [stepped(f"task{number}", family="f") for number in range(count)]


@pytest.mark.parametrize("preset", ["default", "paper"])
async def test_a_failing_judge_and_model_are_missing_data(grow, preset):
    agents = [*players(teacher, "ab"), Player("c", down)]
    judges = [judge(marks=lambda *_: 5), Scripted(script=lambda _: "no idea", model="mute")]
    [tree] = (await grow([stepped()], agents, judges=judges, preset=preset)).trees
    node = tree.node(tree.path[0].node)
    assert tree.status == "verified"
    assert (node.judgements, node.quality, node.transfer) == ({"judge": 1, "mute": None}, 1, 1)


async def test_a_layer_survives_when_nothing_can_be_assessed(grow):
    agents, judges = [Player("a", teacher), Player("b", down)], [Scripted(script=lambda _: "?", model="mute")]
    [tree] = (await grow([stepped()], agents, judges=judges, preset="paper")).trees
    assert tree.status == "verified" and len(tree.skills) == 2
    assert tree.node(tree.path[0].node).score is None


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (lambda move: down(move) if move.depth else 1, "down"),
        (lambda move: not move.depth, "no model solved it"),
    ],
)
async def test_a_layer_with_no_usable_candidate_is_incomplete(grow, policy, cause):
    result = await grow([stepped(steps=3)], players(policy, "ab"))
    [tree] = result.trees
    assert (tree.status, len(tree.path)) == ("incomplete", 1)
    assert "step 2 has no usable candidate" in tree.reason and cause in tree.reason
    assert tree.reason in str(result)


@pytest.mark.parametrize(("preset", "skill"), [("paper", teacher), ("default", lambda _: 0)])
async def test_a_synthesizer_that_leaves_no_result_is_an_error_and_no_rollout_is_lost(
    grow, tmp_path, preset, skill
):
    mute, options = Scripted(script=lambda _: "?", model="mute"), {"preset": preset, "out": tmp_path / "run"}
    with pytest.raises(FatalError, match="wrote no skill: model mute gave two unreadable"):
        await grow([stepped()], players(skill), synthesizer=mute, **options)
    agents = players(skill)
    await grow([stepped()], agents, **options)
    assert not [move for agent in agents for move in agent.moves if move.depth == 0 and not move.skill]


async def test_a_search_in_which_nothing_ran_is_an_error(grow):
    with pytest.raises(FatalError, match=r"no task could be searched.*down"):
        await grow([stepped()], players(down))


async def test_a_slow_model_holds_up_no_other_candidate_or_task(grow):
    released, seen = asyncio.Event(), set()

    async def policy(move):
        if (move.agent, move.task, move.depth, move.skill) == ("c", "slow", 0, None):
            await released.wait()
        seen.add((move.task, move.depth, move.skill))
        if {("slow", 0, "a"), ("quick", 1, "a")} <= seen:
            released.set()
        return 1

    tasks = [stepped("slow"), stepped("quick")]
    result = await asyncio.wait_for(grow(tasks, players(policy), preset="paper"), 60)
    assert [tree.status for tree in result.trees] == ["verified"] * 2


@pytest.mark.parametrize("limit", [None, 25, 60])
async def test_the_order_of_replies_changes_nothing(grow, limit):
    def jittery(seed):
        draw = random.Random(seed)

        async def policy(move):
            await asyncio.sleep(draw.random() / 200)
            return teacher(move)

        return players(policy)

    first, second = [await grow(family(5), jittery(seed), max_rollouts=limit) for seed in (1, 2)]
    assert (first.trees, first.skills) == (second.trees, second.skills)
    if limit:
        assert first.usage["rollouts"] <= limit
        assert first.stop_reason == "the budget of rollouts is spent"
        assert [tree.status for tree in first.trees[:-1]] == ["verified"] * (len(first.trees) - 1)


@pytest.mark.parametrize("checkpointed", [False, True])
async def test_an_interrupted_search_resumes_and_pays_for_nothing_twice(grow, tmp_path, checkpointed):
    whole = await grow(family(), players(teacher))
    options = {"out": tmp_path / "broken", "checkpointer": InMemorySaver() if checkpointed else None}

    def fails_late(move):
        if move.depth and move.skill:
            raise FatalError("the disk is full")
        return teacher(move)

    with pytest.raises(FatalError):
        await grow(family(), players(fails_late), **options)
    agents = players(teacher)
    resumed = await grow(family(), agents, **options)
    assert resumed.trees == whole.trees
    assert not [move for agent in agents for move in agent.moves if move.depth == 0 and not move.skill]


async def test_a_search_stopped_at_any_step_resumes_to_the_same_trees(tmp_path):
    def trap(move):  # the best first step leads nowhere, so the search has to go back
        return move.history != ("a",) and (teacher(move) or move.agent == "b")

    async def search(folder, saver, stop=None):
        agents, config = players(trap, "ab"), {"configurable": {"thread_id": "search"}}
        async with Run(folder) as run:
            options = {"settings": SearchSettings(siblings=1, retries=0), "checkpointer": saver}
            graph = csts_graph(run, family(2), agents, synthesizer(), [judge()], **options)
            start = None if (await graph.aget_state(config)).next else {}
            async with aclosing(graph.astream(start, config, subgraphs=True, durability="sync")) as steps:
                names = []
                async for _, update in steps:
                    names += update
                    if len(names) == stop:
                        break
            moves = [move for agent in agents for move in agent.moves]
            return names, moves, load_trees(run.store), (await graph.aget_state(config)).values

    names, moves, trees, end = await search(tmp_path / "whole", InMemorySaver())
    assert all(len(tree.layers) > len(tree.steps) for tree in trees)
    # After the first and the last time that each node runs, while a tree is still to be finished.
    steps = list(enumerate(names[:-2], 1))
    stops = [{name: number for number, name in order}.values() for order in (steps, steps[::-1])]
    for stop in {*stops[0], *stops[1]}:
        saver, folder = InMemorySaver(), tmp_path / str(stop)
        _, before, _, _ = await search(folder, saver, stop)
        with RunStore(folder) as store:
            paid = len(list(store.rollouts()))
        _, after, resumed, state = await search(folder, saver)
        assert (resumed, state) == (trees, end)
        assert {*before, *after} == set(moves)
        with RunStore(folder) as store:
            assert len(after) <= len(list(store.rollouts())) - paid


@pytest.mark.parametrize(("steps", "names"), [(2, "ab"), (6, "abcd")])
async def test_states_and_checkpoints_stay_small_as_a_tree_grows(tmp_path, steps, names):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "search"}}
    async with Run(tmp_path) as run:
        roles = players(teacher, names), synthesizer(), [judge()]
        graph = csts_graph(run, [stepped(steps=steps)], *roles, checkpointer=saver)
        stream = graph.astream({}, config, stream_mode="tasks", subgraphs=True)
        inputs = [json.dumps(task["input"]) async for _, task in stream if "input" in task]
        assert len(load_trees(run.store)[0].layers) == steps
    saved = [json.dumps(one.checkpoint["channel_values"], default=repr) for one in saver.list(None)]
    assert len(saved) > steps * len(names)
    assert max(map(len, inputs + saved)) < 300 + 100 * steps  # a node's id and a rollout's key a step


@pytest.mark.parametrize("preset", ["default", "paper"])
async def test_an_agent_attempts_the_tasks_while_the_models_write_and_judge(tmp_path, preset):
    agent, model = Player("a", teacher), staff()
    search = asearch([stepped()], model, agent=agent, preset=preset, settings={"assess": True}, out=tmp_path)
    if preset == "paper":
        with pytest.raises(InputError, match="at least two models"):
            await search
    else:
        [tree] = (await search).trees
        assert {attempt.agent for layer in tree.layers for attempt in layer.attempts} == {"a"}
        assert tree.layers[0].nodes[0].judgements == {"staff": 0.5}


async def test_a_later_run_reuses_the_library_and_extends_it(grow, tmp_path):
    library, writer = tmp_path / "library", synthesizer()
    first = await grow([stepped("old")], players(teacher), library=library, out=tmp_path / "first")
    again = await grow([stepped("old")], players(teacher), library=library, out=tmp_path / "first")
    assert again.trees == first.trees  # a replay does not find its own skills

    [tree] = (await grow([stepped("new", 3)], players(teacher), library=library, synthesizer=writer)).trees
    assert [tree.node(link.node).origin for link in tree.path][:2] == ["library"] * 2
    assert tree.status == "verified" and not writer.calls
    assert {change.provenance["task"] for change in Library(library).history()} == {"old", "new"}


async def test_a_search_is_one_revision_of_its_library_and_credits_each_task(grow, tmp_path):
    library, tasks = Library(tmp_path / "library"), family()
    for _ in range(2):
        await grow(tasks, players(teacher), library=library, out=tmp_path / "run")
    assert library.revision == 1
    assert {change.provenance["task"] for change in library.history()} == {task.id for task in tasks}


async def test_a_library_skill_that_does_not_help_is_searched_past(grow, tmp_path):
    await grow([stepped("old")], players(teacher), library=tmp_path / "library")
    agents = players(lambda move: move.agent == "b" or move.skill == "b")
    [tree] = (await grow([stepped("new")], agents, library=tmp_path / "library")).trees
    assert [tree.node(link.node).author for link in tree.path] == ["b", "b"]
    assert len(Library(tmp_path / "library").skills()) == 4


async def test_the_saved_skills_give_a_like_request_the_path_in_order(grow):
    result = await grow([stepped("report", 3)], players(teacher))
    picked = SkillIndex(load_skills(result.out / "skills")).select(stepped("report", 3).prompt)
    assert [skill.name for skill in picked] == ["part-0", "part-1", "part-2"]
    assert json.loads(json.dumps(result.to_json()))["trees"][0]["status"] == "verified"


async def test_only_the_train_split_is_searched(grow):
    agents = players(teacher)
    await grow(TaskSet(family(2), [stepped("val", family="f")], [stepped("test", family="f")]), agents)
    assert {move.task for agent in agents for move in agent.moves} == {"task0", "task1"}


def test_the_graph_streams_the_papers_steps_without_a_loop(tmp_path):
    with Run(tmp_path) as run:
        graph = csts_graph(run, [stepped()], players(teacher), synthesizer(), [judge()])
        names = [name for _, update in graph.stream({}, subgraphs=True) for name in update]
        [tree] = load_trees(run.store)
    firsts = [name for name in dict.fromkeys(names) if name in ("decompose", "generate", "assess", "select")]
    assert firsts == ["decompose", "generate", "assess", "select"]
    assert tree.status == "verified"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"models": []}, "at least one model"),
        ({"models": players(teacher, "aa")}, "given twice"),
        ({"synthesizer": None}, "name a synthesizer"),
        ({"settings": {"beam": 0}}, "bad setting beam"),
        ({"settings": {"width": 2}}, "choose from"),
        ({"preset": "fast"}, "unknown preset"),
        ({"tasks": TaskSet(test=[stepped()])}, "train split is empty"),
    ],
)
async def test_bad_input_is_named(grow, arguments, cause):
    with pytest.raises(InputError, match=cause):
        await grow(**{"tasks": [stepped()], "models": players(teacher), **arguments})


def test_explicit_settings_override_a_preset():
    settings = SearchSettings.of("paper", SearchSettings(bound=True))
    assert settings.bound and not settings.lift


async def test_a_failing_synthesizer_or_judge_is_named_once(grow, caplog):
    mute = Scripted(script=lambda _: "?", model="mute")
    result = await grow(family(), players(lambda move: move.depth == 0), synthesizer=mute)
    assert all("no model solved it, and model mute gave two unreadable" in t.reason for t in result.trees)
    await grow(family(), players(teacher), judges=[mute])
    assert [message.split()[1] for message in caplog.messages] == ["synthesizer", "judge"]
    assert all("model mute" in message for message in caplog.messages)


async def test_a_library_that_cannot_be_written_is_refused_before_any_rollout(grow, tmp_path):
    agents = players(teacher)
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="cannot use the library"):
        await grow([stepped()], agents, library=tmp_path / "taken")
    assert not agents[0].moves


async def test_tasks_that_cannot_run_take_no_siblings_place(grow):
    *broken, first, second = family(12)
    tasks = [Task(f"Do {task.id}.", id=task.id, family="f", unrunnable="no data") for task in broken]
    tasks += [replace(task, subtasks=(), answers=["yes"]) for task in (first, second)]
    trees = {tree.task: tree for tree in (await grow(tasks, players(teacher))).trees}
    assert {trial.task for node in trees[first.id].layers[0].nodes for trial in node.trials} == {second.id}
    assert "no data" in trees[broken[0].id].reason


def test_a_conversation_is_no_sibling_of_a_task_that_was_split():
    task, plain, talk = (Task(name, id=name, family="f") for name in ("task", "plain", "talk"))
    tasks = TaskSet([task, plain, replace(talk, followups=[Turn("And then?")])])
    job = Job(CSTS("", [], SearchSettings()), None, None, tasks, [])
    step = Step(name="part", prompt="Do a part.", reward="checker")
    assert siblings_of(job, Place(task, [step, step], ())) == [plain]
    assert len(siblings_of(job, Place(task, [step], ()))) == 2
