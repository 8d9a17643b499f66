"""A save replaces only what it grew from."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from langgraph.store.memory import InMemoryStore
from skills_ref import validate

from openclaw_skill.agents.sources import FolderSkills
from openclaw_skill.agents.store_skills import StoreSkills
from openclaw_skill.errors import InputError
from openclaw_skill.skills import Library, Skill, SkillSet, load_skills
from openclaw_skill.skills.folder import is_unchanged_export, remove_export
from openclaw_skill.skills.provenance import proven_with, shaped_by, shaping_tasks
from openclaw_skill.skills.saving import save_document
from tests.support.exports import files_in, write_files

BRIEF = "---\n# Ask Ada first.\ndescription: 'Be brief.'\nname: brief\nmodel: opus\n---\n\nBe brief.\n"
OTHER_WORK = {
    ".git/HEAD": "ref",
    "notes.md": "Mine.",
    "evals/evals.json": "[]",
    "scripts/__pycache__/a.pyc": "x",
    ".DS_Store": "x",
}
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def learned(topic, body, name="tasks", tasks=range(10)):
    blank = Skill(name, "For tasks.")
    return proven_with(shaped_by(replace(blank, body=body), (f"{topic}{n}" for n in tasks)), [])


def trained(skill, line="Use one word."):
    return shaped_by(replace(skill, body=f"{skill.body}\n\n{line}"), ["mark"])


def save(folder, *skills, **options):
    return SkillSet(skills).save(folder, **options)


def bodies(source):
    return {skill.name: skill.body for skill in load_skills(source)}


def archived(root):
    return [next(zipfile.Path(path).iterdir()) / "SKILL.md" for path in root.glob(".replaced/*.zip")]


def test_namesakes_from_other_tasks_both_survive_however_often_they_are_saved(tmp_path, caplog):
    billing, legal = learned("billing", "Bill."), learned("legal", "Sue.")
    for skill in (billing, legal, legal, billing, legal):
        save(tmp_path, skill)
    assert bodies(tmp_path) == {"tasks": "Bill.", "tasks-2": "Sue."}
    assert [validate(folder) for folder in tmp_path.iterdir()] == [[], []]
    assert "tasks-2" in caplog.text

    shutil.rmtree(tmp_path / "tasks")
    save(tmp_path, learned("legal", "Settle."))
    save(tmp_path, trained(*load_skills(tmp_path / "tasks-2")))
    assert bodies(tmp_path) == {"tasks-2": "Settle.\n\nUse one word."}


@pytest.mark.parametrize(
    "files",
    [
        {"tasks/SKILL.md": BRIEF.replace("name: brief", "name: tasks")},
        {"team/todo/SKILL.md": BRIEF.replace("name: brief", "name: Tasks")},
        {"tasks/SKILL.md": BRIEF},
        {"tasks/group/SKILL.md": BRIEF},
        {"tasks/train.csv": "a,b"},
        {"tasks": "A file."},
    ],
)
def test_whatever_has_the_name_stays(tmp_path, files):
    before = files_in(write_files(tmp_path, files))
    save(tmp_path, learned("legal", "Sue."))
    assert bodies(tmp_path)["tasks-2"] == "Sue."
    assert before.items() < files_in(tmp_path).items()


def test_a_free_name_is_not_one_that_the_same_save_needs(tmp_path):
    save(tmp_path, learned("billing", "Bill."))
    for _ in range(2):
        save(tmp_path, learned("legal", "Sue."), learned("legal", "Settle.", "tasks-2"))
    assert bodies(tmp_path) == {"tasks": "Bill.", "tasks-3": "Sue.", "tasks-2": "Settle."}


@pytest.mark.parametrize("name", ["tasks", "invoices"])
def test_learning_the_same_tasks_again_takes_the_earlier_skills_place_and_archives_it(tmp_path, name):
    save(tmp_path, learned("billing", "First."), learned("legal", "Sue.", "legal"))
    save(tmp_path, learned("billing", "Second.", name, tasks=range(1, 12)))
    assert bodies(tmp_path) == {name: "Second.", "legal": "Sue."}
    assert ["First." in document.read_text() for document in archived(tmp_path)] == [True]


def test_a_trial_on_a_few_of_the_tasks_does_not_replace_the_skill_for_all_of_them(tmp_path):
    save(tmp_path, learned("billing", "All."))
    with pytest.raises(InputError, match="another run"):
        save(tmp_path, learned("billing", "Few.", tasks=range(3)))
    assert bodies(tmp_path) == {"tasks": "All."}


def test_skills_that_were_proven_together_are_no_rivals(tmp_path):
    first = learned("billing", "First.", "first")
    save(tmp_path, first)
    save(tmp_path, proven_with(learned("billing", "Second.", "second"), [first]))
    save(tmp_path, trained(*load_skills(tmp_path / "first")))
    assert bodies(tmp_path).keys() == {"first", "second"}


@pytest.mark.parametrize("edit", [("First.", "Mine."), ("name:", "# Checked.\nname:")])
def test_learning_again_never_replaces_what_a_person_edited(tmp_path, edit):
    document = save(tmp_path, learned("billing", "First.")) / "tasks" / "SKILL.md"
    document.write_text(edited := document.read_text().replace(*edit))
    with pytest.raises(InputError, match="by hand"):
        save(tmp_path, learned("billing", "Second."))
    assert document.read_text() == edited


@pytest.mark.parametrize("place", ["brief", "other-name", "team/deep/brief", "link", "itself", "linked-file"])
def test_a_hand_written_skill_is_updated_where_it_is(tmp_path, place):
    root = tmp_path / "skills"
    folder = write_files(tmp_path / "away" if place == "link" else root / place, OTHER_WORK)
    write_files(folder, {"SKILL.md": BRIEF})
    (folder / "SKILL.md").chmod(0o600)
    if place == "link":
        write_files(root, {"README.md": "Ours."})
        (root / "brief").symlink_to(folder)
    if place == "linked-file":
        (folder / "SKILL.md").rename(folder / ".git/text")
        (folder / "SKILL.md").symlink_to(".git/text")
    before = files_in(tmp_path)
    better = trained(*load_skills(folder / "SKILL.md"))
    for _ in range(2):
        save(folder if place == "itself" else root, better)
    longer = {BRIEF.encode(): f"{BRIEF}\nUse one word.\n".encode()}
    assert files_in(tmp_path) == {path: (longer.get(d, d), mode) for path, (d, mode) in before.items()}
    assert load_skills(root) == (better,)
    assert not is_unchanged_export(folder)


@pytest.mark.parametrize(
    "change",
    [
        {"SKILL.md": BRIEF + "My rule.\n"},
        {"SKILL.md": BRIEF.replace("opus", "haiku")},
        {"SKILL.md": BRIEF.replace("opus", "[half typed")},
        {"notes.md": "Changed."},
    ],
)
def test_a_skill_that_changed_since_it_was_loaded_is_refused(tmp_path, change):
    folder = write_files(tmp_path / "mine", {"SKILL.md": BRIEF, **OTHER_WORK})
    better = trained(*load_skills(folder))
    write_files(folder, change)
    before = files_in(tmp_path)
    with pytest.raises(InputError, match="mine"):
        save(tmp_path, Skill("another", "New."), better)
    assert files_in(tmp_path) == before


def test_a_comment_that_was_added_during_the_run_stays(tmp_path):
    better = trained(*load_skills(write_files(tmp_path / "brief", {"SKILL.md": BRIEF})))
    write_files(tmp_path / "brief", {"SKILL.md": (commented := BRIEF.replace("Ada", "Bo"))})
    assert (save(tmp_path, better) / "brief/SKILL.md").read_text() == f"{commented}\nUse one word.\n"


def test_of_two_runs_from_one_version_the_later_is_refused_and_so_is_going_back(tmp_path):
    (start,) = load_skills(write_files(tmp_path / "brief", {"SKILL.md": BRIEF}))
    save(tmp_path, first := trained(start))
    for stale in (trained(start, "Another way."), start):
        with pytest.raises(InputError, match="another run"):
            save(tmp_path, stale)
    assert load_skills(tmp_path) == (first,)


def test_a_copy_in_a_run_folder_is_not_taken_for_the_users_and_can_update_it(tmp_path):
    better = trained(*load_skills(write_files(tmp_path / "team/mine/brief", {"SKILL.md": BRIEF})))
    copies = save(write_files(tmp_path / "run", {"run.sqlite": ""}) / "skills", better)
    load_skills(copies).save(tmp_path)
    assert load_skills(tmp_path / "team") == (better,)


def test_overwriting_removes_no_file_of_a_persons(tmp_path):
    folder = write_files(tmp_path / "brief", {"SKILL.md": BRIEF, **OTHER_WORK})
    for number in range(2):
        save(tmp_path, Skill("brief", "New.", files={f"scripts/{number}.sh": b"ls"}), overwrite=True)
    assert files_in(folder).keys() == {"SKILL.md", "scripts/1.sh", *OTHER_WORK}
    assert BRIEF in [document.read_text() for document in archived(tmp_path)]


def test_removing_an_export_leaves_clutter_and_edited_folders(tmp_path):
    save(tmp_path, Skill("a", "A.", files={"scripts/a.py": b""}), Skill("b", "B."), Skill("c", "C."))
    write_files(tmp_path, {"a/scripts/__pycache__/a.pyc": "x", "b/evals/evals.json": "[]"})
    for name in "abc":
        remove_export(tmp_path / name)
    assert files_in(tmp_path).keys() == {"a/scripts/__pycache__/a.pyc", "b/SKILL.md", "b/evals/evals.json"}


def test_records_of_any_size_stay_out_of_the_front_matter_and_the_agents_files(tmp_path):
    skill = learned("task-00", "Text.", tasks=range(100_000))
    folder = save(tmp_path, skill) / "tasks"
    assert (
        folder / "SKILL.md"
    ).read_text() == '---\nname: "tasks"\ndescription: "For tasks."\n---\n\nText.\n'
    assert load_skills(folder) == load_skills(folder / "SKILL.md") == (skill,)


def test_a_record_never_takes_the_place_of_an_authors_key(tmp_path):
    text = BRIEF.replace("model: opus", "paths: ['*.py']")
    (skill,) = load_skills(write_files(tmp_path / "brief", {"SKILL.md": text}))
    save(tmp_path, marked := replace(skill, metadata={"paths": "{}", "always": "true"}))
    assert ((tmp_path / "brief/SKILL.md").read_text(), load_skills(tmp_path)) == (text, (marked,))
    write_files(tmp_path / "brief", {"SKILL.md": BRIEF.replace("model: opus", "always: false")})
    assert load_skills(tmp_path)[0].metadata["always"] == "false"


@pytest.mark.parametrize(("text", "cause"), [("<<<<<<<", "damaged"), ('{"format": 3}', "format 3: upgrade")])
def test_unreadable_records_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_skills(write_files(tmp_path, {"SKILL.md": BRIEF, ".openclaw-skill.json": text}))


def test_a_format_1_export_is_left_alone_until_it_is_updated(tmp_path):
    root = shutil.copytree(FORMAT_1 / "run" / "skills", tmp_path / "skills")
    before, (skill,) = files_in(root), load_skills(root)
    assert skill.version == "eb37d29225a99796"
    assert files_in(save(root, skill)) == before
    save(root, better := trained(skill))
    assert load_skills(root) == (better,)
    assert is_unchanged_export(root / skill.name)
    assert "metadata" not in (root / skill.name / "SKILL.md").read_text()


def test_an_edited_format_1_export_is_its_editors(tmp_path):
    root = shutil.copytree(FORMAT_1 / "run" / "skills", tmp_path / "skills")
    document = root / "solve-task" / "SKILL.md"
    document.write_text(text := document.read_text().replace("metadata:", "# Mine.\nmetadata:"))
    save(root, better := trained(*load_skills(root)))
    assert (document.read_text(), load_skills(root)) == (f"{text}\nUse one word.\n", (better,))


def test_a_running_agent_sees_a_change_of_records_alone(tmp_path):
    source = FolderSkills(write_files(tmp_path, {"team/brief/SKILL.md": BRIEF}))
    save(tmp_path, marked := shaped_by(*source.read(), ["mark"]))
    assert source.read() == (marked,)


def test_a_lone_file_keeps_its_records_and_a_persons_edit(tmp_path):
    path = tmp_path / "best_skill.md"
    save_document(learned("billing", "First."), path)
    save_document(second := learned("billing", "Second."), path)
    assert (load_skills(path), list(tmp_path.glob("*.md"))) == ((second,), [path])
    path.write_text(edited := path.read_text() + "Mine.\n")
    save_document(second, path)
    assert edited in [file.read_text() for file in tmp_path.glob("best_skill.*.md")]


def test_a_store_keeps_namesakes_records_and_front_matter(tmp_path):
    source = StoreSkills(store := InMemoryStore())
    source.save(write_files(tmp_path, {"SKILL.md": BRIEF, **OTHER_WORK}))
    (start,) = source.read()
    for skill in (learned("a", "Bill."), learned("b", "Sue."), learned("b", "Settle."), trained(start)):
        source.save(skill)
    assert bodies(source.read()) == {"brief": trained(start).body, "tasks": "Bill.", "tasks-2": "Settle."}
    assert source.read()[0] == trained(*load_skills(tmp_path))
    assert store.get(("skills",), "brief").value["content"] == f"{BRIEF}\nUse one word.\n"
    with pytest.raises(InputError, match="has changed"):
        source.save(trained(start, "Another way."))


def test_a_save_into_a_library_hides_no_stored_skill(tmp_path):
    Library(tmp_path).add([learned("billing", "Bill.")])
    for _ in range(2):
        save(tmp_path, learned("legal", "Sue."))
    assert bodies(tmp_path) == {"tasks": "Bill.", "tasks-2": "Sue."}


def test_two_libraries_export_to_one_folder(tmp_path):
    billing, legal, out = Library(tmp_path / "billing"), Library(tmp_path / "legal"), tmp_path / "out"
    for library, body in ((billing, "Bill."), (legal, "Sue.")):
        library.add([Skill("tasks", "For tasks.", body)])
        library.export(out)
    legal.update([Skill("tasks", "For tasks.", "Settle.")])
    assert bodies(legal.export(out)) == {"tasks": "Bill.", "tasks-2": "Settle."}
    legal.remove(["tasks"])
    assert bodies(legal.export(out)) == {"tasks": "Bill."}


def test_a_library_keeps_the_authors_text_and_the_tasks_that_shaped_each_version(tmp_path):
    folder = write_files(tmp_path / "mine/brief", {"SKILL.md": BRIEF, "evals/evals.json": "[]"})
    library = Library(shutil.copytree(FORMAT_1 / "library", tmp_path / "library"))
    older = library.skills()
    (stored,) = library.add([shaped_by(*load_skills(folder), ["first"])])
    assert files_in(library.export(tmp_path / "out") / "brief") == files_in(folder)
    assert set(library.skills()) == {*older, stored}
    assert shaping_tasks(library.update([trained(*load_skills(folder))])) == {"first", "mark"}

    library.export(tmp_path / "mine")
    library.remove(["brief"])
    assert "brief" in bodies(library.export(tmp_path / "mine"))


def test_a_format_1_export_with_evaluation_files_keeps_its_version(tmp_path):
    stamp = "1:899ed4403936eeb6"  # as 0.2.0 wrote it
    text = f'---\nname: "a"\ndescription: "b"\nmetadata:\n  "openclaw-skill": "{stamp}"\n---\n\nText.\n'
    folder = write_files(tmp_path / "a", {"SKILL.md": text, "evals/evals.json": "[]"})
    assert is_unchanged_export(folder)
    assert load_skills(folder)[0].files == {}


def test_a_format_1_store_item_is_read_whole():
    content = (FORMAT_1 / "run/skills/solve-task/SKILL.md").read_text()
    (store := InMemoryStore()).put(("skills",), "solve-task", {"format": 1, "content": content, "files": {}})
    assert StoreSkills(store).read() == load_skills(FORMAT_1 / "run/skills")
