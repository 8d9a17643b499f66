"""`optimize` on a folder: each failure is laid to its cause, and only that changes."""

import json
import subprocess

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from openclaw_skill import (
    FatalError,
    InputError,
    RunStore,
    Skill,
    SkillSet,
    Task,
    TaskSet,
    apply,
    evaluate,
    load_skills,
    optimize,
    report,
    skill_agent,
)
from tests.support.models import Scripted, text_of

REQUESTS = {
    "refund": "Refund order {n}, the customer wants the money back",
    "weather": "Will it rain or snow in town {n} tomorrow?",
    "chess": "Which chess opening answers pawn move {n}?",
    "recipe": "How long should I bake sourdough bread number {n}?",
}
REFUNDS = Skill("refunds", "Refund orders and give customers their money back.", "Be kind.\nKnow refund.")
WRONG = Skill("refunds", REFUNDS.description, "Be kind.\nSay blunder.\nKnow refund.")
CHESS = Skill("chess", "Chess openings and pawn moves.", "Know chess.")
HARMFUL = Skill("chess-tips", "Tips on chess openings and pawn moves.", "Say blunder.")
SILENT = Skill("helper", "Miscellaneous.", "Know wx.")
KNOWLEDGE = {"refund": "Know refund", "weather": "Know wx", "chess": "Know chess", "recipe": "Know recipe"}


def tasks(*topics):
    def split(start, count):
        numbers = range(start, start + count)
        return [
            Task(REQUESTS[t].format(n=n), id=f"{t}{n}", verifier=is_right) for t in topics for n in numbers
        ]

    return TaskSet(split(0, 6), split(10, 4), split(20, 10), name="desk")


def is_right(attempt):
    return attempt.answer == "right"


def topic_of(text):
    return next(topic for topic, request in REQUESTS.items() if request.partition("{")[0] in text)


def target():
    def script(messages):
        known = text_of(messages[:-1])
        return (
            "blunder"
            if "blunder" in known
            else "right"
            if KNOWLEDGE[topic_of(messages[-1].text)] in known
            else "no"
        )

    return Scripted(script=script, model="target")


def teacher():
    """It can describe the weather skill and teach baking, and has no idea about blunders."""

    def script(messages):
        text = text_of(messages)
        if "Know wx" in text and "escription" in text:
            return "Use when someone asks whether it will rain or snow in a town tomorrow."
        return json.dumps(
            {"edits": [{"op": "append", "text": "Know recipe."}] if "sourdough" in text else []}
        )

    return Scripted(script=script, model="teacher")


def run(out, topics, skills, **options):
    options = {"model": target(), "optimizer": teacher(), "settings": {"styles": ["failures"]}, **options}
    return optimize(tasks(*topics), skill=skills, out=out, **options)


def kept(out):
    with RunStore(out) as store:
        return [(r["laid_to"], r["remedy"]) for r in store.records("remedy").values() if r["kept"]]


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout


def test_a_wrong_line_and_a_silent_skill_are_mended_and_nothing_else_changes(out, tmp_path):
    folder = tmp_path / "skills"
    for skill in (WRONG, CHESS, SILENT):
        (folder / skill.name).mkdir(parents=True)
        text = f"---\nname: {skill.name}  # mine\ndescription: {skill.description}\n---\n{skill.body}\n"
        (folder / skill.name / "SKILL.md").write_text(text)
    git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "Start")

    result = run(out, ["refund", "weather", "chess"], folder)
    assert (result.verdict, result.baseline, result.score) == ("improved", pytest.approx(1 / 3), 1)
    assert kept(out) == [
        ("helper, which should have fired", "new description"),
        ("refunds, which was used", "edit"),
    ]
    assert "helper, which should have been chosen" in report(out).read_text()

    apply(out)
    assert git(folder, "diff", "--numstat").split() == [
        "1",
        "1",
        "helper/SKILL.md",
        "0",
        "1",
        "refunds/SKILL.md",
    ]
    assert evaluate(tasks("refund", "weather", "chess"), target(), skills=folder, out=out).score == 1


