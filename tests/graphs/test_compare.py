import asyncio
import random
import shutil
import subprocess
from dataclasses import replace

import pytest

from openclaw_skill import (
    InputError,
    Result,
    SkillSet,
    compare,
    evaluate,
    load_skills,
    report,
    skill_agent,
)
from openclaw_skill.errors import Unscorable
from openclaw_skill.graphs.compare.sides import read_side
from openclaw_skill.review.export import export_skills
from openclaw_skill.skills.provenance import shaped_by
from openclaw_skill.tasks.splits import task_mark
from tests.support.folders import BREAD, GUITAR, PUPPY, SKILLS, TAXES, Acting, obedient, obey, reply, tasks_on
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.small_jobs import optimized

MENDED = [BREAD, replace(GUITAR, body="Use a tuner."), PUPPY, TAXES]


def test_a_clear_difference_is_settled_early_on_the_tasks_that_it_reaches(tmp_path):
    model, tasks = obedient(), tasks_on(each=60)
    better = compare(tasks, model, skills=MENDED, against=SKILLS, out=tmp_path / "a")
    assert (better.verdict, better.baseline, better.score, better.unchanged) == ("improved", 0, 1, 120)
    assert (len(model.calls), len(better.fixed), better.changes) == (20, 10, {"guitar": "changed"})
    better.assert_improved()
    worse = compare(tasks, model, skills=SKILLS, against=MENDED, out=tmp_path / "b")
    assert worse.broken == better.fixed and list(read_side(worse.out)) == SKILLS
    assert "not saved" not in report(worse.out).read_text()
    with pytest.raises(AssertionError, match=r"worse: 100\.0% -> 0\.0%"):
        worse.assert_not_worse()


@pytest.mark.parametrize("own", [False, True])
def test_identical_sides_cost_ten_rollouts_and_no_try(own, out):
    model = obedient()
    agent = skill_agent(model, skills=SKILLS) if own else model
    for _ in range(2):
        result = compare(tasks_on(each=60), agent, skills=SKILLS, against=SKILLS[::-1], out=out)
    assert (result.verdict, result.interval, result.tries, len(model.calls)) == ("unproven", (0, 0), 1, 20)
    result.assert_not_worse()
    with pytest.raises(AssertionError, match="unproven"):
        result.assert_improved()


def test_two_models(tmp_path):
    given = {"tasks": tasks_on("bread", each=30), "model": obedient(), "skills": SKILLS}
    result = compare(**given, against_model=Scripted(script=lambda _: "no"), out=tmp_path / "a")
    assert (result.verdict, result.changes) == ("improved", {})
    assert compare(**given, against_model=obedient(), out=tmp_path / "b").usage["rollouts"] == 10


@pytest.mark.parametrize("new", [SKILLS, None])
def test_a_skill_that_the_old_side_lacks_is_taken_from_an_agent_that_has_it(new, out):
    agent = skill_agent(obedient(), skills=SKILLS)
    result = compare(tasks_on("bread"), agent=agent, skills=new, against=SKILLS[1:], out=out)
    assert (result.verdict, result.changes) == ("improved", {"bread": "added"})


def test_the_order_in_which_rollouts_finish_decides_nothing(tmp_path):
    def outcome(delays, concurrency, seed=0):
        async def script(messages):
            await asyncio.sleep(delays.random() / 500)
            return reply(text_of(messages)) if random.Random(text_of(messages)).random() < 0.6 else "no"

        given = {"skills": MENDED, "against": SKILLS, "seed": seed, "concurrency": concurrency}
        out = tmp_path / f"{concurrency} {seed}"
        result = compare(tasks_on("guitar", each=100), Scripted(script=script), **given, out=out)
        return result.interval, result.fixed, result.tasks

    assert outcome(random.Random(1), 1) == outcome(random.Random(2), 16) != outcome(random.Random(2), 16, 1)


def test_it_measures_again_and_tries_count_against_improved_but_never_excuse_worse(tmp_path):
    def tries(new, old, out):
        given = {"skills": new, "against": old, "out": out}
        results = [compare(tasks_on(each=6), obedient(), **given, reuse=n == 4) for n in range(5)]
        return [(result.verdict, result.tries, result.usage["reused"]) for result in results]

    better = tries(MENDED, SKILLS, tmp_path / "a")
    assert [better[0], *better[3:]] == [("improved", 1, 0), ("unproven", 4, 0), ("unproven", 4, 12)]
    assert {verdict for verdict, *_ in tries(SKILLS, MENDED, tmp_path / "b")} == {"worse"}


