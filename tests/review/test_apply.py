import asyncio
import json
import shutil
import subprocess
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from langgraph.graph import START, StateGraph
from typer.testing import CliRunner

from openclaw_skill import InputError, Learned, Learner, Library, RunStore, aapply, apply, run_method
from openclaw_skill.cli.app import app
from openclaw_skill.graphs.method import job_node
from openclaw_skill.skills import Skill, SkillSet, load_skills
from openclaw_skill.tasks import Task
from tests.support.exports import finished_run, write_files
from tests.support.models import Scripted, text_of

FILES = {
    "team/Dates/SKILL.md": "---\r\nname: dates  # Ada's\r\ndescription: Dates.\r\n---\r\nWrite 1/2/03.\r\n",
    "team/Dates/references/old.md": "Old.",
    "money/SKILL.md": "---\nname: money\ndescription: Sums.\nmodel: opus\n---\nUse cents.\n",
    "team/stale/SKILL.md": "---\nname: stale\ndescription: Old ways.\n---\nUse a fax.",
    "team/stale/scripts/fax.sh": b"\xff\x00",
    "kept/SKILL.md": "---\nname: kept\ndescription: Stays.\n---\nStay.\n",
    "README.md": "Ours.",
}
NEW = Skill("units", "Convert units.", "Use metres.", {"a/run.sh": b"ls"}, frozenset({"a/run.sh"}))


def everything(folder):
    return {
        path.relative_to(folder): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def mended(skills):
    dates, kept, money, _ = sorted(skills, key=lambda skill: skill.name)
    dates = replace(dates, body="Write 2003-02-01.", metadata={"shaped-by": "abc"})
    return [dates, kept, replace(money, description="Add up money: sums and prices."), NEW]


@pytest.fixture
def folder(tmp_path):
    folder = write_files(tmp_path / "project/skills", FILES)
    (folder / "team/stale/scripts/fax.sh").chmod(0o750)
    return folder


@pytest.fixture
def run(out, folder):
    return finished_run(out, mended(load_skills(folder)), before=load_skills(folder))


def test_every_kind_of_change_is_applied_once_and_undone_byte_for_byte(run, folder):
    start, wanted = everything(folder), mended(load_skills(folder))
    for _ in range(2):
        done = apply(run, to=folder)
        assert done.changes == {"dates": "changed", "money": "changed", "stale": "removed", "units": "added"}
        assert set(load_skills(folder)) == set(wanted)
        expected = FILES["team/Dates/SKILL.md"].replace("1/2/03", "2003-02-01")
        assert (folder / "team/Dates/SKILL.md").read_bytes().decode() == expected
        (archive,) = (folder / ".replaced").iterdir()
        assert zipfile.ZipFile(archive).read("stale/scripts/fax.sh") == b"\xff\x00"
        applied = everything(folder)
        assert (apply(run, to=folder).status, everything(folder)) == ("unchanged", applied)
        assert (apply(run, undo=True).status, everything(folder)) == ("undone", start)
        assert (asyncio.run(aapply(run, undo=True)).status, everything(folder)) == ("unchanged", start)


def test_git_sees_only_the_changed_skills_and_may_restore_them(run, folder):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=folder, text=True, stderr=subprocess.DEVNULL)

    git("init")
    git("add", ".")
    diff = apply(run, to=folder).diff
    assert git("diff", "--numstat").splitlines() == [
        "1\t1\tmoney/SKILL.md",
        "1\t1\tteam/Dates/SKILL.md",
        "0\t5\tteam/stale/SKILL.md",
        "-\t-\tteam/stale/scripts/fax.sh",
    ]
    assert "-description: Sums.\n+description: " in diff and "-Use a fax.\n\\ No newline" in diff
    assert ".openclaw-skill" not in diff and ".replaced" not in diff
    applied = set(load_skills(folder))
    git("checkout", "--", "team/Dates")  # which leaves our new records there
    assert apply(run, to=folder).status == "applied"
    assert set(load_skills(folder)) == applied


