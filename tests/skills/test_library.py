import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from skills_ref import validate

from openclaw_skill.errors import InputError
from openclaw_skill.skills import Library, Skill, SkillIndex, load_skills

PARSE = Skill(
    "parse", "Parse logs.", "Split on tabs.", {"scripts/p.sh": b"cut -f1\xff"}, frozenset({"scripts/p.sh"})
)
TOTAL = Skill("total", "Add numbers up.", "Use awk.")


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "library")


def test_reading_creates_nothing(library):
    assert (library.skills(), library.revision, library.history()) == ((), 0, [])
    assert not library.folder.exists()


def test_it_can_be_moved_and_opened_by_load_skills(library, tmp_path):
    stored = library.add_path([TOTAL, PARSE], ["Sum the bytes in access.log"])
    shutil.move(library.folder, tmp_path / "moved")
    assert SkillIndex(load_skills(tmp_path / "moved")).select("Sum the bytes in error.log") == stored


def test_duplicates_merge_and_keep_both_origins(library):
    library.add_path([TOTAL], ["Sum the invoices"], origin="first", provenance={"model": "a"})
    twin = replace(TOTAL, name="sum", body="Use awk.  \n\n")
    (stored,) = library.add_path([twin], ["Tally the ballots"], origin="second", provenance={"model": "b"})
    assert library.skills() == (stored,)
    assert [(c.name, c.origin, c.provenance) for c in library.history()] == [
        ("total", "first", {"model": "a"}),
        ("total", "second", {"model": "b"}),
    ]
    for request in ("Sum the invoices", "Tally the ballots"):
        assert SkillIndex(library).select(request) == (stored,)


def test_a_different_skill_never_replaces_its_namesake(library):
    long = replace(TOTAL, name="x" * 64)
    stored = library.add(
        [TOTAL, replace(TOTAL, body="Use bc."), replace(long, body="1"), replace(long, body="2")]
    )
    assert [skill.name for skill in stored] == ["total", "total-2", "x" * 64, "x" * 62 + "-2"]


def test_every_revision_can_be_read_back(library):
    first = library.add_path([PARSE, TOTAL], ["Sum the bytes"])
    (refined,) = library.update([replace(TOTAL, body="Use awk with printf.")])
    library.remove(["parse"])
    assert [library.skills(n) for n in range(4)] == [(), first, (first[0], refined), (refined,)]
    assert refined.metadata == first[1].metadata


def test_a_replayed_run_changes_nothing_and_sees_the_library_as_it_first_did(library):
    library.add([PARSE], origin="earlier")
    for _ in range(2):
        assert library.skills(library.revision_before("job")) == (PARSE,)
        library.add_path([TOTAL], ["Sum it"], origin="job")
        library.update([replace(TOTAL, body="Better.")], origin="job")
        assert library.revision == 3
    assert [skill.body for skill in library] == [PARSE.body, "Better."]


def test_a_removed_skill_is_not_merged_into_the_next_holder_of_its_name(library):
    library.add([TOTAL])
    library.remove(["total"])
    library.add([replace(TOTAL, body="Something else.")])
    assert library.add([TOTAL]) == (replace(TOTAL, name="total-2"),)


def test_a_refused_change_leaves_no_part_of_itself(library):
    with pytest.raises(InputError, match="over 256,000 bytes"):
        library.add([TOTAL, replace(PARSE, body="x" * 300_000)])
    with pytest.raises(InputError, match="no skill named total"):
        library.update([TOTAL])
    with pytest.raises(InputError, match="no skill named total"):
        library.remove(["total"])
    assert library.skills() == ()


def writer(library, code):
    prelude = "import os, sys; from openclaw_skill.skills import *; library = Library(sys.argv[1])\n"
    return subprocess.Popen([sys.executable, "-c", prelude + code, library.folder])


def test_two_processes_lose_nothing(library):
    code = "for n in range(20): library.add([Skill('same', 'Same name.', f'{os.getpid()} {n}')])"
    assert [process.wait() for process in [writer(library, code), writer(library, code)]] == [0, 0]
    assert len({skill.body for skill in library}) == library.revision == 40


