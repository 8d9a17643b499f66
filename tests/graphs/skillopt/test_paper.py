"""The paper's procedure, step by step."""

import json

import pytest

from openclaw_skill.graphs.skillopt import aoptimize
from openclaw_skill.skills import Skill, load_skills
from openclaw_skill.skills.edits import slow_field
from tests.support.skillopt import (
    appends,
    decisions,
    make_tasks,
    optimizer,
    prompts,
    records,
    target,
    topics_in,
)

HALF = Skill("jobs", "Does jobs.", "use amber\n\nuse birch")


def every_topic(prompt):
    return appends(*(f"use {topic}" for topic in topics_in(prompt)))


async def paper(out, teacher, tasks=None, skill=None, model=None, **settings):
    options = {"optimizer": teacher, "skill": skill, "preset": "paper", "settings": settings, "out": out}
    return await aoptimize(tasks or make_tasks(), model or target(), **options)


async def test_a_run_ends_with_the_best_skill_and_a_status_for_every_edit(out):
    missing = {"op": "replace", "anchor": "nowhere", "text": "x"}
    teacher = optimizer(
        failures=lambda p: {"edits": [missing, {"op": "append", "text": "use cedar", "anchor": None}]}
    )
    result = await paper(out, teacher, skill=HALF, epochs=1, styles="failures")
    assert (result.baseline, result.score, result.stop_reason) == (0.5, 0.75, "the last epoch ended")
    assert load_skills(out / "best_skill.md") == result.skills
    start, step = json.loads((out / "edit_apply_report.json").read_text())["updates"]
    assert [edit["status"] for edit in step["edits"]] == ["its anchor was not found", "applied"]
    assert (start["score"], step["before"], step["after"], step["score"]) == (0.5, 0.5, 0.75, 0.75)


async def test_failures_and_successes_are_reflected_on_apart_and_merged_in_trees(out):
    teacher = optimizer(successes=appends("keep going"))
    await paper(out, teacher, make_tasks(train=16), HALF, epochs=1, minibatch_size=2, merge_fan_in=2)
    assert [p.count("Score: 0") for p in prompts(teacher, "failures")] == [2] * 4
    assert [p.count("Score: 1") for p in prompts(teacher, "successes")] == [2] * 4
    assert all(p.count("<patch>") == 2 for p in prompts(teacher, "merge"))
    assert not any("keep going" in p and '"use ' in p for p in prompts(teacher, "merge"))
    [last] = prompts(teacher, "merge_sides")
    assert last.index('"use ') < last.index("keep going")


@pytest.mark.parametrize(
    ("settings", "reply", "kept"),
    [
        ({"edit_budget": 2}, {"best": [3, 3, 99, 1, 2]}, "ca"),
        ({"edit_budget": 2}, "no idea", "ab"),
        ({"schedule": "autonomous"}, {"best": [2]}, "b"),
        ({"edit_budget": None}, {"best": [2]}, "abc"),
    ],
)
async def test_ranking_clips_to_the_edit_budget(out, settings, reply, kept):
    teacher = optimizer(merge=appends("a", "b", "c"), rank=reply)
    await paper(out, teacher, epochs=1, minibatch_size=4, **settings)
    assert "".join(edit["text"] for edit in records(out, "update")[1]["edits"]) == kept


async def test_an_unreadable_merge_falls_back_to_all_the_edits(out):
    teacher = optimizer(failures=every_topic, merge="Sorry.")
    assert (await paper(out, teacher, epochs=1, minibatch_size=4, edit_budget=None)).score == 1


async def test_rewrite_mode_writes_a_new_document_from_the_chosen_edits(out):
    teacher = optimizer(failures=appends("use cedar"), rewrite={"text": "use amber, use birch, use cedar"})
    result = await paper(out, teacher, skill=HALF, epochs=1, mode="rewrite")
    assert '"use cedar"' in prompts(teacher, "rewrite")[0]
    assert result.skills[0].body == "use amber, use birch, use cedar"


