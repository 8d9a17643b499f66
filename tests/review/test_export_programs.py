"""What we save, as the real programs read it. They come from the install that AGENT_CLIS names."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from langchain_openai import ChatOpenAI

from openclaw_skill.agents.outside import outside_agent
from openclaw_skill.review.export import export_skills
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.skills import SkillSet, load_skills
from openclaw_skill.skills.provenance import shaped_by
from openclaw_skill.tasks import Task
from tests.support.exports import files_in, finished_run, write_files
from tests.support.models import IMPATIENT
from tests.support.server import ModelServer, request_text

pytestmark = pytest.mark.skipif(
    "AGENT_CLIS" not in os.environ, reason="the agent programs are not installed: AGENT_CLIS is not set"
)
REQUIRES = 'metadata:\n  {\n    "openclaw": { "requires": { "bins": ["%s"] } },\n  }'
MANUAL = "disable-model-invocation: true"


def trained(skills):
    return SkillSet(shaped_by(replace(skill, body=f"{skill.body}\n\nLearned."), ["mark"]) for skill in skills)


def hand_written(name, entry=""):
    return {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: Ship it.\n{entry}\n---\n\nShip it.\n"}


@pytest.mark.parametrize(
    ("name", "limited"),
    [
        ("claude-code", hand_written("limited-one", MANUAL)),
        (
            "openclaw",
            hand_written("limited-one", REQUIRES % "no-such-program") | hand_written("limited-two", MANUAL),
        ),
        (
            "codex",
            hand_written("limited-one")
            | {"limited-one/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"},
        ),
    ],
)
async def test_an_exported_skill_keeps_its_authors_limits(name, limited, tmp_path, out, monkeypatch):
    mine = write_files(tmp_path / "mine", limited | hand_written("offered-one", REQUIRES % "sh"))
    export_skills(finished_run(tmp_path / "learned", trained(load_skills(mine))), tmp_path / "project", name)
    files = {path: data for path, (data, _) in files_in(tmp_path / "project").items()}
    assert any("limited-one/SKILL.md" in path for path in files)

    with ModelServer(lambda _: "Hello.") as server:
        with monkeypatch.context() as patch:
            patch.setenv("PATH", os.environ["AGENT_CLIS"])
            model = ChatOpenAI(model="m", base_url=server.url, api_key="dummy", use_responses_api=False)
            agent = outside_agent(name, model)
        async with Run(out, patience=IMPATIENT, concurrency=1) as run:
            await run.rollouts([Request(Task("Say hello.", "Hello.", files=files), agent, [])])
    shown = request_text(server.requests[0])
    assert "offered-one" in shown
    assert "limited-" not in shown


def test_openclaws_own_skills_change_only_by_what_is_learned(tmp_path):
    bundled = Path(shutil.which("openclaw", path=os.environ["AGENT_CLIS"])).resolve().parent / "skills"
    root = shutil.copytree(bundled, tmp_path / "skills")
    before, skills = files_in(root), load_skills(root)
    assert len(skills) > 40
    copies = files_in(skills.save(tmp_path / "copies"))
    assert copies.items() <= before.items() and len(copies) >= len(skills)

    after = files_in(trained(skills).save(root))
    assert {
        path: (data.replace(b"\n\nLearned.", b""), mode) for path, (data, mode) in after.items()
    } == before
    assert sum(b"\n\nLearned." in data for data, _ in after.values()) == len(skills)