def test_a_harmful_skill_is_removed_and_a_gap_gets_a_new_skill(out):
    result = run(out, ["refund", "chess", "recipe"], [REFUNDS, CHESS, HARMFUL])
    assert (result.baseline, result.score) == (pytest.approx(1 / 3), 1)
    assert [remedy for _, remedy in kept(out)] == ["removal", "new skill"]
    [new] = set(result.skills) - {REFUNDS, CHESS}
    assert "Know recipe" in new.body and len(result.skills) == 3


def test_only_the_named_skills_change(out):
    result = run(out, ["refund", "weather", "recipe"], [WRONG, SILENT, CHESS], train=["refunds"])
    assert {skill.body for skill in result.skills} == {REFUNDS.body, SILENT.body, CHESS.body}
    assert {SILENT, CHESS} < set(result.skills)
    with pytest.raises(InputError, match="no skill refund to train: choose from refunds, chess"):
        run(out, ["refund"], [WRONG, CHESS], train=["refund"])


def test_a_folder_that_needs_nothing_stays_as_it_is(out):
    helper = teacher()
    result = run(out, ["refund", "chess"], [REFUNDS, CHESS], optimizer=helper)
    assert (set(result.skills), result.verdict, helper.calls) == ({REFUNDS, CHESS}, "unproven", [])


def test_an_agents_own_skills_are_trained_and_removed_where_they_are(out, tmp_path):
    folder = SkillSet([WRONG, CHESS, HARMFUL]).save(tmp_path / "skills")
    graph = skill_agent(target(), skills=folder)
    result = run(out, ["refund", "chess"], folder, agent=graph)
    assert (result.baseline, result.score) == (0, 1)
    apply(out)
    assert [skill.name for skill in load_skills(folder)] == ["chess", "refunds"]
    assert evaluate(tasks("refund", "chess"), agent=graph, out=out).score == 1


@pytest.mark.parametrize("limit", [95, 110, 140, 200])
def test_any_accepted_budget_reaches_the_final_test(out, limit):
    result = run(out, ["refund", "weather", "chess"], [WRONG, CHESS, SILENT], max_rollouts=limit)
    assert result.usage["rollouts"] <= limit and result.tasks == 30
    assert result.score == 1 or limit < 200


def test_a_person_may_refuse_a_description(out):
    asked = []
    result = run(
        out, ["weather", "chess"], [CHESS, SILENT], train=["helper"], approve=lambda q: bool(asked.append(q))
    )
    assert SILENT in result.skills and "+description: Use when" in asked[0]["diff"]


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_a_stopped_run_resumes_to_the_same_folder(tmp_path, checkpointer):
    arguments, model = (["refund", "weather", "chess"], [WRONG, CHESS, SILENT]), target()

    def stops(messages):
        if "Be kind.\nKnow refund" in text_of(messages):
            raise FatalError("the credit ran out")
        return model.script(messages)

    with pytest.raises(FatalError):
        run(
            tmp_path / "a",
            *arguments,
            model=Scripted(script=stops, model="target"),
            checkpointer=checkpointer,
        )
    assert (
        run(tmp_path / "a", *arguments, checkpointer=checkpointer).skills
        == run(tmp_path / "b", *arguments).skills
    )


def test_a_description_is_mended_even_if_the_optimizer_writes_none(out):
    mute = Scripted(script=lambda _: "{}", model="mute")
    result = run(out, ["weather", "chess"], [CHESS, SILENT], optimizer=mute, train=["helper"])
    assert (result.baseline, result.score) == (0.5, 1)


def test_a_new_skill_does_not_switch_off_an_agents_only_skill(out, tmp_path):
    folder = SkillSet([Skill("house", "House rules.", "Know chess.")]).save(tmp_path / "skills")
    written, graph = (folder / "house" / "SKILL.md").read_bytes(), skill_agent(target(), skills=folder)
    result = run(out, ["chess", "recipe"], None, agent=graph)
    assert (result.verdict, result.baseline, result.score) == ("improved", 0.5, 1)
    result.skills.save(folder)
    assert evaluate(tasks("chess", "recipe"), agent=graph, out=out).score == 1
    assert (folder / "house" / "SKILL.md").read_bytes() == written