@pytest.mark.parametrize(
    "edit",
    [
        {"money/SKILL.md": FILES["money/SKILL.md"] + "And pence."},
        {"money/SKILL.md": "broken"},
        {"team/Dates/references/old.md": "Newer."},
        {"team/stale/SKILL.md": FILES["team/stale/SKILL.md"] + " Or a telex."},
        {"units/SKILL.md": "---\nname: units\ndescription: Mine.\n---\nUse feet."},
    ],
)
@pytest.mark.parametrize("undo", [False, True])
def test_a_skill_that_changed_meanwhile_stops_everything(run, folder, edit, undo):
    if undo:
        apply(run, to=folder)
    edited = everything(write_files(folder, edit))
    with pytest.raises(InputError, match="nothing was written"):
        apply(run, to=folder, undo=undo)
    assert everything(folder) == edited


def test_other_skills_and_comments_are_no_obstacle_but_an_undo_loses_no_comment(run, folder):
    money = folder / "money/SKILL.md"
    money.write_text(money.read_text().replace("opus", "opus  # dear"))
    write_files(folder, {"kept/notes.md": "Mine.", "broken/SKILL.md": "?"})
    apply(run, to=folder)
    assert "# dear" in money.read_text()
    money.write_text(money.read_text().replace("dear", "very dear"))
    with pytest.raises(InputError, match=r"money/SKILL\.md has changed"):
        apply(run, undo=True)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
