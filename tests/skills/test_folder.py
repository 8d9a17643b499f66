import contextlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from skills_ref import validate
from skills_ref.validator import validate_metadata

from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillSet, load_skills, skill_name
from openclaw_skill.skills.markdown import parse_skill, render_skill

CLEAN = "---\nname: café-report\ndescription: Résumé, for reports\n---\n\nLine one.\n\n---\nLine two.\n"
FULL = Skill(
    "report",
    'Use when: a "report" --- any ---- is due',
    "Run {baseDir}/scripts/go.sh",
    files={"scripts/go.sh": b"echo hi\n", "references/logo.bin": bytes(range(256))},
    executable=frozenset({"scripts/go.sh"}),
    metadata={"a": "no", "b": "{x: 1}"},
    optional_keys={"license": "MIT"},
)


def written(tmp_path, data):
    (tmp_path / "SKILL.md").write_bytes(data.encode() if isinstance(data, str) else data)
    return tmp_path


def test_a_saved_skill_reads_back_whole_and_passes_the_official_validator(tmp_path):
    SkillSet([FULL]).save(tmp_path)
    assert load_skills(tmp_path) == load_skills(tmp_path / "report" / "SKILL.md") == (FULL,)
    assert validate(tmp_path / "report") == []


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN + "\n\n",
        CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("café-report", "Café Report"),
        CLEAN.replace("Résumé, for reports", ">\n  Résumé,\n  for reports"),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, text):
    assert load_skills(written(tmp_path, text)) == (
        Skill("cafe-report", "Résumé, for reports", "Line one.\n\n---\nLine two."),
    )


def test_loose_front_matter_loses_nothing():
    skill = parse_skill(
        "---\nname: a\ndescription: Use when: asked\nversion: 1.10\nallowed-tools: [Read, Bash]\n"
        "metadata: {openclaw: {os: [linux]}}\n---\n"
    )
    assert skill.description == "Use when: asked"
    assert skill.metadata == {"version": "1.10", "openclaw": '{"os": ["linux"]}'}
    assert skill.optional_keys == {"allowed-tools": "Read Bash"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (" \n", "neither a description nor instructions"),
        ("---\nname: a\n---\n", "neither a description nor instructions"),
        ("---\nname: a\ndescription: b\n\nText", "no closing"),
        ("---\n- a\n---\nText", "'key: value' lines"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_skill_gets_one_line_with_the_file_and_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_skills(written(tmp_path, data))
    assert "SKILL.md" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("addition", ["mine.txt", ".git"])
def test_saving_replaces_our_own_export_but_never_a_persons_work(tmp_path, addition):
    SkillSet([FULL]).save(tmp_path)
    newer = replace(FULL, body="New.", files={}, executable=frozenset())
    SkillSet([newer]).save(tmp_path)
    assert load_skills(tmp_path) == (newer,)

    (tmp_path / "report" / addition).write_text("mine")
    with pytest.raises(InputError, match="by hand"):
        SkillSet([Skill("another", "d"), FULL]).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report"]
    assert (tmp_path / "report" / addition).exists()


@given(st.text(min_size=1).filter(str.strip), st.text(), st.dictionaries(st.text(max_size=20), st.text()))
def test_any_text_survives_a_round_trip(description, body, metadata):
    skill = Skill("a", description, body, metadata=metadata)
    assert parse_skill(render_skill(skill)) == skill


PIECES = [
    "name: a",
    "description: b",
    "metadata:",
    "  k: v",
    "- x",
    ": ",
    "\n",
    "\n",
    "{",
    "'",
    "? ",
    "---",
    "!!x",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)))
def test_any_front_matter_is_read_or_refused_clearly(pieces):
    with contextlib.suppress(InputError):
        skill = parse_skill("---\n" + "".join(pieces) + "\n---\nbody")
        assert parse_skill(render_skill(skill)) == skill


def test_a_tilde_means_home_when_saving_too(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert SkillSet([FULL]).save("~/skills") == tmp_path / "home" / "skills"
    assert load_skills("~/skills") == (FULL,)


def test_saving_where_a_file_is_names_the_cause(tmp_path):
    with pytest.raises(InputError, match="cannot save skills in"):
        SkillSet([FULL]).save(written(tmp_path, CLEAN) / "SKILL.md")


def test_a_list_of_paths_is_refused(tmp_path):
    with pytest.raises(InputError, match="one folder"):
        load_skills([written(tmp_path, CLEAN)])


def test_names_in_any_script_stay_apart_and_pass_the_official_validator(tmp_path):
    kept = {"数据分析": "数据分析", "写报告": "写报告", "Отчёт PDF": "отчёт-pdf", "Анализ PDF": "анализ-pdf"}
    for number, name in enumerate([*kept, "보고서", "データ", "कल", "काल", "ข้าว", "ข่าว", "📊", "📈"]):
        (tmp_path / "mine" / str(number)).mkdir(parents=True)
        written(tmp_path / "mine" / str(number), CLEAN.replace("café-report", name))
    skills = load_skills(tmp_path / "mine")
    assert set(kept.values()) < {skill.name for skill in skills}
    out = skills.save(tmp_path / "out")
    assert [validate(folder) for folder in out.iterdir()] == [[]] * 12
    assert set(load_skills(out)) == set(skills)


@given(st.text(max_size=80))
def test_any_text_gives_a_valid_name_that_reads_back(text):
    skill = Skill(skill_name(text), "b")
    assert validate_metadata({"name": skill.name, "description": "b"}) == []
    assert parse_skill(render_skill(skill)) == skill


def test_a_lower_case_file_name_and_links_in_a_circle_change_nothing(tmp_path):
    skills = SkillSet([Skill("another", "d"), FULL])
    document = skills.save(tmp_path) / "report" / "SKILL.md"
    document.rename(document.with_name("skill.md"))
    for name in ("loop", "self"):
        (tmp_path / name).symlink_to(tmp_path)
    (tmp_path / "report" / "scripts" / "up").symlink_to("..")
    assert load_skills(tmp_path) == skills


def test_a_linked_folder_inside_a_skill_is_there_for_the_agent(tmp_path):
    (SkillSet([FULL]).save(tmp_path) / "report" / "bin").symlink_to("scripts")
    assert load_skills(tmp_path)[0].files == {**FULL.files, "bin/go.sh": b"echo hi\n"}
