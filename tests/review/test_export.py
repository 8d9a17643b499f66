import json

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from typer import Typer
from typer.testing import CliRunner

from openclaw_skill.cli.export import export
from openclaw_skill.errors import InputError
from openclaw_skill.review.export import export_skills
from openclaw_skill.skills import Skill, load_skills
from tests.support.exports import finished_run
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
