"""What changed, which task got which skill, and how each went."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import openclaw_skill
from benchmarks.report import simulate
from openclaw_skill import RunStore, Skill, Task, audit, compare, evaluate, report, skill_agent, triggers
from openclaw_skill.errors import Unscorable
from tests.graphs import test_triggers
from tests.graphs.skillopt import test_folder
from tests.support.browser import open_page
from tests.support.folders import BREAD, GUITAR, PUPPY, SKILLS, TAXES, Acting, obedient, tasks_on
from tests.support.models import IMPATIENT, Scripted, text_of
from tests.support.written_logs import write_log

MENDED = replace(GUITAR, body="Use a tuner.")


def shown(page):
    return page.locator("#tasks .item:visible small > b:first-child").all_text_contents()


def badges(page):
    summaries = page.locator("#skills .item > summary").all()
    return {one.locator("b").inner_text(): one.locator(".badge").inner_text() for one in summaries}


def words_of(page, selector):
    return " ".join(page.inner_text(selector).split())


@pytest.mark.parametrize(
    ("verdict", "new", "old"),
    [
        ("improved", MENDED, GUITAR),
        ("worse", GUITAR, MENDED),
        ("unproven", MENDED, replace(MENDED, body="Hum.")),
    ],
)
def test_a_comparison_starts_with_its_verdict_and_the_diff(read, out, verdict, new, old):
    compare(tasks_on(each=30), obedient(), skills=[BREAD, new, PUPPY], against=[BREAD, old, TAXES], out=out)
    page = read(report(out))
    assert page.inner_text("h1 .badge") == verdict
    assert ". 30 tasks get the same skills" in page.inner_text("#verdict")
    assert page.get_attribute("header + section", "id") == "skills"
    assert badges(page) == {"puppy": "new", "guitar": "changed", "taxes": "removed", "bread": "unchanged"}
    assert page.inner_text("#skill-guitar .removed") == old.body
    assert page.inner_text("#skill-guitar .added") == new.body


@pytest.mark.parametrize("own", [False, True])
def test_skills_and_tasks_name_each_other(read, out, own):
    given = (
        {"agent": skill_agent(obedient(), skills=SKILLS)} if own else {"model": obedient(), "skills": SKILLS}
    )
    evaluate([*tasks_on(each=2), Task("What is the capital of Peru", "Lima", id="peru")], **given, out=out)
    page = read(report(out))
    assert words_of(page, "#skill-guitar .use") == "Used on 2 tasks: 2 failed"
    assert page.locator("#skill-bread .used a").all_inner_texts() == ["bread0 passed", "bread1 passed"]
    line = page.get_attribute("#skill-bread .used a", "href")
    assert page.inner_text(f"{line} .request") == "Question 0: how do I bake sourdough bread"
    assert page.get_attribute(f"{line} summary a", "href") == "#skill-bread"
    assert "Skills: none" in page.inner_text("#tasks summary:has-text('peru')")


def test_tasks_are_filtered_and_searched_under_the_pages_own_policy(browser, out):
    evaluate(tasks_on(each=3), obedient(), skills=SKILLS, out=out)
    page, _ = open_page(browser, report(out))
    page.select_option("#tasks [name=outcome]", "passed")
    page.select_option("#tasks [name=skill]", "puppy")
    assert shown(page) == ["puppy0", "puppy1", "puppy2"]
    page.fill("#tasks input", "PUPPY 1:")
    assert (shown(page), page.inner_text("#tasks output")) == (["puppy1"], "1 found")
    assert page.inner_text("#passed .tally") == "1 of 6"

    page.click("#skill-bread > summary")
    page.click("#skill-bread >> text=bread2")  # which the filter hides
    assert page.inner_text(":target .agent pre") == "yes" and page.is_visible(":target .agent")
    assert page.input_value("#tasks input") == ""


def test_without_scripts_everything_is_still_there(browser, out):
    evaluate(tasks_on("guitar", each=3), obedient(), skills=SKILLS, out=out)
    page, _ = open_page(browser, report(out), java_script_enabled=False)
    assert len(shown(page)) == 3 and not page.is_visible(".finder")


def test_only_full_marks_fix_a_task(read, out):
    scores = {"up": (0, 0.2), "down": (0.9, 0.1), "near": (0, 0.999), "fix": (0.5, 1), "break": (1, 0.8)}
    scores |= {"same": (0.5, 0.5), "lost": (1, None)}

    def check(attempt):
        if (score := scores[attempt.task.id][attempt.answer == "new"]) is None:
            raise Unscorable("the checker is down")
        return score

    agent = Scripted(script=lambda messages: "new" if "HELP" in text_of(messages) else "old")
    tasks = [Task(f"Do {name}", id=name, verifier=check) for name in scores]
    compare(tasks, agent, skills=[BREAD], against=[], out=out, patience=IMPATIENT)
    page = read(report(out))
    groups = {
        group: set(page.locator(f"#{group} small > b:first-child").all_text_contents())
        for group in ("fixed", "broken", "still-failing", "unscored")
    }
    assert groups == {
        "fixed": {"fix"},
        "broken": {"break"},
        "still-failing": {"up", "down", "near", "same"},
        "unscored": {"lost"},
    }
    assert words_of(page, ".tiles").startswith(
        "Tasks fixed 1 Tasks broken 1 Tasks better, still failing 2 Tasks worse, still failing 1"
    )
    assert page.inner_text("summary:has-text('Do near') .figure") == "0 → 0.99"
    assert "the checker is down" in page.inner_text("#unscored")


def test_a_failures_cause_is_named_and_can_be_filtered_by(read, out):
    def act(episode):
        return "yes" if episode.task.id != "bread1" else 1 / 0

    evaluate(tasks_on("bread", each=3), Acting(act), out=out)
    page = read(report(out))
    assert "1 raised an error" in page.inner_text("#verdict")
    page.select_option("#tasks [name=outcome]", label="raised an error")
    assert shown(page) == ["bread1"]
    assert "ZeroDivisionError" in page.inner_text("#failed .outcome")


def test_replayed_work_says_so(read, out):
    for _ in range(2):
        evaluate(tasks_on(each=1), obedient(), out=out, reuse=True)
    page = read(report(out))
    assert "Of those, replayed 3" in words_of(page, ".tiles")
    assert "3 rollouts and 3 calls that were replayed" in page.inner_text("#replayed")


def test_an_audit_shows_each_skills_verdict_flaws_and_both_sides(read, out):
    broken = replace(TAXES, body="Read [the form](references/form.md).")
    audit(tasks_on(), agent=skill_agent(obedient(), skills=[BREAD, GUITAR, PUPPY, broken]), out=out)
    page = read(report(out))
    verdicts = {"guitar": "hurts", "bread": "helps", "puppy": "unproven", "taxes": "unused"}
    assert list(badges(page).items()) == list(verdicts.items())
    assert page.inner_text("#skill-bread .use").startswith("Used on 12 tasks: +100.0 points")
    line = page.get_attribute("#skill-guitar .used a", "href")
    assert page.locator(f"{line} h4").all_inner_texts() == ["Without guitar", "With guitar"]
    assert page.locator(f"{line} .agent pre").all_inner_texts() == ["yes", "no"]
    assert "references/form.md" in page.inner_text("#flaws")
    assert page.locator(".records").count() == 0


def test_triggers_shows_the_new_descriptions_and_the_counts(read, out):
    triggers(test_triggers.SKILLS, test_triggers.writer(), out=out)
    page = read(report(out))
    assert words_of(page, "h1") == "6 → 0 errors fewer"
    assert page.inner_text("#skill-alpha .added") == test_triggers.GOOD["A1"]
    assert page.locator("#requests td").all_inner_texts()[:4] == ["alpha", "0 → 3", "3 → 0", "0 → 0"]


def test_triggers_lists_the_errors_that_it_measured(read, out, tmp_path):
    (requests := tmp_path / "requests.csv").write_text("request,should\n<b>tune a guitar,bread\n")
    triggers(SKILLS, requests=requests, out=out)
    page = read(report(out))
    page.select_option("#requests [name=outcome]", "wrong")
    assert words_of(page, "#requests .item:visible") == "wrong guitar <b>tune a guitar"


def test_a_folder_shows_each_cause_with_its_remedy(read, out):
    skills = [test_folder.WRONG, test_folder.CHESS, test_folder.SILENT, test_folder.HARMFUL]
    test_folder.run(out, ["refund", "weather", "chess"], skills)
    page = read(report(out))
    changes = {"helper": "changed", "refunds": "changed", "chess-tips": "removed", "chess": "unchanged"}
    assert badges(page) == changes
    assert page.inner_text("#skill-refunds .removed") == "Say blunder."
    kept = page.locator("#remedies summary:has(.good) b").all_inner_texts()
    assert kept == ["A new description for helper", "Removing chess-tips", "An edit to refunds"]
    assert "rose from 0.0% to 33.3% on 12 selection tasks" in page.inner_text("#remedies")


def test_a_long_description_can_be_read_whole(read, out):
    skill = Skill("wordy", "Use it often. " * 70, files={"logo.png": b"\0" * 500_000})
    compare(tasks_on(each=1), obedient(), skills=[skill], against=[], out=out)
    page = read(path := report(out))
    assert page.inner_text("#skill-wordy .added") == skill.description
    assert "500,000 bytes" in page.inner_text("#skill-wordy") and path.stat().st_size < 100_000


def test_money_is_shown_where_it_is_known(read, out):
    usage = evaluate(tasks_on(each=1), obedient(), out=out).usage
    assert "not known" in read(report(out)).inner_text("#cost")
    with RunStore(out, write=True) as store:
        priced = {**usage, "cost": 0.0123, "by_model": [{**usage["by_model"][0], "cost": 0.0123}]}
        store.finish_job({**store.jobs()[-1].result, "usage": priced | {"cached_tokens": 7}})
    page = read(report(out))
    assert "Cost $0.012" in words_of(page, ".tiles") and "$0.012" in page.inner_text("#cost table")
    assert "7 of the input tokens" in page.inner_text("#cost") and "not known" not in page.inner_text("#cost")


def test_what_the_last_release_stored_is_shown_whole(read, tmp_path):
    run = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "format-1" / "run", tmp_path / "run")
    page = read(report(run))
    assert words_of(page, "h1") == "0.0% → 100.0% improved"
    assert list(badges(page).values()) == ["new"]
    assert page.locator("#skills .used a").count() == page.locator("#fixed .item").count() > 0
    assert page.inner_text("#fixed .request").startswith("Say word")
    assert all(page.locator("#trees .why, #admission .rest").all_inner_texts())


def test_every_task_of_a_large_run_can_be_found(browser, tmp_path):
    page, _ = open_page(browser, report(simulate(tmp_path, rollouts=3000, tool_calls=0)))
    page.fill("#tasks input", "task-1499")
    assert shown(page) == ["task-1499"]
    assert page.locator("#tasks .item").count() == 1500 > 2 * page.locator(".sides").count()


def test_a_conversations_request_is_told_from_what_came_before(read, out):
    task = Task("And now?", "no", history=[("user", "Hello"), ("assistant", "Hi")], followups=["Sure?"])
    evaluate([task], obedient(), out=out)
    page = read(report(out))
    assert page.inner_text(".request") == "And now?"
    speakers = page.locator(".transcript small").all_text_contents()[:-1]
    assert speakers == ["earlier user", "earlier agent", "user", "agent", "user", "agent"]


def test_made_tasks_are_counted_and_the_dropped_ones_have_a_reason(read, out, tmp_path):
    for number in range(2):
        turns = ("Name a branch for ticket 7", "7-login"), ("No, ours start with ops/", "ops/7-login")
        write_log(tmp_path / "logs", f"log{number}", *turns)
    result = openclaw_skill.tasks(from_logs=tmp_path / "logs", out=tmp_path / "tasks.jsonl", run=out)
    page = read(report(out))
    assert words_of(page, "h1") == "1 task added"
    reasons = [*result.passed_over, *(one.reason for one in result.dropped)]
    assert reasons and all(reason in page.inner_text("#dropped") for reason in reasons)


def test_equal_sides_are_not_left_to_chance(read, out):
    compare(tasks_on(each=1), obedient(), skills=SKILLS, against=SKILLS, out=out)
    assert "Nothing differs between the two sides" in read(report(out)).inner_text("#verdict")
