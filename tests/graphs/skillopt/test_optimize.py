"""The default preset, as a user meets it."""

import asyncio
import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.skillopt.clock import simulate
from benchmarks.skillopt.ours import run_ours
from benchmarks.skillopt.worlds import NullWorld, World
from openclaw_skill import Result, report
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.graphs.evaluation import aevaluate
from openclaw_skill.graphs.skillopt import Evidence, aoptimize, optimize
from openclaw_skill.graphs.skillopt.cases import deal
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import Observer
from openclaw_skill.skills import Skill, SkillIndex, load_skills
from openclaw_skill.tasks import Task, TaskSet
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.skillopt import (
    answer,
    appends,
    decisions,
    make_tasks,
    optimizer,
    prompts,
    propose,
    records,
    target,
    topics_in,
)


class Listener(Observer):
    def __init__(self):
        self.lines = []

    def said(self, text):
        self.lines.append(text)


async def run(out, teacher=None, tasks=None, model=None, **options):
    return await aoptimize(
        tasks or make_tasks(), model or target(), optimizer=teacher or optimizer(), out=out, **options
    )


async def test_a_new_skill_is_learned_proven_and_moves_to_another_model(out, tmp_path):
    teacher = optimizer()
    result = await run(out, teacher)
    assert (result.baseline, result.score, result.verdict) == (0, 1, "improved")
    assert result.stop_reason == "every selection task is solved"
    [skill] = load_skills(out / "skills")
    assert skill.name == "jobs" and not SkillIndex([skill]).select("Write a poem")
    assert not re.search(r"val-\d|test-\d", str(teacher.calls) + str(skill))
    other = Scripted(script=target().script, model="other")
    assert (await aevaluate(make_tasks(), other, skills=result.skills, out=tmp_path / "eval")).score == 1


def test_the_model_is_its_own_optimizer_and_the_call_may_be_sync(out):
    def both(messages):
        text = text_of(messages)
        return answer(text) if messages[-1].text.startswith("Job") else propose(text)

    assert optimize(make_tasks(), Scripted(script=both), out=out).score == 1


async def test_edits_that_fix_nothing_never_cost_a_validation_and_the_run_gives_up(out):
    model, teacher = target(), optimizer(failures=appends("be nice"))
    result = await run(out, teacher, model=model, settings={"epochs": 9, "slow_update": False})
    assert result.stop_reason == "no update was accepted in the steps that `patience` allows"
    assert (result.verdict, result.skills) == ("unproven", ())
    assert sum("val-" in text_of(call) for call in model.calls) == 8
    assert {p["outcome"] for p in records(out, "proposal")} == {"screened out"}


async def test_the_rejected_buffer_holds_what_the_screen_refused(out):
    teacher = optimizer(failures=appends("be nice"))
    await run(out, teacher, settings={"epochs": 1, "batch_size": 4})
    first, *_, last = prompts(teacher, "failures")
    assert "be nice" not in first and "screened out" in last and "be nice" in last


async def test_reflection_starts_before_the_batch_and_the_baseline_have_finished(out):
    reflected, gave_up = asyncio.Event(), []
    first_two = deal([task.prompt for task in make_tasks().train], hands=1, step=1, seed=0)[:2]

    async def slow(messages):
        try:
            if messages[-1].text not in first_two:
                await asyncio.wait_for(reflected.wait(), 30)
        except TimeoutError:
            gave_up.append(reflected.set())
        return answer(text_of(messages))

    def reflect(messages):
        reflected.set()
        return propose(messages[0].text)

    teacher, settings = Scripted(script=reflect, model="o"), {"minibatch_size": 2}
    assert (await run(out, teacher, model=Scripted(script=slow), settings=settings)).score == 1
    assert not gave_up


MANY_TOPICS = [f"topic{letter}" for letter in "abcdefghijklmnop"]


