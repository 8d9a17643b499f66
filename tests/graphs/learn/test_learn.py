from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from openclaw_skill import OptimizeSettings, Run, SearchSettings, learn_graph, skill_agent
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.evaluation import aevaluate
from openclaw_skill.graphs.learn import alearn, learn
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Library, Skill, SkillIndex, load_skills
from openclaw_skill.tasks import Task, TaskSet
from openclaw_skill.tasks.generated import generate_tasks
from tests.support import learnable
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.search import Player, judge, players, shell_model, staff, stepped, synthesizer
from tests.support.solutions import SOLUTIONS

BRIEF = {"optimize": {"epochs": 1, "styles": "examples"}, "patience": IMPATIENT}


def splits(families="f", test=8):
    def tasks(split, count):
        return [stepped(f"{name}{split}{n}", family=name) for name in families for n in range(count)]

    return TaskSet(tasks("train", 3), tasks("val", 2), tasks("test", test))


def simulated(policy, out, tasks=None, **options):
    roles = {"synthesizer": synthesizer(), "judges": [judge()], "optimizer": learnable.learner()}
    search = {"examples": False, "whole_example": False, "retries": 0}
    return alearn(
        tasks or splits(), players(policy, "ab"), out=out, search=search, **{**roles, **BRIEF, **options}
    )


def teacher(move):
    return move.agent == "a" or move.skill == "a"


def admissions(out):
    with RunStore(out) as store:
        return [(r["stage"], r["form"], r["passed"]) for r in store.records("admission").values()]


@pytest.mark.parametrize(
    ("needs_whole", "names"), [(False, ["copy-file", "replace-text"]), (True, ["config-tasks"])]
)
async def test_the_gate_chooses_the_form_and_what_is_proven_is_what_is_saved(out, needs_whole, names):
    tasks = generate_tasks(["config", "text"], train=2, val=2, test=6)
    student = shell_model("student", tasks, knows={"join-files", "sort-lines"}, needs_whole=needs_whole)
    expert, helper = shell_model("expert", tasks, knows=SOLUTIONS), staff()

    result = await alearn(
        tasks, [student, expert], target=student, synthesizer=helper, judges=[helper], out=out
    )

    assert (result.verdict, result.baseline, result.score) == ("improved", 0.5, 1)
    assert [skill.name for skill in load_skills(out / "skills")] == names  # none for a family that needs none
    first = load_skills(out / "skills")[0].description
    assert first.startswith(
        "Copy a file to a file" + ("; then replace ... with" if needs_whole else ". Use it")
    )
    proven = {text_of(call) for call in student.calls}
    student.calls.clear()
    assert (await aevaluate(tasks, student, skills=out / "skills", out=out)).score == 1
    assert {text_of(call) for call in student.calls} <= proven
    seen = "\n".join(text_of(call) for model in (expert, helper) for call in model.calls)
    assert not [task.id for task in (*tasks.val, *tasks.test) if task.subtasks[1].prompt in seen]


async def test_a_skill_that_helps_only_in_training_is_left_out(out):
    result = await simulated(
        lambda move: move.agent == "a" or (move.skill == "a" and "train" in move.task), out
    )
    assert (result.verdict, result.skills) == ("unproven", ())
    assert admissions(out)[0] == ("propose", "path", False)


async def test_a_step_skill_whose_absence_costs_nothing_is_dropped(out):
    result = await simulated(teacher, out)  # this student needs any one of the two
    assert result.verdict == "improved" and len(result.skills) == 1
    assert [passed for _, form, passed in admissions(out) if form.startswith("without")] == [True, False]
    assert result.by_agent["b"]["score"] == 1


async def test_the_next_task_is_searched_when_a_tree_fails_and_solved_steps_are_reused(out):
    await simulated(lambda move: teacher(move) and (move.task, move.depth) != ("ftrain0", 1), out)
    with RunStore(out) as store:
        trees = store.records("tree")
    assert [tree["status"] for tree in trees.values()] == ["incomplete", "verified"]
    assert trees["ftrain1"]["layers"][0]["nodes"][0]["origin"] == "library"


async def test_admitted_skills_extend_the_library(out, tmp_path):
    result = await simulated(teacher, out, library=tmp_path / "library")
    assert Library(tmp_path / "library").skills() == result.skills != ()


