"""Harm and luck in the screen, and noise at the gate."""

import itertools
import random
from dataclasses import replace

import pytest

from openclaw_skill import Skill, TaskSet, aoptimize
from tests.support.models import Scripted, text_of
from tests.support.skillopt import (
    answer,
    appends,
    decisions,
    make_tasks,
    optimizer,
    records,
    target,
    topics_in,
)


async def test_a_patch_that_breaks_more_than_it_fixes_is_screened_out_and_its_neighbours_go_on(out):
    def agent(messages):
        text = text_of(messages)
        return answer(text.replace("use amber", "").replace("use birch", "") if "use cedar" in text else text)

    half, settings = Skill("jobs", "Does jobs.", "use amber\n\nuse birch"), {"epochs": 1, "minibatch_size": 1}
    options = {"optimizer": optimizer(), "skill": half, "settings": settings, "out": out}
    result = await aoptimize(make_tasks(), Scripted(script=agent), **options)
    assert result.skills[0].body == f"{half.body}\n\nuse delta" and decisions(out)[0] == ("step", "accepted")
    harmful = [p for p in records(out, "proposal") if "use cedar" in str(p["edits"])]
    assert harmful and all(p["outcome"] == "screened out" and "It breaks" in p["reason"] for p in harmful)


@pytest.mark.parametrize(("net_effect", "outcome"), [(True, "screened out"), (False, "passed")])
async def test_a_failure_that_any_second_try_solves_is_no_fix(out, net_effect, outcome):
    tried = set()

    def agent(messages):
        reply = "right" if messages[-1].text in tried else "wrong"
        tried.add(messages[-1].text)
        return reply

    settings = {"epochs": 1, "styles": "failures", "net_effect": net_effect}
    options = {"optimizer": optimizer(failures=appends("be nice")), "settings": settings, "out": out}
    await aoptimize(make_tasks(), Scripted(script=agent), **options)
    assert {proposal["outcome"] for proposal in records(out, "proposal")} == {outcome}


def graded(tasks):
    splits = (tasks.train, tasks.val, tasks.test)
    return TaskSet(*([replace(t, verifier=lambda a: float(a.answer)) for t in split] for split in splits))


@pytest.mark.parametrize("sampled", [True, False])
async def test_noise_on_four_graded_selection_tasks_is_seldom_kept(tmp_path, sampled):
    async def is_kept(seed, second_look):
        dice, numbers = random.Random(seed), itertools.count()
        model = Scripted(
            script=lambda m: str((dice if sampled else random.Random(f"{seed}{text_of(m)}")).random())
        )
        teacher = optimizer(failures=lambda _: appends(f"note {next(numbers)}"))
        settings = {"epochs": 1, "minibatch_size": 4, "rounds": 1, "prune": False, "second_look": second_look}
        options = {"optimizer": teacher, "settings": settings, "out": tmp_path / f"{seed}-{second_look}"}
        return bool((await aoptimize(graded(make_tasks(12, 4, 2)), model, **options)).skills)

    fooled = [seed for seed in range(8) if await is_kept(seed, False)]
    assert len(fooled) >= 3 and len([seed for seed in fooled if await is_kept(seed, True)]) <= 1


@pytest.mark.parametrize("noise", [0, 0.15])
async def test_a_real_gain_on_four_selection_tasks_gets_through(out, noise):
    def agent(messages):
        text = text_of(messages)
        return str(0.2 + 0.6 * (answer(text) == "right") + random.Random(text).uniform(-noise, noise))

    teacher = optimizer(failures=lambda p: appends(*(f"use {topic}" for topic in topics_in(p))))
    result = await aoptimize(graded(make_tasks(12, 4)), Scripted(script=agent), optimizer=teacher, out=out)
    assert result.score > 0.6


async def test_so_does_a_gain_on_one_of_four(out):
    result = await aoptimize(
        make_tasks(4, 4), target(), optimizer=optimizer(failures=appends("use amber")), out=out
    )
    assert result.score == 0.25
