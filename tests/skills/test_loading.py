"""Whatever OpenClaw, Codex or Claude Code would load, loads, and is saved as its author wrote it."""

import json
import os
from dataclasses import replace

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillSet, load_skills, reading
from openclaw_skill.skills.loading import read_folder
from tests.support.exports import files_in, write_files


def document(name, body="Text."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}\n"


def names(skills):
    return [skill.name for skill in skills]


def fenced(front):
    return f"---\n{front}\n---\n# Title\n\nText.\n"


@pytest.mark.parametrize(
    ("text", "description", "metadata"),
    [
        (fenced("name: mine\ndescription: " + "x" * 1500), "x" * 1500, {}),
        (
            fenced("description: A\nargument-hint: [ticket] [priority]"),
            "A",
            {"argument-hint": "[ticket] [priority]"},
        ),
        (
            fenced("read_when: signals: a format\n# Why.\ndescription: A"),
            "A",
            {"read_when": "signals: a format"},
        ),
        (fenced("description: One line,\n  use when: asked\nv: 1"), "One line, use when: asked", {"v": "1"}),
        (fenced("description: One line,\nand one more"), "One line, and one more", {}),
        (fenced("description:\n  Triggers: a, b: c"), "Triggers: a, b: c", {}),
        (fenced("description:\n  Use when: asked"), "Use when: asked", {}),
        (fenced('description: "Say "hi" in C:\\dir"'), 'Say "hi" in C:\\dir', {}),
        (fenced("description: 'It's so'"), "It's so", {}),
        (fenced("description: **Bold** and `code`\nby: @ada"), "**Bold** and `code`", {"by": "@ada"}),
        (fenced("description: [beta] Reports"), "[beta] Reports", {}),
        (fenced("description: " + "[" * 900), "[" * 900, {}),
        (fenced("description: A\nk: &s B\nv: *s"), "A", {"k": "B", "v": "B"}),
        (fenced("description: A\nmetadata:\n\tk: a: b\n\tv: '1'"), "A", {"k": "a: b", "v": "1"}),
        (fenced("description: A\nmetadata: none"), "A", {"metadata": "none"}),
        (fenced("name: mine"), "Title", {}),
        (fenced(""), "Title", {}),
        ("# Title\n\nText.\n", "Title", {}),
        (document("mine", "Text." * 60_000), "About mine.", {}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_loose_front_matter_loads_and_is_kept(tmp_path, text, description, metadata):
    folder = write_files(tmp_path / "skills" / "mine", {"SKILL.md": text})
    (skill,) = skills = load_skills(folder.parent)
    assert (skill.name, skill.description, skill.metadata) == ("mine", description, metadata)
    assert files_in(skills.save(tmp_path / "copy") / "mine") == files_in(folder)

    SkillSet([longer := replace(skill, body=skill.body + "\nMore.")]).save(folder.parent)
    assert (folder / "SKILL.md").read_text().replace("\nMore.", "") == text
    for changed in (replace(longer, body="Other."), replace(longer, description="New: one")):
        assert load_skills(SkillSet([changed]).save(tmp_path / changed.version)) == (changed,)


def test_aliases_cannot_blow_up_what_is_read(tmp_path):
    levels = [f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]" for n in range(12)]
    text = fenced("\n".join(["k0: &k0 x", *levels, "loop: &l [*l]"]))
    assert len(str(load_skills(write_files(tmp_path, {"SKILL.md": text}))[0].metadata)) < 2000


def test_we_write_nothing_that_agents_would_skip_or_cut(tmp_path):
    (loaded,) = load_skills(write_files(tmp_path / "a", {"SKILL.md": document("a")}))
    for skill in (loaded, Skill("a", "b")):
        with pytest.raises(InputError, match="at most 1024"):
            SkillSet([replace(skill, description="x" * 1025)]).save(tmp_path / "out")
        with pytest.raises(InputError, match="256,000 bytes"):
            SkillSet([replace(skill, body="x" * 256_000)]).save(tmp_path / "out")


def test_skills_are_found_where_agents_keep_them(tmp_path):
    found = ["skills/.curated/a", "skills/.system/b", ".claude/skills/c", "group/d", "group/d/more/e"]
    passed = [".git/f", ".trash/g", "node_modules/h", "group/d/assets/i", "group/d/evals/j"]
    write_files(root := tmp_path / "all", {f"{p}/SKILL.md": document(p[-1]) for p in (*found, *passed)})
    skills = {skill.name: skill for skill in load_skills(root)}
    assert sorted(skills) == list("abcde")
    assert names(load_skills(root / "group/d")) == ["d"]
    edited = SkillSet(replace(skills[name], body="New.") for name in "ae")
    edited.save(root)
    assert load_skills(root / found[0]) + load_skills(root / found[4]) == edited
    SkillSet([skills["d"], edited[1]]).save(tmp_path / "copy")
    assert load_skills(tmp_path / "copy") == (skills["d"], edited[1])


def test_a_repeated_name_loads_both_and_each_is_saved_in_its_own_place(tmp_path, caplog):
    texts = {"a/other": document("x", "Second."), "b/x": document("x"), "c/copy": document("x")}
    write_files(tmp_path, {f"{place}/SKILL.md": text for place, text in texts.items()})
    before = files_in(tmp_path)
    second, first = skills = load_skills(tmp_path)
    assert (names(skills), first.body) == (["x-2", "x"], "Text.")
    assert "other/SKILL.md is x-2" in caplog.text
    assert files_in(skills.save(tmp_path)) == before
    for body in ("Better.", "Best."):
        SkillSet([second := replace(second, body=body)]).save(tmp_path)
        assert (tmp_path / "a/other/SKILL.md").read_text() == document("x", body)
        assert load_skills(tmp_path) == (second, first)
        second = load_skills(tmp_path)[0]


def test_a_broken_skill_is_named_and_the_others_load(tmp_path, caplog):
    files = {"good/SKILL.md": document("good"), "empty/SKILL.md": "", "binary/SKILL.md": b"\xff\xfe\x00"}
    files |= {"record/SKILL.md": document("record")}
    files["record/.openclaw-skill.json"] = json.dumps({"metadata": {"selection": "{"}})
    write_files(tmp_path, files | {"pipe/a": "", "gone/a": ""})
    os.mkfifo(tmp_path / "pipe/SKILL.md")
    (tmp_path / "gone/SKILL.md").symlink_to("nowhere")
    assert names(load_skills(tmp_path)) == ["good"]
    broken = read_folder(tmp_path).broken
    assert sorted(path.parent.name for path in broken) == ["binary", "empty", "gone", "pipe", "record"]
    assert all(str(path) in caplog.text for path in broken)


@pytest.mark.parametrize("files", [{}, {".gitkeep": ""}, {"notes/a.md": "Text."}])
def test_a_folder_with_no_skill_is_an_error(tmp_path, files):
    with pytest.raises(InputError, match=r"holds no SKILL\.md"):
        load_skills(write_files(tmp_path, files))


def test_links_out_and_huge_files_are_left_out_and_stay_on_disk(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FOLDER_BYTES", 1000)
    (tmp_path / "secret").write_text("key")
    folder = write_files(tmp_path / "skills/a", {"SKILL.md": document("a"), "big": "x" * 2000, "small": "x"})
    (folder / "notes.md").symlink_to(tmp_path / "secret")
    (folder / "loop").symlink_to("loop")
    (skill,) = load_skills(folder)
    assert skill.files == {"small": b"x"}
    assert "notes.md (it links" in caplog.text and "big (its folder" in caplog.text
    SkillSet([replace(skill, body="New.")]).save(folder.parent)
    assert (folder / "notes.md").is_symlink() and (folder / "big").stat().st_size == 2000

    (folder / "SKILL.md").unlink()
    (folder / "SKILL.md").symlink_to(tmp_path / "secret")
    with pytest.raises(InputError, match="no skill"):
        load_skills(folder)


def test_a_skill_whose_files_are_each_linked_loads_whole(tmp_path):
    real = write_files(tmp_path / "dotfiles/a", {"SKILL.md": document("a"), "notes.md": "Notes."})
    (linked := tmp_path / "skills/a").mkdir(parents=True)
    for path in real.iterdir():
        (linked / path.name).symlink_to(path)
    assert load_skills(linked.parent) == load_skills(real)