@pytest.mark.parametrize("buffer", [True, False])
async def test_a_tie_is_rejected_cached_and_remembered_for_one_epoch(out, buffer):
    teacher, model = optimizer(failures=appends("be nice")), target()
    switches = {"slow_update": False, "meta_skill": False, "rejected_buffer": buffer}
    result = await paper(out, teacher, model=model, epochs=2, batch_size=4, **switches)
    assert decisions(out) == [("step", "rejected")] * 4 and not result.skills
    assert ["be nice" in p for p in prompts(teacher, "failures")] == [False, buffer] * 2
    assert ("Aimed at: a rule is missing" in prompts(teacher, "failures")[1]) == buffer
    assert sum("be nice" in call[0].text for call in model.calls) == 8


async def test_without_the_gate_a_harmful_edit_is_kept(out):
    result = await paper(out, optimizer(failures=appends("poison")), skill=HALF, epochs=1, gate=False)
    assert (result.score, result.verdict, result.usage["rollouts"]) == (0, "worse", 8 + 24)


@pytest.mark.parametrize(("guidance", "decision"), [("use delta", "accepted"), ("poison", "rejected")])
async def test_the_slow_update_is_gated(out, guidance, decision):
    teacher = optimizer(failures=appends("use cedar"), slow_update={"text": guidance})
    result = await paper(out, teacher, skill=HALF, epochs=2)
    assert decisions(out)[-1] == ("slow", decision)
    assert (guidance in slow_field(result.skills[0].body)) == (decision == "accepted")


@pytest.mark.parametrize(
    "echo",
    ["the guidance", "Undo regressions first, then address persistent failures. Do not repeat the rest."],
)
async def test_a_slow_update_that_only_repeats_its_prompt_is_not_tried(out, echo):
    teacher = optimizer(failures=appends("use cedar"), slow_update={"text": echo})
    result = await paper(out, teacher, skill=HALF, epochs=2, gate=False)
    assert decisions(out)[-1] == ("slow", "empty") and echo not in result.skills[0].body


async def test_the_slow_update_compares_the_last_two_epochs(out):
    swap = [{"op": "delete", "anchor": "use amber"}, *appends("use cedar", "use delta")["edits"]]
    replies = iter([appends("be nice"), {"edits": swap}])
    teacher = optimizer(failures=lambda _: next(replies))
    topics = ("amber", "birch", "cedar", "delta", "ember")
    await paper(out, teacher, make_tasks(10, 5, 5, topics), HALF, epochs=2, edit_budget=None)
    [prompt] = prompts(teacher, "slow_update")
    groups = {"Regressions: 2": {"amber"}, "Persistent failures: 2": {"ember"}}
    groups |= {"Improvements: 4": {"cedar", "delta"}, "Stable successes: 2": {"birch"}}
    for title in reversed(groups):
        prompt, _, shown = prompt.partition(title)
        assert set(topics_in(shown)) == groups[title]
        changed = title.startswith(("Regressions", "Improvements"))
        assert ("Agent: right" in shown and "Agent: wrong" in shown) == changed


async def test_the_meta_skill_sees_the_history_guides_the_next_epoch_and_is_never_exported(out):
    replies = iter([appends("be nice"), appends("use cedar"), appends("use delta")])
    teacher, model = optimizer(failures=lambda _: next(replies), meta={"text": "MEMO"}), target()
    await paper(out, teacher, skill=HALF, model=model, epochs=3)
    [prompt] = prompts(teacher, "meta")
    rejected, accepted = (line for line in prompt.splitlines() if line.startswith(("- rej", "- acc")))
    assert "rejected" in rejected and "be nice" in rejected and "use cedar" in accepted
    assert ["MEMO" in p for p in prompts(teacher, "failures")] == [False, False, True]
    assert "MEMO" not in (out / "best_skill.md").read_text() + str(model.calls)