@pytest.mark.parametrize("split", ["train", "val", "test"])
async def test_a_library_skill_from_a_task_that_is_now_held_out_is_not_reused(out, tmp_path, split):
    tasks, library = splits(), Library(tmp_path / "library")
    skill = Skill("part", "For a part.", "Like <a>.", metadata={"subtask": tasks.train[0].subtasks[0].prompt})
    library.add_path([skill], [getattr(tasks, split)[-1].prompt])
    await simulated(teacher, out, tasks, library=library)
    with RunStore(out) as store:
        first = store.record("tree", "ftrain0")["layers"][0]["nodes"][0]
    assert (first["origin"] == "library") == (split == "train")


@pytest.mark.parametrize("limit", [48, 60, 90, 150])
async def test_any_accepted_budget_reaches_the_final_test(out, limit):
    result = await simulated(teacher, out, max_rollouts=limit)
    assert result.usage["rollouts"] <= limit and result.tasks == 8
    assert result.verdict == "improved" or "budget" in result.stop_reason
    assert result.verdict == "improved" or limit < 150


async def test_too_small_a_budget_is_refused_before_any_rollout(out):
    with pytest.raises(InputError, match="at least 48 rollouts"):
        await simulated(lambda move: pytest.fail("a rollout ran"), out, max_rollouts=47)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
async def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, checkpointer):
    def stops_at_selection(move):
        if "val" in move.task and move.skill:
            raise FatalError("the disk is full")
        return teacher(move)

    whole = await simulated(teacher, tmp_path / "whole")
    with pytest.raises(FatalError):
        await simulated(stops_at_selection, tmp_path / "broken", checkpointer=checkpointer)
    resumed = await simulated(teacher, tmp_path / "broken", checkpointer=checkpointer)
    assert (resumed.skills, resumed.score) == (whole.skills, whole.score)
    assert resumed.usage["rollouts"] == whole.usage["rollouts"]


def test_one_model_learns_plain_questions(out, tmp_path):
    result = learn(learnable.write_tasks(tmp_path / "tasks.csv"), learnable.learner(), out=out)
    [skill] = result.skills
    assert (result.verdict, result.score, SkillIndex([skill]).select("Write a poem")) == ("improved", 1, ())


def test_in_a_library_a_skill_is_only_for_requests_like_its_own(out, tmp_path):
    library = Library(tmp_path / "library")
    learn(learnable.write_tasks(tmp_path / "tasks.csv"), learnable.learner(), library=library, out=out)
    index = SkillIndex(library.skills())
    assert index.select("Say word7") and not index.select("Compress the nightly backup")


def test_skillopt_writes_a_skill_where_the_search_finds_none(out, tmp_path):
    def script(messages):
        text = text_of(messages)
        wordy = "Say word" in messages[-1].text and "## Context" in text and "schema" not in text
        return "Certainly!" if wordy else learnable.reply(text)

    tasks = learnable.write_tasks(tmp_path / "tasks.csv")
    result = learn(tasks, Scripted(script=script), search={"trees": 1}, out=out)
    assert result.verdict == "improved"
    assert admissions(out)[0] == ("refine", "refined", True)


async def test_workspace_tasks_without_a_family_each_propose_their_own_path(out):
    made = generate_tasks(["config", "logs"], steps=1, train=1, val=2, test=4)
    tasks = TaskSet(
        *([Task(**{**vars(t), "family": ""}) for t in s] for s in (made.train, made.val, made.test))
    )

    def student(messages):
        expert_reply = expert.script(messages)
        return expert_reply if "Be careful" in text_of(messages) else "I cannot."

    expert, helper = shell_model("expert", tasks, knows=SOLUTIONS), staff()
    models = [Scripted(script=student, model="student"), expert]
    result = await alearn(tasks, models, synthesizer=helper, judges=[helper], out=out, **BRIEF)
    assert result.score == 1
    assert sorted(skill.name for skill in result.skills) == ["copy-file", "filter-lines"]


async def test_families_without_selection_tasks_are_refused(out):
    tasks = TaskSet(splits("f").train, splits("g").val, splits("f").test)
    with pytest.raises(InputError, match="both the train and the val split"):
        await simulated(teacher, out, tasks)


async def test_a_family_without_selection_tasks_is_named(out, caplog):
    tasks = TaskSet(splits("fg").train, splits("f").val, splits("fg").test)
    result = await simulated(teacher, out, tasks)
    assert caplog.messages == ["Nothing is learned for families with no val task: g."]
    assert result.stop_reason == "every family that has val tasks was searched and refined"


