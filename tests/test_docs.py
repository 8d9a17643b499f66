"""Every ```python block of the manual runs, and every link in it leads somewhere."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest

from openclaw_skill.skills import Skill, SkillSet
from tests.support.learnable import learner, write_tasks

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def samples(name):
    return re.findall(r"^```python\n(.*?)^```", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", list(filter(samples, PAGES)))
def test_samples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks").mkdir()
    write_tasks(Path("tasks.csv"))
    for start, split in enumerate(["train", "val", "test"]):
        write_tasks(Path("tasks", f"{split}.csv"), range(start, 36, 3))
    SkillSet([Skill("brief", "Use for every request.", "Reply with just the word.")]).save("skills")
    namespace = {"__name__": "docs", **{role: learner(role) for role in ("model", "small", "large")}}
    for sample in samples(name):
        result = eval(compile(sample, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
        if inspect.iscoroutine(result):
            asyncio.run(result)
    assert len(namespace) > 5, "the samples define nothing"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    prose = re.sub(r"```.*?```|`[^`]*`", "", PAGES[name].read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []
