import csv
import json
import re
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from openclaw_skill import FatalError, InputError, Skill, SkillSet, apply, load_skills, report, triggers
from openclaw_skill.cli.app import app
from openclaw_skill.graphs.publishing import scope_of
from openclaw_skill.graphs.triggers.descriptions import is_readable
from openclaw_skill.graphs.triggers.requests import Probe, read_probes
from openclaw_skill.graphs.triggers.rounds import keep_better, mistakes_of
from openclaw_skill.skills.links import link_learned
from openclaw_skill.tasks import Task
from tests.support.exports import files_in
from tests.support.models import Scripted, text_of

# The bodies say nothing that a selector could use, so only a description can bring a request.
SKILLS = [
    Skill("alpha", "Does things.", "Follow rule A1."),
    Skill("beta", "General help.", "Follow rule B2."),
]
TOPICS = {"A1": "bake sourdough bread", "B2": "repair a bicycle tyre"}
WHEN = ["today", "quickly", "cheaply", "at home", "tonight", "again"]
GOOD = {rule: f"Explains how to {topic}. Use when asked to {topic}." for rule, topic in TOPICS.items()}


def writer(descriptions=GOOD):
    def script(messages):
        text = text_of(messages)
        rule = re.search(r"rule (\w+)", text)[1]
        if "better description" in text:
            return f'Description: "{descriptions[rule]}"'
        if "need this help" in text:
            return "Here they are:\n\n" + "\n".join(f'1. "How do I {TOPICS[rule]} {when}?"' for when in WHEN)
        planet = {"A1": "Mars", "B2": "Venus"}[rule]
        return f"- =How far away is {planet}?\n- Mail ada@lovelace.org the mass of {planet}"

    return Scripted(script=script)


@pytest.fixture
def folder(tmp_path):
    return SkillSet(SKILLS).save(tmp_path / "skills")


def write_requests(folder, text):
    (path := folder.parent / "mine.csv").write_text(text)
    return path


def test_descriptions_improve_on_held_out_requests_and_are_applied(folder, out):
    model, start = writer(), files_in(folder)
    result = triggers(folder, model, out=out)
    assert (result.before.recall, result.after.recall, result.after.precision) == (0, 1, 1)
    assert (result.measured, result.model_written, files_in(folder)) == (8, 8, start)

    rows = list(csv.DictReader(result.requests.read_text().splitlines()))
    assert len(rows) == 16 and {row["source"] for row in rows} == {"model-written"}
    near = [row["request"] for row in rows if row["should_not"] == "alpha"]
    assert near == ["How far away is Mars?", "Mail <EMAIL> the mass of Mars"]
    prompts = list(map(text_of, model.calls))
    assert not any(row["request"] in text for row in rows if row["split"] == "test" for text in prompts)
    assert not any(
        s.description in text for s in SKILLS for text in prompts if "better description" not in text
    )

    assert apply(out).changes == {"alpha": "changed", "beta": "changed"}
    assert [skill.description for skill in load_skills(folder)] == list(GOOD.values())
    assert GOOD["A1"] in report(out).read_text()


def test_a_near_miss_that_rewords_the_body_is_dropped(folder, out):
    def script(messages):
        is_near_miss = "off-topic" in text_of(messages) and "A1" in text_of(messages)
        return (
            "- Must I follow rule A1?\n- Who made the golden rule?"
            if is_near_miss
            else writer().script(messages)
        )

    probes = read_probes(triggers(folder, Scripted(script=script), out=out).requests, ["alpha", "beta"])
    assert [probe.request for probe in probes if probe.should_not == ["alpha"]] == [
        "Who made the golden rule?"
    ]


def test_a_second_run_replays_and_keeps_an_edited_file(folder, out):
    model = writer()
    first = triggers(folder, model, out=out)
    calls, edited = len(model.calls), first.requests.read_text() + "Proof my dough,alpha\n"
    first.requests.write_text(edited)
    second = triggers(folder, model, out=out)
    assert (len(model.calls), second.after, first.requests.read_text()) == (calls, first.after, edited)
    assert triggers(folder, requests=first.requests, out=out).measured == 17
    assert apply(out).status == "applied"  # a measurement is no result


def test_a_gain_on_the_train_part_alone_is_never_applied(folder, out):
    rows = "request,should,split\nHow do I bake sourdough bread?,alpha,train\nTune my violin,alpha,test\n"
    result = triggers(folder, writer(), requests=write_requests(folder, rows), out=out)
    assert result.descriptions == {"alpha": GOOD["A1"]} and not result.errors_fell
    assert list(result.skills) == list(load_skills(out / "skills")) == SKILLS
    assert "no request was for: beta" in str(result)
    with pytest.raises(InputError, match="did not fall"):
        apply(out, force=True)


def test_no_skill_may_steal_the_requests_of_another():
    skills = [SKILLS[0], replace(SKILLS[1], description=GOOD["B2"])]
    own = [Probe(request="Repair a bicycle tyre with sourdough", should=["alpha"])]
    others = [Probe(request=f"Repair a bicycle tyre {when}", should=["beta"]) for when in WHEN]
    greedy = replace(skills[0], description=GOOD["B2"].replace("tyre.", "tyre with sourdough.", 1))
    assert keep_better(skills, [greedy], own)[0] == greedy
    assert keep_better(skills, [greedy], [*own, *others]) == skills


