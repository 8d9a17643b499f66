import json
from dataclasses import replace

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from typer import Typer
from typer.testing import CliRunner

from openclaw_skill.cli.export import export
from openclaw_skill.errors import InputError
from openclaw_skill.review.export import export_skills
from openclaw_skill.skills import Skill, load_skills
from tests.support.exports import files_in, finished_run, write_files
from tests.support.models import Scripted, text_of

SKILL = Skill("tidy-dates", "Use when: a date is asked for.", "Write ISO dates.", {"scripts/a.sh": b"date"})


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


def test_the_command_writes_each_agents_folder_once(out, project):
    app = Typer()
    app.command()(export)
    agents = [word for agent in ("openclaw", "codex", "claude-code") for word in ("--to", agent)]
    ran = CliRunner().invoke(app, [str(finished_run(out, [SKILL])), str(project), *agents, "--json"])
    roots = [project / ".agents/skills", project / ".claude/skills"]
    assert json.loads(ran.stdout) == {"skills": [str(root / SKILL.name) for root in roots]}
    assert [load_skills(root) for root in roots] == [(SKILL,), (SKILL,)]


def test_deepagents_finds_the_export(out, project):
    export_skills(finished_run(out, [SKILL]), project, "deepagents")
    model = Scripted(script=lambda _: "OK")
    backend = FilesystemBackend(root_dir=project, virtual_mode=True)
    create_deep_agent(model, backend=backend, skills=["/.agents/skills"]).invoke({"messages": "Hello"})
    assert SKILL.description in text_of(model.calls[0])


@pytest.mark.parametrize("verdict", ["unproven", None])
def test_skills_that_were_not_shown_to_help_need_force(out, project, verdict):
    finished_run(out, [Skill("older", "An earlier job's.")])
    finished_run(out, [SKILL], verdict)
    with pytest.raises(InputError, match="--force"):
        export_skills(out, project)
    assert not project.exists()
    assert export_skills(out, project, force=True) == [project / SKILL.name]


def test_an_edited_skill_is_never_replaced_and_nothing_is_half_done(out, project):
    finished_run(out, [SKILL])
    export_skills(out, project, "claude-code")
    (folder,) = export_skills(out, project, "claude-code")
    edited = (folder / "SKILL.md").read_text() + "\nMy own rule.\n"
    (folder / "SKILL.md").write_text(edited)
    with pytest.raises(InputError, match="by hand"):
        export_skills(out, project, ["codex", "claude-code"], force=True)
    assert (folder / "SKILL.md").read_text() == edited
    assert not (project / ".agents").exists()


def test_bad_requests_name_their_cause(out, project):
    with pytest.raises(InputError, match="choose from openclaw"):
        export_skills(out, project, "cursor")
    with pytest.raises(InputError, match="no skills"):
        export_skills(finished_run(out, []), project, force=True)


def test_a_worse_result_is_never_exported(out, project):
    with pytest.raises(InputError, match="worse"):
        export_skills(finished_run(out, [SKILL], "worse"), project, force=True)
    assert not project.exists()


def test_the_skills_that_a_run_began_with_are_not_passed_off_as_its_result(out, project):
    finished_run(out, [replace(SKILL, metadata={"shaped-by": "mark"})], "unproven", before=[SKILL])
    with pytest.raises(InputError, match="changed nothing"):
        export_skills(out, project, force=True)


def test_namesakes_from_two_runs_are_both_exported(tmp_path, project):
    runs = [
        finished_run(tmp_path / topic, [Skill("tasks", "For tasks.", topic, metadata={"shaped-by": topic})])
        for topic in ("billing", "legal")
    ]
    assert [export_skills(run, project) for run in runs * 2] == [
        [project / "tasks"],
        [project / "tasks-2"],
    ] * 2
    assert [skill.body for skill in load_skills(project)] == ["billing", "legal"]


def test_two_agents_that_share_a_folder_get_one_export(out, project):
    (project / ".agents").mkdir(parents=True)
    (project / ".claude").symlink_to(".agents")
    (folder,) = export_skills(finished_run(out, [SKILL]), project, ["codex", "claude-code"])
    assert load_skills(folder) == (SKILL,)


def test_the_hand_written_skill_that_a_run_began_from_is_updated(out, project):
    text = "---\r\nname: brief # Ada's\r\ndescription: Be brief.\r\n---\r\nBe brief.\r\n"
    folder = write_files(project / "team" / "short", {"SKILL.md": text, ".git/HEAD": "ref"})
    (start,) = load_skills(folder)
    finished_run(out, [replace(start, body="Be brief.\nUse one word.")], before=[start])
    assert export_skills(out, project) == [folder]
    assert {path: data for path, (data, _) in files_in(folder).items()} == {
        "SKILL.md": f"{text}Use one word.\r\n".encode(),
        ".git/HEAD": b"ref",
    }