@pytest.mark.parametrize(("rounds", "solved"), [(1, 8), (2, 16)])
async def test_later_rounds_build_on_the_draft_and_share_one_validation(out, rounds, solved):
    def bolder_with_a_draft(prompt):
        return appends(*(f"use {topic}" for topic in topics_in(prompt)[: 1 + ("use topic" in prompt)]))

    model, teacher = target(), optimizer(failures=bolder_with_a_draft)
    settings = {"epochs": 1, "styles": ["failures"], "edit_budget": None, "prune": False, "rounds": rounds}
    settings |= {"proposals": 8, "minibatch_size": 2}
    result = await run(out, teacher, make_tasks(16, 16, 16, MANY_TOPICS), model, settings=settings)
    assert result.score == solved / 16 and decisions(out) == [("step", "accepted")]
    assert sum("val-" in text_of(call) for call in model.calls) == 2 * 16


async def test_what_only_a_rejected_draft_solved_still_counts_as_a_failure(out):
    def only_train_gains(messages):
        return "right" if "use " in text_of(messages) and "train-" in text_of(messages) else "wrong"

    settings = {"epochs": 2, "styles": ["failures"], "proposals": 1, "minibatch_size": 2}
    model = Scripted(script=only_train_gains)
    await run(out, tasks=make_tasks(16), model=model, settings=settings)
    assert decisions(out)[0] == ("step", "rejected")
    assert [p["tried"] for p in records(out, "proposal") if (p["step"], p["round"]) == (2, 1)] == [2]


@pytest.mark.parametrize("limit", range(72, 150, 7))
async def test_rounds_leave_enough_rollouts_to_validate_the_draft(out, limit):
    model, tasks = target(), make_tasks(16, 16, 16, MANY_TOPICS)
    result = await run(out, tasks=tasks, model=model, max_rollouts=limit)
    assert decisions(out)[0] == ("step", "accepted") and len(model.calls) == result.usage["rollouts"] <= limit


async def test_pruning_drops_a_passenger_and_keeps_what_only_train_tasks_need(out):
    tasks = TaskSet(make_tasks().train, make_tasks(topics=("amber", "birch")).val, make_tasks().test)
    teacher = optimizer(failures=lambda p: appends(*(f"use {topic}" for topic in topics_in(p)), "be nice"))
    result = await run(out, teacher, tasks, settings={"edit_budget": None, "minibatch_size": 3})
    assert sorted(result.skills[0].body.split("\n\n")) == ["use amber", "use birch", "use cedar", "use delta"]
    assert decisions(out).count(("prune", "accepted")) == 1


async def test_pruning_keeps_an_edit_whose_train_tasks_could_not_be_scored(out):
    def flaky(messages):
        text = text_of(messages)
        if "Job train" in text and text.count("use ") > 2:  # every skill that pruning compares
            raise ConnectionError("the server is down")
        return answer(text)

    tasks = TaskSet(make_tasks().train, make_tasks(topics=("amber", "birch")).val, make_tasks().test)
    teacher = optimizer(failures=lambda p: appends(*(f"use {topic}" for topic in topics_in(p))))
    options = {"optimizer": teacher, "settings": {"edit_budget": None}, "patience": IMPATIENT}
    result = await aoptimize(tasks, Scripted(script=flaky), out=out, **options)
    assert ("prune", "rejected") in decisions(out) and result.score == 1


async def test_a_run_clears_away_only_the_skills_that_it_saved_itself(out, tmp_path):
    mine = load_skills(Skill("mine", "Saved from another run."))
    mine.save(out / "skills")
    (out / "skills" / "shared").symlink_to(mine.save(tmp_path / "shared"))
    for name in ("first", "second"):
        await run(out, optimizer(), skill=Skill(name, "Does jobs."), settings={"epochs": 1})
    assert sorted(path.name for path in (out / "skills").iterdir()) == ["mine", "second", "shared"]
    assert load_skills(tmp_path / "shared") == mine