def test_a_near_miss_judges_only_its_own_skill():
    skills = [replace(skill, description=text) for skill, text in zip(SKILLS, GOOD.values(), strict=True)]
    labels = [{"should_not": ["beta"]}, {"should_not": ["alpha"]}, {}, {"should": ["beta"]}]
    found = [mistakes_of(skills, [Probe(request="Bake sourdough bread", **label)]) for label in labels]
    assert [[(one.skill, one.kind) for one in each] for each in found] == [
        [],
        [("alpha", "wrong")],
        [("alpha", "wrong")],
        [("beta", "missed"), ("alpha", "wrong")],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Use when: bake, sourdough, bread, loaf, oven, starter, flour, dough.",
        "Bake sourdough bread loaf oven starter flour dough yeast crust.",
        "Use it to bake sourdough bread and bake sourdough bread and bake sourdough bread.",
        "Explains how to bake <b>sourdough bread</b> at home.",
        "Explains how to bake sourdough bread. Ask ada@lovelace.org for more.",
        "This guide helps a baker at home with sourdough bread by feeding the starter, weighing the flour and"
        " water, folding the dough as it rises, shaping a loaf on the bench, heating the oven, and"
        " waiting for."
        " Use when asked to bake sourdough bread.",
        GOOD["A1"] + " It is of use to a baker." * 40,
        "",
    ],
)
def test_an_unfit_description_is_never_kept(folder, out, text):
    assert list(triggers(folder, writer(GOOD | {"A1": text}), out=out).descriptions) == ["beta"]


@pytest.mark.parametrize(
    "text",
    [
        "Merges, splits and rotates PDF files. Use when the user wants to change a PDF or fill in a form.",
        "Erklärt, wie man Sauerteigbrot backt. Verwenden, wenn jemand nach Brot fragt.",
        "说明如何烘焙酸面包。当用户询问面包做法时使用。",
    ],
)
def test_prose_is_readable(text):
    assert is_readable(text)


def test_skills_that_no_description_selects_are_left_alone_and_named(out):
    tasks = [Task(f"Convert {n} miles to kilometres", answers=("1",)) for n in range(9)]
    fixed = [
        Skill("deploy", "Ships.", "Ship.", metadata={"disable-model-invocation": "true"}),
        Skill("tone", "Kind.", "Be kind.", metadata={"always": "true"}),
        *link_learned([Skill("miles", "Miles.", "Multiply.")], scope_of(tasks[:6], tasks[6:]), "group"),
    ]
    result = triggers([*SKILLS, *fixed], writer(), out=out)
    assert list(result.left_alone) == ["deploy", "tone", "miles"] and "deploy (manual-only)" in str(result)
    assert list(result.skills[2:]) == fixed and result.after.errors == 0


def test_a_spent_budget_ends_with_what_there_is(folder, out):
    rows = "request,should,split\nBake sourdough bread,alpha,train\nKnead bread,alpha,test\n"
    result = triggers(folder, writer(), requests=write_requests(folder, rows), max_tokens=1, out=out)
    assert (result.stop_reason, result.errors_fell) == ("the budget of tokens is spent", False)


def test_the_command_only_measures_without_a_model(folder, out):
    path = write_requests(folder, "\ufeffRequest, should\nBake bread,Alpha\n\n,\nName a planet\n")
    ran = CliRunner().invoke(
        app, ["triggers", str(folder), "--requests", str(path), "--out", str(out), "--json"]
    )
    shown = json.loads(ran.stdout)
    assert (shown["measured"], shown["before"]["recall"], shown["after"]) == (2, 0, None)
    assert shown["mistakes"] == [{"skill": "alpha", "request": "Bake bread", "kind": "missed"}]
    assert shown["usage"]["calls"] == 0


def test_a_request_keeps_its_split_and_no_copy_is_held_out(folder):
    rows = [f"Bake {a} {b}," for a in WHEN for b in ("rye", "spelt", "oats")]
    few, many = (
        read_probes(write_requests(folder, "\n".join(["request,should", *part])), ())
        for part in (rows[9:], rows)
    )
    assert few == many[9:] and {probe.split for probe in few} == {"train", "test"}
    copies = write_requests(folder, "request,should,split\nBake bread,,train\nbaking the bread!,,test")
    assert {probe.split for probe in read_probes(copies, ())} == {"train"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,skill\nHi,alpha", "columns request and should"),
        ("request,should\n", "no requests"),
        ("request,should\nHi,gamma", "line 2 names gamma"),
        ("request,should\nHi, you,alpha", "double quotes"),
        ('request,should\n"Hi,alpha', "as CSV"),
        ("request,should\n,alpha", "no request"),
        ("request,should,should_not\nHi,alpha,alpha", "both"),
        ("request,should,split\nHi,alpha,dev", "train, test or nothing"),
        ("request,should,split\nHi,alpha,train", "no test request"),
    ],
)
def test_a_bad_file_is_refused_before_any_call(folder, out, text, cause):
    model = writer()
    with pytest.raises(InputError, match=cause):
        triggers(folder, model, requests=write_requests(folder, text), out=out)
    assert not model.calls


def test_what_cannot_be_measured_names_its_cause(folder, out):
    with pytest.raises(InputError, match="give a model"):
        triggers(folder, out=out)
    with pytest.raises(InputError, match="lone one"):
        triggers(folder / "alpha", writer(), out=out)
    with pytest.raises(FatalError, match="too few requests"):
        triggers(folder, Scripted(script=lambda _: "I cannot."), out=out)