async def test_a_skill_of_files_alone_survives_refining(out, tmp_path):
    class ToolUser(Player):
        async def run(self, episode):
            equipped = any(skill.files for skill in episode.skills)
            self.policy = lambda move: equipped and move.task != "fval0"
            await super().run(episode)

    tasks, library = splits(), Library(tmp_path / "library")
    metadata = {"subtask": tasks.train[0].subtasks[0].prompt}
    library.add([Skill("tool", "For a part.", files={"run.sh": b"true"}, metadata=metadata)])
    agents, helper = [ToolUser(name, None) for name in "ab"], learnable.learner()
    search = {"whole_example": False}
    result = await alearn(tasks, agents, synthesizer=helper, library=library, search=search, out=out, **BRIEF)
    assert [skill.files for skill in result.skills] == [{"run.sh": b"true"}]
    assert "refine" not in [stage for stage, _, _ in admissions(out)]  # it was never tried without them


async def test_a_skill_that_was_edited_in_the_run_folder_is_set_aside(out, caplog):
    [skill] = (await simulated(teacher, out)).skills
    for edit, place in [("Mine.", skill.name), ("Mine again.", f"{skill.name}.2")]:
        with (out / "skills" / skill.name / "SKILL.md").open("a") as file:
            file.write(edit)
        assert (await simulated(teacher, out)).skills == load_skills(out / "skills") == (skill,)
        assert (out / "edited-skills" / place / "SKILL.md").read_text().endswith(edit)
        assert str(out / "edited-skills" / place) in caplog.messages[-1]


async def test_a_final_test_that_cannot_be_scored_leaves_the_proven_skills_in_place(out):
    def down_at_the_end(move):
        if "new" in move.task:
            raise ConnectionResetError("down")
        return 0

    proven, tasks = (await simulated(teacher, out)).skills, splits("g")
    with pytest.raises(FatalError, match="no test task could be scored"):
        await simulated(down_at_the_end, out, replace(tasks, test=[stepped("new", family="g")]))
    assert load_skills(out / "skills") == proven != ()


def test_a_budget_that_ends_in_the_final_test_says_so(out, tmp_path):
    with pytest.raises(FatalError, match="final test is unfinished, as the budget of tokens is spent"):
        learn(learnable.write_tasks(tmp_path / "tasks.csv"), learnable.learner(), max_tokens=10, out=out)


def refining(run, **options):
    """Two families that the search finds nothing for, so that SkillOpt trains both at once."""
    agents = players(lambda move: move.skill == "z", "ab")
    writer = Scripted(script=lambda _: '{"edits": [{"op": "append", "text": "Work like <z>."}]}')
    settings = {"search": SearchSettings(retries=0, trees=1), "optimize": OptimizeSettings(styles="failures")}
    return learn_graph(run, splits("fg"), agents, synthesizer(), [judge()], writer, **settings, **options)


async def test_the_nested_methods_are_drawn_streamed_interrupted_and_checkpointed(out):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    async with Run(out) as run:
        graph = refining(run, approval=True, checkpointer=saver)
        drawn = {name.rpartition(":")[2] for name in graph.get_graph(xray=True).nodes}
        streamed = {name async for _, step in graph.astream({}, config, subgraphs=True) for name in step}
        assert {"reflect", "rank"} <= drawn & streamed and "decompose" in streamed
        questions = (await graph.aget_state(config)).interrupts
        assert len(questions) == 2 and all("like <z>" in question.value["diff"] for question in questions)
    async with Run(out) as run:
        answers = dict(zip((question.id for question in questions), [True, "Do like <z>."], strict=True))
        graph = refining(run, approval=True, checkpointer=saver)
        result = (await graph.ainvoke(Command(resume=answers), config))["result"]
        assert (result["verdict"], result["score"]) == ("improved", 1)
        assert {run.store.skill(v).body for v in result["skills"]} <= {"Work like <z>.", "Do like <z>."}


def test_agent_takes_a_graph_as_in_optimize_and_a_new_skill_never_takes_an_own_skills_name(out, tmp_path):
    own = Skill("words", "Keep a to-do list.", "List things.")
    graph = skill_agent(learnable.learner(), skills=[own, Skill("pdf", "Fill in PDF forms.", "Use pdftk.")])
    tasks = learnable.write_tasks(tmp_path / "words.csv")
    result = learn(tasks, [learnable.learner()], agent=graph, out=out)
    assert (result.verdict, [skill.name for skill in result.skills]) == ("improved", ["words-2"])