async def test_stopping_the_replay_of_a_finished_run_keeps_its_result(out):
    class Stopper(Observer):
        def said(self, text):
            if text.startswith("Step"):
                replay.cancel()

    result = await run(out)
    replay = asyncio.create_task(run(out, observers=[Stopper()]))
    with pytest.raises(asyncio.CancelledError):
        await replay
    assert Result.load(out).skills == result.skills and "improved" in report(out).read_text(encoding="utf-8")


async def test_the_best_patch_is_tried_alone_when_another_sinks_it(out):
    trace = Evidence([HumanMessage("A live request about mud"), AIMessage("wrong")], 0.0, "Too slow.")
    teacher = optimizer(failures=lambda p: appends("poison" if "mud" in p else f"use {topics_in(p)[0]}"))
    result = await run(out, teacher, evidence=[trace], settings={"epochs": 1, "edit_budget": None})
    assert decisions(out)[:2] == [("step", "rejected"), ("retry", "accepted")]
    assert result.score == 0.25 and "Too slow." in prompts(teacher, "failures")[0]


async def test_a_trace_of_a_held_out_task_is_never_shown(out):
    tasks, teacher = make_tasks(), optimizer()
    texts = [f"Hi! {tasks.test[0].prompt.upper()}", tasks.val[0].prompt, "A fresh one about birch"]
    await run(out, teacher, evidence=[Evidence([HumanMessage(text)], 0.0) for text in texts])
    assert "A fresh one" in str(teacher.calls) and not re.search(r"(?i)val-\d|test-\d", str(teacher.calls))


async def test_solved_train_tasks_are_not_run_again(out):
    model, teacher = target(), optimizer(failures=lambda p: appends("use birch"))
    skill = Skill("jobs", "Does jobs.", "use amber")
    await run(
        out,
        teacher,
        model=model,
        skill=skill,
        settings={"epochs": 2, "slow_update": False, "meta_skill": False, "net_effect": False},
    )
    assert sum("train-0 " in text_of(call) for call in model.calls) == 1


async def test_edits_reach_a_reference_file_and_front_matter_is_kept(out):
    files = {"references/topics.md": b"use amber\n"}
    skill = Skill("mine", "Does jobs.", "See the topics.", files, optional_keys={"license": "MIT"})
    teacher = optimizer(
        failures={"edits": [{"op": "append", "text": "use birch", "path": "references/topics.md"}]}
    )
    await run(out, teacher, skill=skill)
    [saved] = load_skills(out / "skills")
    assert saved.files == {"references/topics.md": b"use amber\n\nuse birch\n"}
    assert (saved.name, saved.body, saved.optional_keys) == ("mine", skill.body, {"license": "MIT"})


async def test_the_skill_stays_under_its_size_limit(out):
    result = await run(out, settings={"max_skill_tokens": 6})
    assert result.skills[0].body.count("use") == 2


async def test_examples_alone_need_no_optimizer(out):
    def split(name):
        return [Task(f"Shout {name}{n}", f"{name}{n}!!x") for n in range(8)]

    def copycat(messages):
        return messages[-1].text.split()[1] + "!!x" * ("Reply:" in messages[0].text)

    teacher, tasks = optimizer(), TaskSet(split("a"), split("b"), split("c"))
    result = await run(out, teacher, tasks, Scripted(script=copycat), settings={"styles": ["examples"]})
    assert result.score == 1 and not teacher.calls
    assert not re.search(r"[bc]\d", result.skills[0].body)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("limit", [48, 49, 57, 70, 90, None])
async def test_the_rollout_limit_and_the_estimate_hold_and_the_final_test_is_whole(out, preset, limit):
    listener, model = Listener(), target()
    settings = {"prune": False, "patience": None}
    result = await run(
        out, model=model, preset=preset, settings=settings, max_rollouts=limit, observers=[listener]
    )
    estimate = int(re.match(r"Estimate: \d+ to (\d+)", listener.lines[0].replace(",", ""))[1])
    assert len(model.calls) == result.usage["rollouts"] <= (limit or estimate)
    assert estimate <= (limit or estimate)
    assert result.tasks == 12 and result.score > 0