def test_a_crash_in_the_middle_of_a_change(library):
    library.add([TOTAL])
    code = """
def then_crash(skills):
    yield from skills
    os._exit(9)
big = [Skill(f's{n}', 'Big.', str(n), {'data': os.urandom(2_000_000)}) for n in range(3)]
library.add_groups([(then_crash(big), None)])
"""
    assert writer(library, code).wait() == 9
    assert library.skills() == (TOTAL,)
    assert library.add([PARSE]) == (PARSE,)


def test_a_newer_format_or_another_file_is_refused(library):
    library.add([TOTAL])
    with closing(sqlite3.connect(library.folder / "library.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="format 3: upgrade"):
        library.add([PARSE])
    (library.folder / "library.db").write_text("not a database" * 100)
    with pytest.raises(InputError, match="cannot use the library"):
        library.skills()


def test_export_drops_removed_skills_but_never_a_persons_work(library, tmp_path):
    library.add([PARSE, TOTAL, Skill("kept", "Kept.", "As is.")])
    out = library.export(tmp_path / "out")
    with (out / "total" / "SKILL.md").open("a") as file:
        file.write("My own note.")
    library.remove(["parse", "total"])
    assert sorted(path.name for path in library.export(out).iterdir()) == ["kept", "total"]


def test_every_exported_folder_is_valid_whatever_the_requests_say(library, tmp_path):
    rng = random.Random(0)
    pieces = ["---", '"', "'", "\\", "\n", ": ", "#", "{", "é", "日本", "\x00", "\x85", "\ud800", "😀", "log"]
    for n in range(15):
        requests = ["".join(rng.choices(pieces, k=12)) for _ in range(3)]
        library.add_path([replace(PARSE, body=str(n)), TOTAL], requests)
    out = library.export(tmp_path / "out")
    assert [validate(folder) for folder in out.iterdir()] == [[]] * 16
    assert load_skills(out) == library.skills()
    subprocess.run([Path(sys.executable).with_name("agentskills"), "validate", out / "total"], check=True)


def by_hand(library, place, name, body):
    (library.folder / place).mkdir(parents=True, exist_ok=True)
    (library.folder / place / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Mine.\n---\n{body}")
    return Skill(name, "Mine.", body)


def test_skills_saved_in_the_folder_are_read_as_they_are_now(library, tmp_path):
    early = by_hand(library, "early", "early", "Before the first write.")
    library.add([TOTAL])
    late = by_hand(library, "team/late", "late", "After it.")
    assert load_skills(library.folder) == load_skills(library.export(tmp_path / "out"))
    assert load_skills(library.folder) == (early, late, TOTAL)
    shutil.rmtree(library.folder / "early")
    edited = by_hand(library, "team/late", "late", "Edited.")
    assert library.skills() == (edited, TOTAL)


def test_an_export_in_the_folder_counts_only_once_it_is_edited(library):
    _, total = library.add_path([PARSE, TOTAL], ["Sum the bytes"])
    library.export(library.folder)
    library.remove(["parse"])
    assert library.skills() == (total,)
    edited = by_hand(library, "total", "total", "Use bc.")
    assert library.skills() == (replace(edited, metadata=total.metadata),)
    shutil.rmtree(library.folder / "total")
    assert library.skills() == (total,)


def test_writes_neither_hide_nor_change_a_saved_skill(library):
    mine = by_hand(library, "total", "total", "Use bc.")
    for _ in range(2):  # the second time as a resumed run
        assert library.skills(library.revision_before("job")) == (mine,)
        library.add([mine], origin="job")
    mine = by_hand(library, "total", "total", "Use dc.")
    stored = library.add_path([replace(mine, name="reused"), TOTAL], ["Sum the bytes"])
    assert [(skill.name, skill.body) for skill in stored] == [("total", "Use dc."), ("total-2", TOTAL.body)]
    assert SkillIndex(library).select("Sum the bytes") == stored
    for change in (lambda: library.update([TOTAL]), lambda: library.remove(["total"])):
        with pytest.raises(InputError, match="edit or delete that folder"):
            change()
    library.export(library.folder / "exported")
    assert library.skills() == stored
    assert load_skills(library.folder / "total") == (mine,)


def test_one_skills_folder_cannot_be_a_library(library):
    by_hand(library, ".", "mine", "Text.")
    with pytest.raises(InputError, match="a folder of its own"):
        library.add([TOTAL])
