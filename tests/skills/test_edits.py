from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import APPLIED, SLOW_END, SLOW_START, Edit, apply_edits, slow_field
from openclaw_skill.skills.markdown import parse_skill, render_skill

FIELD = f"{SLOW_START}\nGo slowly.\n{SLOW_END}"
SKILL = Skill(
    "sums", "Adds up.", "one fish\ntwo fish\nred", files={"scripts/run.sh": b"echo a\r\necho b\r\n"}
)
GUIDED = replace(SKILL, body=f"{SKILL.body}\n\n{FIELD}")


@pytest.mark.parametrize(
    ("edit", "body"),
    [
        (Edit("append", "blue"), "one fish\ntwo fish\nred\n\nblue"),
        (Edit("insert", "half", "one"), "one fish\nhalf\ntwo fish\nred"),
        (Edit("insert", "half", "one fish\n"), "one fish\nhalf\ntwo fish\nred"),
        (Edit("replace", r"\1 $x", "two"), "one fish\n\\1 $x fish\nred"),
        (Edit("delete", anchor="two fish\n"), "one fish\nred"),
        (Edit("rewrite", "new"), "new"),
    ],
)
def test_each_operation_keeps_the_protected_field_last(edit, body):
    assert apply_edits(SKILL, [edit])[0].body == body
    assert apply_edits(GUIDED, [edit])[0].body == f"{body}\n\n{FIELD}"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (Edit("replace", "x", "fish"), "more than once"),
        (Edit("insert", "x", "whale"), "not found"),
        (Edit("delete", anchor=""), "not found"),
        (Edit("delete", anchor="name:"), "not found"),
        (Edit("append", " "), "no text"),
        (Edit("append", "two fish"), "already there"),
        (Edit("replace", "red", "red"), "changes nothing"),
        (Edit("append", "\ud800"), "UTF-8"),
        (Edit("replace", "fast", "slowly"), "protected"),
        (Edit("delete", anchor=f"red\n\n{SLOW_START[:9]}"), "protected"),
        (Edit("guide", f"x {SLOW_END}"), "protected"),
        (Edit("append", "x", path="../evil"), "no such file"),
        (Edit("append", "x", path="scripts/../../evil"), "no such file"),
        (Edit("append", "x", path="/etc/passwd"), "no such file"),
        (Edit("replace", "x", "y", path="references/new.md"), "no such file"),
    ],
)
def test_a_bad_edit_is_skipped_with_its_reason_and_the_next_still_applies(edit, reason):
    edited, reports = apply_edits(GUIDED, [edit, Edit("append", "blue")])
    assert reason in reports[0].status
    assert edited == apply_edits(GUIDED, [Edit("append", "blue")])[0]
    assert reports[1].status == APPLIED and "+blue" in reports[1].diff


def test_guidance_replaces_the_field():
    edited, _ = apply_edits(SKILL, [Edit("guide", "Hurry."), Edit("guide", "Go slowly.")])
    assert edited == GUIDED


def test_edits_reach_scripts_and_references():
    edits = [
        Edit("replace", "echo c\necho d", "echo a\necho b", "scripts/run.sh"),
        Edit("append", "print(1)", path="scripts/new.py"),
        Edit("append", "Notes", path="references/notes.md"),
    ]
    edited, reports = apply_edits(SKILL, edits)
    assert edited.files == {
        "scripts/run.sh": b"echo c\r\necho d\r\n",
        "scripts/new.py": b"print(1)\n",
        "references/notes.md": b"Notes\n",
    }
    assert edited.executable == {"scripts/new.py"}
    assert "+++ references/notes.md" in reports[2].diff


def test_a_binary_file_is_left_alone():
    skill = replace(SKILL, files={"assets/a.png": b"\x89PNG\xff"})
    assert apply_edits(skill, [Edit("append", "x", path="assets/a.png")])[0] == skill


def test_a_skill_over_the_limit_may_shrink_but_not_grow():
    edited, reports = apply_edits(SKILL, [Edit("append", "more"), Edit("delete", anchor="one ")], max_bytes=5)
    assert "size limit" in reports[0].status
    assert edited.body == "fish\ntwo fish\nred"


PIECES = [
    "a",
    "b",
    "\n",
    "\r",
    " ",
    "---\n",
    "name: x\n",
    SLOW_START,
    SLOW_END,
    SLOW_START[:8],
    SLOW_START[8:],
]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(max_examples=400)
@given(texts, texts, st.booleans(), st.data())
def test_no_fast_edit_damages_front_matter_or_the_protected_field(before, after, guided, data):
    skill = edited = replace(SKILL, body=before + FIELD * guided + after, metadata={"author": "ada"})
    for _ in range(3):
        document = render_skill(edited)
        start = data.draw(st.integers(0, len(document)))
        anchor = document[start : start + data.draw(st.integers(0, 60))]
        op = data.draw(st.sampled_from(["append", "insert", "replace", "delete", "rewrite"]))
        edited, _ = apply_edits(edited, [Edit(op, data.draw(texts), anchor)])
    assert slow_field(edited.body) == slow_field(skill.body)
    assert parse_skill(render_skill(edited)) == replace(skill, body=edited.body, files={})
