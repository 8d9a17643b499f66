"""From a hand-written skill, through a real run, and back to its folder."""

import subprocess
import sys

import pytest

from openclaw_skill.graphs.skillopt.optimization import aoptimize
from openclaw_skill.review.export import export_skills
from openclaw_skill.skills import load_skills
from tests.support.exports import files_in, write_files
from tests.support.skillopt import make_tasks, optimizer, target

TEXT = "---\r\n# Ada\r\ndescription: 'Jobs'\r\nname: jobs\r\ncontext: fork\r\n---\r\n\r\nSee notes.md.\r\n"
FILES = {"SKILL.md": TEXT, "notes.md": "Be kind.", ".git/HEAD": "ref", "evals/evals.json": '["the-answer"]'}
SAVE = "import sys; from openclaw_skill import Result; Result.load(sys.argv[1]).skills.save(sys.argv[2])"


@pytest.mark.parametrize("way", ["save", "export", "another process"])
async def test_the_skill_that_a_run_began_from_gains_only_the_learned_lines(out, tmp_path, way):
    root, model, teacher = tmp_path / "skills", target(), optimizer()
    before = files_in(folder := write_files(root / "team" / "work", FILES))
    result = await aoptimize(make_tasks(), model, optimizer=teacher, skill=folder, out=out)
    assert result.verdict == "improved"
    seen = str([model.calls, teacher.calls])
    assert "notes.md" in seen and "evals" not in seen and "the-answer" not in seen

    if way == "save":
        result.skills.save(root)
    elif way == "export":
        export_skills(out, root)
    else:
        subprocess.run([sys.executable, "-c", SAVE, out, root], check=True)
    after = files_in(folder)
    assert load_skills(root) == result.skills
    assert after.pop("SKILL.md")[0].startswith(before.pop("SKILL.md")[0] + b"\r\n")
    assert after == before


async def test_a_run_folder_holds_its_latest_skill_under_its_own_name(out, tmp_path):
    for text in (TEXT, TEXT.replace("See notes.md.", "Another skill.")):
        folder = write_files(tmp_path / "jobs", {"SKILL.md": text})
        result = await aoptimize(make_tasks(), target(), optimizer=optimizer(), skill=folder, out=out)
        assert load_skills(out / "skills") == result.skills
    assert [path.name for path in (out / "skills").iterdir()] == ["jobs"]
