"""`--name`."""

import pytest
from typer.testing import CliRunner

from openclaw_skill import InputError, Skill, learn, load_skills, optimize, search, skill_agent
from openclaw_skill.cli.app import app
from openclaw_skill.graphs.naming import named
from tests.support import learnable
from tests.support.server import ModelServer, request_text

OLD = Skill("old", "An old skill.", "Be brief.")


@pytest.fixture
def tasks(tmp_path):
    return learnable.write_tasks(tmp_path / "tasks.csv", range(20))


def test_the_new_skill_is_saved_under_the_name(tasks, out):
    with ModelServer(lambda request: learnable.reply(request_text(request))) as server:
        command = ["optimize", str(tasks), "--model", f"m@{server.url}", "--name", "echo", "--out", str(out)]
        assert CliRunner().invoke(app, command).exit_code == 0
    assert [skill.name for skill in load_skills(out / "skills")] == ["echo"]


@pytest.mark.parametrize("command", [learn, search])
def test_the_other_learners_take_it_too(tmp_path, out, command):
    tasks = learnable.write_tasks(tmp_path / "tasks.csv", range(20 if command is learn else 2))
    names = [skill.name for skill in command(tasks, learnable.learner(), name="echo", out=out).skills]
    assert names and all(name.startswith("echo") for name in names)


def test_several_skills_get_it_ahead_of_their_own_names():
    skills = [OLD, Skill("shop-old", "Another.", "Be kind.")]
    assert [skill.name for skill in named(skills, "shop")] == ["shop-old", "shop-old-2"]


def test_a_name_that_cannot_be_kept_is_refused(tasks, out):
    model = learnable.learner()
    for options, cause in [
        ({"name": "My Skill"}, "try 'my-skill'"),
        ({"name": "new", "skill": OLD}, "keeps its own"),
        ({"name": "old", "agent": skill_agent(model, skills=[OLD])}, "already has a skill named old"),
    ]:
        with pytest.raises(InputError, match=cause):
            optimize(tasks, model, out=out, **options)