@pytest.mark.parametrize("limit", [1000, 1300, 2500, 3400])
@pytest.mark.parametrize(("concurrency", "batch_size"), [(2, 4), (16, 40)])
async def test_a_token_limit_stops_learning_in_time_for_the_final_test(out, limit, concurrency, batch_size):
    async def slow(messages):
        await asyncio.sleep(0.01)
        return answer(text_of(messages))

    teacher = Scripted(script=lambda messages: "Hm. " * 100 + propose(messages[0].text), model="wordy")
    options = {"concurrency": concurrency, "settings": {"batch_size": batch_size}}
    tasks = make_tasks(train=40, val=40, topics=[f"topic{n}x" for n in range(20)])
    result = await run(out, teacher, tasks, Scripted(script=slow), max_tokens=limit, **options)
    assert result.stop_reason == "the budget of tokens is spent" and result.tasks == 12
    assert result.usage["input_tokens"] + result.usage["output_tokens"] <= limit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rollouts": 47}, "at least 48 rollouts, 24 of them"),
        ({"max_seconds": float("nan")}, "max_seconds must be above 0"),
        ({"preset": "best"}, "unknown preset"),
        ({"settings": {"epoch": 2}}, "bad setting epoch"),
    ],
)
async def test_bad_input_is_refused_before_anything_is_spent(out, options, message):
    model = target()
    with pytest.raises(InputError, match=message):
        await run(out, model=model, **options)
    assert not model.calls


async def test_an_agent_without_a_model_needs_an_optimizer(out):
    with pytest.raises(InputError, match="name an optimizer"):
        await aoptimize(make_tasks(), agent=lambda prompt: "right", out=out)


@pytest.mark.parametrize("preset", ["default", "paper"])
async def test_a_run_in_which_no_proposal_can_be_read_fails(out, preset):
    with pytest.raises(FatalError, match="no proposal of the optimizer could be read"):
        await run(out, Scripted(script=lambda _: "I cannot help.", model="broken"), preset=preset)


async def test_failing_calls_are_not_reflected_on_and_do_not_let_a_useless_edit_in(out):
    def flaky(messages):
        if len(messages) == 1 and "amber" in messages[0].text:
            raise ConnectionError("down")
        return "right" if "amber" in messages[-1].text else "wrong"

    teacher = optimizer()
    result = await run(out, teacher, model=Scripted(script=flaky), preset="paper", patience=IMPATIENT)
    assert not result.skills and "amber" not in str(prompts(teacher, "failures"))


async def test_a_target_that_is_down_stops_the_run(out):
    with pytest.raises(FatalError, match="no train task could be scored"):
        await run(out, model=Scripted(script=lambda _: 1 / 0), patience=IMPATIENT)


async def test_a_tiny_real_optimizer_is_held_to_replies_that_can_be_read(out):
    pytest.importorskip("transformers")
    tiny = ChatLocal(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=160)
    tasks = TaskSet(*([Task(f"Job {s}-{n} about amber", "a b c d e") for n in range(4)] for s in "abc"))
    await run(out, tiny, tasks, settings={"epochs": 1, "styles": ["failures", "rule"], "proposals": 2})
    reflection, rule = records(out, "proposal")
    assert reflection["outcome"] != "unreadable"
    assert rule["edits"][0]["text"].startswith("Always ")


def test_the_simulated_task_is_mastered_within_380_rollouts():
    world = World(seed=0)
    end = simulate(run_ours(world, 380))["curve"][-1]
    assert world.true_score(end.skill) >= 0.83 and end.rollouts <= 380


def test_noise_that_passes_the_gate_is_not_called_a_gain():
    results = [simulate(run_ours(NullWorld(seed), 150, test=80)) for seed in range(4)]
    assert any(result["curve"][-1].skill for result in results)
    assert "improved" not in [result["verdict"] for result in results]
