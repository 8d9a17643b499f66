import random
import re
from dataclasses import replace

import pytest

from openclaw_skill import (
    FatalError,
    InputError,
    Result,
    Skill,
    SkillSet,
    audit,
    evaluate,
    report,
    skill_agent,
)
from openclaw_skill.errors import Unscorable
from openclaw_skill.graphs.audit.flaws import flaws_in
from openclaw_skill.review.export import export_skills
from openclaw_skill.skills.provenance import shaped_by
from openclaw_skill.tasks.splits import task_mark
from tests.support.folders import BREAD, GUITAR, PUPPY, SKILLS, Acting, obedient, obey, tasks_on
from tests.support.models import IMPATIENT, text_of

VERDICTS = {"guitar": "hurts", "bread": "helps", "puppy": "unproven", "taxes": "unused"}


def verdicts(result):
    return {skill.name: skill.verdict for skill in result.skills}


def test_each_skill_gets_its_verdict_from_its_own_tasks(out):
    model = obedient()
    result = audit(tasks_on(), model, skills=SKILLS, out=out)
    assert list(verdicts(result).items()) == list(VERDICTS.items())
    assert [(s.used, s.gain) for s in result.skills] == [(12, -1), (12, 1), (12, 0), (0, None)]
    assert result.skills[0].interval[1] < 0 < result.skills[1].interval[0]
    assert all(skill.tokens > 0 for skill in result.skills)
    assert len(model.calls) == result.usage["rollouts"] == 2 * 36
    assert "guitar  hurts" in str(result) and "guitar  hurts" in result._repr_html_()


def test_the_interval_allows_for_the_number_of_used_skills(tmp_path):
    few = audit(tasks_on("guitar", each=5), obedient(), skills=SKILLS, out=tmp_path / "few")
    many = audit(tasks_on(each=5), obedient(), skills=SKILLS, out=tmp_path / "many")
    assert (verdicts(few)["guitar"], verdicts(many)["guitar"]) == ("hurts", "unproven")


@pytest.mark.parametrize("own", [False, True])
def test_leaving_out_one_of_two_does_not_give_every_task_the_other(own, out):
    model, skills = obedient(), [PUPPY, replace(GUITAR, body="HARM puppy")]
    given = {"agent": skill_agent(model, skills=skills)} if own else {"model": model, "skills": skills}
    result = audit(tasks_on("puppy"), **given, out=out)
    assert [(s.name, s.gain) for s in result.skills] == [("puppy", 0), ("guitar", None)]
    assert not any("HARM" in text_of(call) for call in model.calls)


def test_a_lone_skill_is_used_for_every_task(out):
    (skill,) = audit(tasks_on("bread", "puppy"), obedient(), skills=BREAD, out=out).skills
    assert (skill.used, skill.gain, skill.verdict) == (24, 0.5, "helps")


def test_a_skill_that_is_left_out_lets_the_next_one_in(out):
    twins = [replace(BREAD, name=f"bread-{letter}", body=f"Tip {letter}.") for letter in "abcde"]
    model = obedient()
    audit(tasks_on("bread", each=1), model, skills=twins, out=out)
    counts = {text_of(call).count("Tip ") for call in model.calls}
    assert len(model.calls) > 1 and len(counts) == 1


def test_an_agents_own_skills_are_audited_with_those_that_are_given(tmp_path, out):
    folder = SkillSet(SKILLS[1:]).save(tmp_path / "skills")
    result = audit(tasks_on(), agent=skill_agent(obedient(), skills=folder), skills=BREAD, out=out)
    assert verdicts(result) == VERDICTS


def test_a_skill_that_an_agent_opens_only_when_it_is_stuck_is_not_blamed(out):
    def act(episode):
        versions = [skill.version for skill in episode.skills]
        is_stuck = random.Random(f"{episode.task.id} {episode.repeat} {versions}").random() < 0.5
        episode.used = SkillSet([PUPPY] if is_stuck and PUPPY in episode.skills else [])
        return "no" if is_stuck else "yes"

    result = audit(tasks_on("puppy", each=100), agent=Acting(act, True), skills=SKILLS, out=out)
    assert verdicts(result)["puppy"] == "unproven" and 35 < result.skills[0].used < 65


def test_repeats_find_more_noisy_harm_and_cost_at_most_as_many_evaluations(tmp_path):
    def audited(seed, runs):
        def act(episode):
            luck = random.Random(f"{seed} {episode.task.id} {episode.repeat} {episode.skill_text}").random()
            return "yes" if luck < (0.4 if "HARM" in episode.skill_text else 0.65) else "no"

        out = tmp_path / f"{seed} {runs}"
        return audit(tasks_on(each=30), agent=Acting(act), skills=SKILLS, runs=runs, out=out)

    once, repeated = ([audited(seed, runs) for seed in range(10)] for runs in (1, 8))
    found = [sum(verdicts(result)["guitar"] == "hurts" for result in side) for side in (once, repeated)]
    assert found[0] < found[1]
    assert {result.usage["rollouts"] for result in once} == {180}
    assert max(result.usage["rollouts"] for result in repeated) <= 8 * 90


def test_a_skill_that_crashes_the_agent_hurts(out):
    def act(episode):
        return "yes" if "HARM" not in episode.skill_text else {}["tuner"]

    result = audit(tasks_on(), agent=Acting(act), skills=SKILLS, out=out)
    assert (verdicts(result)["guitar"], result.failures) == ("hurts", {"crashed": 12})