def test_outages_prove_nothing_and_the_same_call_retries_only_them(out):
    def act(episode):
        if is_down and "HARM" in episode.skill_text and episode.task.id != "guitar0":
            raise Unscorable("the server is down")
        return obey(episode)

    given = {"agent": Acting(act), "skills": MENDED, "against": SKILLS, "patience": IMPATIENT, "out": out}
    is_down = True
    result = compare(tasks_on(), **given)
    assert (result.verdict, result.errors, result.incomplete) == ("unproven", 11, True)
    with pytest.raises(AssertionError, match="incomplete"):
        result.assert_not_worse()
    is_down = False
    result = compare(tasks_on(), **given)
    assert (result.verdict, result.tries, result.usage["reused"]) == ("improved", 1, 24 - 11)


def test_a_budget_ends_it_with_what_it_has(out):
    given = {"skills": [replace(PUPPY, body="Be firm.")], "against": [PUPPY], "out": out}
    result = compare(tasks_on("puppy", each=60), obedient(), **given, max_rollouts=45)
    assert (result.tasks, result.stop_reason) == (20, "the budget of rollouts is spent")
    with pytest.raises(InputError, match="at least 20 rollouts"):
        compare(tasks_on("puppy", each=60), obedient(), **given, max_rollouts=5)


@pytest.mark.parametrize("side", ["skills", "against"])
def test_tasks_that_shaped_either_side_are_left_out(side, out):
    sides = {"skills": [PUPPY], "against": [PUPPY]}
    sides[side] = [shaped_by(GUITAR, map(task_mark, tasks_on("guitar")))]
    result = compare(tasks_on("guitar", "puppy"), obedient(), **sides, out=out)
    assert (result.tasks, result.verdict) == (12, "unproven")


def test_a_comparison_is_reported_and_never_hides_a_learned_result(out, tmp_path):
    compare(tasks_on(), obedient(), skills=MENDED, against=SKILLS, out=out)
    assert ">improved<" in report(out).read_text()
    for take in (Result.load, lambda run: export_skills(run, tmp_path, force=True)):
        with pytest.raises(InputError, match="holds no finished"):
            take(out)
    learned = optimized(out)
    assert read_side(out) == learned.skills
    compare(tasks_on(), obedient(), skills=MENDED, against=out, out=out)
    assert Result.load(out).skills == load_skills(out / "skills") == learned.skills


def test_an_evaluation_stands_for_the_skills_that_it_scored(out):
    evaluate(tasks_on(each=1), obedient(), skills=SKILLS, out=out)
    assert list(read_side(out)) == SKILLS


def git(folder, *arguments):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True).stdout


def test_a_revision_is_read_whole_and_the_checkout_is_left_alone(tmp_path):
    folder = tmp_path / "my [skills]"
    script = replace(PUPPY, files={"scripts/sit.sh": b"echo sit"}, executable=frozenset(["scripts/sit.sh"]))
    SkillSet([GUITAR, script]).save(folder)
    SkillSet([BREAD]).save(tmp_path / "shared")
    (folder / "bread").symlink_to("../shared/bread")
    (tmp_path / ".gitattributes").write_text("*.sh export-ignore\n")
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Add skills")
    committed = load_skills(folder)
    shutil.rmtree(folder / "guitar")
    SkillSet([TAXES]).save(tmp_path / "new")
    git(tmp_path, "add", "new")
    status = git(tmp_path, "status", "--porcelain")

    assert read_side("git:HEAD", folder) == committed and len(committed) == 3
    assert read_side("git:HEAD", folder / "puppy" / "SKILL.md") == (script,)
    assert read_side("git:HEAD", tmp_path / "new") == ()
    for revision in ("main~9", "--empty", ""):
        with pytest.raises(InputError, match="has no revision"):
            read_side(f"git:{revision}", folder)
    assert git(tmp_path, "status", "--porcelain") == status


def test_bad_input(tmp_path, out):
    folder = SkillSet(SKILLS).save(tmp_path / "skills")
    for sides, message in [
        ({"skills": folder}, "nothing to compare against"),
        ({"skills": SKILLS, "against": "git:HEAD"}, "give those as a path"),
        ({"skills": folder, "against": "git:HEAD"}, "git cannot read"),
        ({"skills": folder, "against": tmp_path / "absent"}, "no skill at"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(tasks_on(), obedient(), **sides, out=out)