@pytest.mark.parametrize("fails_at", range(8))
def test_a_write_that_fails_changes_nothing(run, folder, monkeypatch, fails_at, failure):
    start, swap, swapped = everything(folder), Path.replace, []

    def failing(path, target):
        if Path(target).is_relative_to(folder):
            swapped.append(target)
            if len(swapped) == fails_at + 1:
                raise failure
        return swap(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((InputError, KeyboardInterrupt)):
        apply(run, to=folder)
    assert everything(folder) == start


def test_a_linked_skill_is_edited_through_its_link_and_removed_without_its_files(run, folder, tmp_path):
    for name in ("money", "team/stale"):
        (folder / name).symlink_to(shutil.move(folder / name, tmp_path))
    start, stale = everything(folder), everything(tmp_path / "stale")
    apply(run, to=folder)
    assert "prices" in (tmp_path / "money/SKILL.md").read_text()
    assert everything(tmp_path / "stale") == stale and not (folder / "team/stale").exists()
    apply(run, undo=True)
    assert everything(folder) == start


@pytest.mark.parametrize("source", ["money", "money/SKILL.md", "notes.md"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_the_source_may_be_one_skill(out, folder, source, is_removed):
    write_files(folder, {"notes.md": FILES["money/SKILL.md"]})
    start, (skill,) = everything(folder), load_skills(folder / source)
    after = [] if is_removed else [replace(skill, body="Use pence.", metadata={**skill.metadata, "a": "b"})]
    apply(finished_run(out, after, before=[skill]), to=folder / source)
    assert not (folder / source).is_file() if is_removed else list(load_skills(folder / source)) == after
    apply(out, undo=True)
    assert everything(folder) == start


@pytest.mark.parametrize("is_parent_removed", [False, True])
def test_skills_within_skills_namesakes_and_copies_each_get_their_own_change(out, folder, is_parent_removed):
    inner = "---\nname: tax\ndescription: Tax.\n---\nAdd it.\n"
    namesake = FILES["kept/SKILL.md"] + "Too.\n"
    write_files(folder, {"money/tax/SKILL.md": inner, "z/kept/SKILL.md": namesake})
    shutil.copytree(folder / "team/Dates", folder / ".claude/skills/dates")
    start, before = everything(folder), load_skills(folder)
    after = [s if s.name == "kept" else replace(s, body=f"{s.body}\nMore.") for s in before]
    after = [skill for skill in after if not (is_parent_removed and skill.name == "money")]
    apply(finished_run(out, after, before=before), to=folder)
    assert {s.name: s.body for s in load_skills(folder)} == {s.name: s.body for s in after}
    assert (folder / "z/kept/SKILL.md").read_text() == namesake + "More.\n"
    assert all(
        "More." in (folder / f"{at}/SKILL.md").read_text() for at in ("team/Dates", ".claude/skills/dates")
    )
    assert apply(out, to=folder).status == "unchanged"
    apply(out, undo=True)
    assert everything(folder) == start


def test_worse_is_never_applied_and_unproven_needs_force(out, folder):
    before = load_skills(folder)
    with pytest.raises(InputError, match="worse"):
        apply(finished_run(out, mended(before), "worse", before), to=folder, force=True)
    with pytest.raises(InputError, match="--force"):
        apply(finished_run(out, before[1:], "unproven", before), to=folder)
    with pytest.raises(InputError, match="nothing to undo"):
        apply(out, undo=True)
    assert apply(out, to=folder, force=True).changes == {"kept": "removed"}


def test_an_earlier_job_can_be_named_and_is_the_one_that_is_undone(run, folder):
    finished_run(run, [NEW])
    assert len(apply(run, job="job 0", to=folder).changes) == 4
    assert apply(run, undo=True).job == "job 0"
    with pytest.raises(InputError, match="no finished job 7"):
        apply(run, job="7")


def test_a_stored_skill_of_a_library_is_refused(out, tmp_path):
    Library(tmp_path / "library").add([NEW])
    with pytest.raises(InputError, match=r"Library\.update"):
        apply(finished_run(out, [replace(NEW, body="Feet.")], before=[NEW]), to=tmp_path / "library")


def test_the_command_asks_and_an_edit_made_meanwhile_is_kept(run, folder):
    start, words = everything(folder), ["apply", str(run), "--to", str(folder), "--approve", "--json"]
    declined = CliRunner().invoke(app, words, input="n\n")
    assert "+Write 2003-02-01." in declined.stderr and everything(folder) == start
    assert json.loads(declined.stdout.splitlines()[-1])["status"] == "declined"
    assert '"applied"' in CliRunner().invoke(app, words, input="y\n").stdout
    assert "+Write 1/2/03." in CliRunner().invoke(app, ["apply", str(run), "--undo"]).stdout
    with pytest.raises(InputError, match="has changed"):
        apply(run, to=folder, approve=lambda _: bool(write_files(folder, {"money/more.md": "Mine."})))


@dataclass
class Mend(Learner):
    name = "mend"

    def describe(self, job):
        return {}

    def graph(self):
        async def mend(job, _):
            return {"skills": job.keep(replace(skill, body="Say ok.") for skill in job.skills)}

        return StateGraph(Learned).add_node("mend", job_node(mend)).add_edge(START, "mend")


def test_a_run_knows_its_source_which_is_no_part_of_the_jobs_id(tmp_path):
    def mend(project):
        model = Scripted(script=lambda messages: "ok" if "Say ok." in text_of(messages) else "no")
        tasks = [Task(f"Question {n}", answers=("ok",), id=str(n)) for n in range(60)]
        return run_method(Mend(), tasks, model, skills=project / "skills", out=project / "run")

    first, second = tmp_path / "first", tmp_path / "second"
    SkillSet([Skill("polite", "Be polite.", "Say no.")]).save(first / "skills")
    assert mend(first).verdict == "improved"
    shutil.copytree(first, second)
    with pytest.raises(InputError, match="may be those in"):
        apply(second / "run")
    shutil.rmtree(first)
    with pytest.raises(InputError, match="--to FOLDER"):
        apply(second / "run")
    mend(second)
    with RunStore(second / "run") as store:
        assert len(store.jobs()) == 1
    assert apply(second / "run").to == second / "skills"
    second.rename(first)
    assert apply(first / "run", undo=True, to=first / "skills").status == "undone"
    assert load_skills(first / "skills")[0].body == "Say no."