def test_outages_blame_nobody_and_the_same_call_retries_only_them(out):
    def act(episode):
        if is_down and "HARM" in episode.skill_text and episode.task.id != "guitar0":
            raise Unscorable("the server is down")
        return obey(episode)

    given = {"tasks": tasks_on(), "agent": Acting(act), "skills": SKILLS, "patience": IMPATIENT, "out": out}
    is_down = True
    result = audit(**given, runs=1)
    assert (verdicts(result)["guitar"], result.errors, result.incomplete) == ("unproven", 11, True)
    is_down = False
    result = audit(**given, runs=1)
    assert (verdicts(result), result.usage["reused"], result.incomplete) == (VERDICTS, 72 - 11, False)


def test_a_finished_audit_measures_again_unless_it_is_reused(out):
    given = {"tasks": tasks_on(), "model": obedient(), "skills": SKILLS, "out": out}
    replayed = [audit(**given, reuse=reuse).usage["reused"] for reuse in (False, False, True)]
    assert replayed == [0, 0, 72]


def test_tasks_that_shaped_a_skill_are_left_out(out):
    learned = shaped_by(BREAD, map(task_mark, tasks_on("bread")))
    result = audit(tasks_on(), obedient(), skills=[learned, *SKILLS[1:]], out=out)
    assert (result.tasks, verdicts(result)["bread"]) == (24, "unused")


def test_bad_input_costs_nothing(out):
    model = obedient()
    with pytest.raises(InputError, match="no skill to audit"):
        audit(tasks_on(), model, out=out)
    with pytest.raises(FatalError, match="higher limit"):
        audit(tasks_on(), model, skills=SKILLS, max_rollouts=71, out=out)
    assert model.calls == []


def test_an_audit_is_reported_and_is_no_learned_result(out, tmp_path):
    audit(tasks_on(), obedient(), skills=SKILLS, out=out)
    page = report(out).read_text()
    assert re.search(r'<span class="badge bad">hurts</span>\s*<b>guitar', page)
    for take in (Result.load, lambda run: export_skills(run, tmp_path, force=True)):
        with pytest.raises(InputError, match="holds no finished"):
            take(out)


@pytest.mark.parametrize("own", [False, True])
def test_eval_names_the_skills_that_each_task_got(own, out):
    given = (
        {"agent": skill_agent(obedient(), skills=SKILLS)} if own else {"model": obedient(), "skills": SKILLS}
    )
    result = evaluate(tasks_on(each=1), **given, runs=2, out=out).to_json()
    assert [task["skills"] for task in result["tasks"]] == [["bread"], ["guitar"], ["puppy"]]


@pytest.mark.parametrize(
    ("body", "missing"),
    [
        ("See [the forms](forms.md#top) and ![a plan](./img/a%20plan.png).", ["forms.md", "img/a plan.png"]),
        ("Run `scripts/build.py` to create the report, then scripts/build.py again.", ["scripts/build.py"]),
        ("```sh\npython {baseDir}/tool.py --in data/x.csv\n```", ["tool.py"]),
        ("| Topic | File |\n|---|---|\n| API | **docs/api.md** |", ["docs/api.md"]),
        ("Read references/schema.md.", ["references/schema.md"]),
        ("For more, see NOTES.md.", ["NOTES.md"]),
        (
            "[a](../gone/SKILL.md) [b](../bread/x.md) [c](../bread/SKILL.md)",
            ["../gone/SKILL.md", "../bread/x.md"],
        ),
        ("[a](notes.md), [b](docs/), [c](SKILL.md), `./docs/guide.md`, evals/evals.json", []),
        ("[a](https://example.com/a.md) [b](#top) [c](mailto:a@example.com) [d](/api/x) [e](url)", []),
        ("Edit src/app.py, package.json and https://example.com/scripts/x.py", []),
        ("Run scripts/<name>.py, scripts/*.py or references/{topic}.md", []),
        ("Add one, e.g. `scripts/rotate.py`, and save it to assets/out.png.", []),
        ("```markdown\nSee [x](x.md) and references/x.md\n```\n`[y](y.md)`", []),
    ],
)
def test_broken_references(body, missing):
    files = dict.fromkeys(["notes.md", "docs/guide.md", "evals/evals.json"], b"")
    flaws = flaws_in([Skill("slides", "Make slide decks.", body, files), BREAD])
    assert [(flaw.kind, flaw.skills, flaw.detail) for flaw in flaws] == [
        ("broken reference", ["slides"], path) for path in missing
    ]


def test_overlapping_and_unreadable_skills_are_named_and_the_rest_are_audited(tmp_path, out):
    twin = replace(BREAD, name="loaves", description="Use when asked how to bake a sourdough loaf of bread.")
    folder = SkillSet([*SKILLS, twin]).save(tmp_path / "skills")
    (folder / "taxes" / "SKILL.md").write_text("---\nname: taxes\n")
    result = audit(tasks_on("guitar"), obedient(), skills=folder, out=out)
    assert [(flaw.kind, flaw.skills) for flaw in result.flaws] == [
        ("unreadable", [str(folder / "taxes" / "SKILL.md")]),
        ("overlap", ["bread", "loaves"]),
    ]
    assert verdicts(result)["guitar"] == "hurts"
