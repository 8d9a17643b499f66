"""The result as a document: each thing said once, in order, under a name that an agent can choose by."""

import itertools
import re
from dataclasses import replace

import pytest

from openclaw_skill import Edit, Skill, aoptimize, load_skills
from openclaw_skill.graphs.skillopt.repeats import without_repeats
from tests.support.skillopt import (
    TOPICS,
    appends,
    decisions,
    make_tasks,
    optimizer,
    prompts,
    target,
    topics_in,
)


async def run(out, teacher, skill=None, **settings):
    return await aoptimize(
        make_tasks(),
        target(),
        optimizer=teacher,
        skill=skill,
        settings={"minibatch_size": 2, **settings},
        out=out,
    )


@pytest.mark.parametrize("prune", [True, False])
async def test_with_an_optimizer_that_repeats_itself_the_skill_says_each_thing_once(out, prune):
    wordings = itertools.cycle(["Check the units.", "Always check the units!", "- Remember to check units"])

    def repetitive(prompt):
        rule = f"Always use {topics_in(prompt)[0]}."
        return appends(f"## Rules\n\n{next(wordings)}\n{rule} {rule}", "Be polite.", f"Please {rule.lower()}")

    mine = Skill("jobs", "Does jobs.", "Be polite.\nBe polite.")
    result = await run(out, optimizer(failures=repetitive), mine, prune=prune, edit_budget=2)
    body = result.skills[0].body
    assert result.score == 1 and body.startswith(mine.body) and body.count("polite") == 2
    assert [body.count(word) for word in TOPICS] == [1] * 4
    assert body.count("units") <= 1 and body.count("## Rules") <= 1


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("Round the total up.", "Do not round the total up."),
        ("Never round the grand total up to whole dollars.", "Round the grand total up to whole dollars."),
        ("Convert USD to EUR.", "Convert EUR to USD."),
        ("Keep 2 decimals.", "Keep 3 decimals."),
        ("Keep rows where x > 1.", "Keep rows where x < 1."),
        ("Answer with the letter A here.", "Answer with the letter B here."),
        ("For refunds:\n- Ask for the order.", "For returns:\n- Ask for the order."),
        ("Request: a\nReply: yes", "Request: b\nReply: yes"),
        ("```\nls\n\ncd a\n```", "```\nls\n\ncd b\n```"),
    ],
)
def test_what_only_looks_like_a_repeat_stays(body, text):
    assert without_repeats(Edit("append", text), body, "") == Edit("append", text)


def test_a_fuller_sentence_takes_the_place_of_a_learned_one_but_never_of_the_users():
    old, new = "Sort the rows by date.", Edit("append", "Sort the rows by date, descending.")
    assert without_repeats(new, old, "") == Edit("replace", new.text, old)
    assert without_repeats(new, old, old) == new
    assert without_repeats(Edit("append", f"## Order\n\n{old}"), new.text, "") is None


def wordy(prompt):
    return appends(f"On such a job, read the whole ticket and use {topics_in(prompt)[0]}.")


def tidy(prompt, keep=4):
    rules = ", ".join(re.findall(r"use \w+", prompt.partition("<notes>")[2])[:keep])
    return {"text": f"## Jobs\n\n- On such a job, read the whole ticket and {rules}."}


async def test_overlapping_notes_become_one_text_before_the_gate_and_the_users_part_stays(out):
    mine, teacher = Skill("jobs", "Does jobs.", "Mine."), optimizer(failures=wordy, consolidate=tidy)
    result = await run(out, teacher, mine, edit_budget=2, min_edit_budget=2)
    [skill] = result.skills
    assert result.score == 1 and len(prompts(teacher, "consolidate")) > 1
    assert re.fullmatch(r"Mine\.\n\n## Jobs\n\n- On such a job, [^\n]+", skill.body)
    assert (skill.name, skill.description) == (mine.name, mine.description) and not prompts(
        teacher, "describe"
    )


async def test_a_rewrite_that_loses_a_fix_is_dropped_and_costs_no_validation(out):
    result = await run(out, optimizer(failures=wordy, consolidate=lambda p: tidy(p, keep=2)), prune=False)
    assert result.score == 1 and "## Jobs" not in result.skills[0].body
    assert {decision for _, decision in decisions(out)} == {"accepted"}


GOOD = "Picks the method for a job. Use when a request is about a job and its material."


@pytest.mark.parametrize(
    ("label", "name", "written"),
    [
        ({"name": "Job Methods", "description": GOOD}, "job-methods", True),
        ({"name": "", "description": GOOD}, "jobs", True),
        ({"name": "job-methods", "description": f"{GOOD} Ask ann.lee@acme.io for it."}, "jobs", False),
        ({"name": "cakes", "description": "Helps to bake a cake. Use when it is a birthday."}, "jobs", False),
        ("No idea.", "jobs", False),
    ],
)
async def test_a_new_skill_is_named_and_described_by_the_optimizer_if_that_is_fit(out, label, name, written):
    result = await run(out, optimizer(describe=label))
    [skill] = load_skills(out / "skills")
    assert (result.score, skill.name, skill.description == GOOD) == (1, name, written)


async def test_a_skill_is_not_named_after_the_subject_of_one_request(out):
    tasks = make_tasks()
    train = [replace(tasks.train[0], prompt=f"{tasks.train[0].prompt} for windmills"), *tasks.train[1:]]
    teacher = optimizer(describe={"name": "windmill-jobs", "description": GOOD})
    result = await aoptimize(replace(tasks, train=train), target(), optimizer=teacher, out=out)
    assert (result.score, result.skills[0].name) == (1, "jobs")
