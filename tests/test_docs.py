"""The manual's Python runs, its commands exist, and its links lead somewhere.

test_installed.py runs the tutorial.
"""

import ast
import asyncio
import inspect
import re
import shlex
from pathlib import Path

import pytest
from typer import Context
from typer.main import get_command

from openclaw_skill.cli.app import app
from openclaw_skill.skills import Skill, SkillSet
from tests.support.learnable import learner, write_tasks
from tests.support.manual import ROOT, blocks, name_branch
from tests.support.server import ModelServer

PAGES = {
    str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
STAND_ALONE = ("README.md", "docs/tutorial.md")  # they use no name that a test defines
GUIDES = [name for name in PAGES if name.startswith("docs/guides/")]


def test_the_readmes_example_runs_as_pasted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    [example] = blocks("README.md", "python")
    with ModelServer(name_branch) as server:
        exec(re.sub(r"local:[\w/-]+", server.spec(), example), {})
    printed = capsys.readouterr().out.splitlines()
    assert printed[0].startswith("improved: 0.0% -> 100.0%")
    assert printed[-1] == example.split()[-1] and Path(printed[-2]).is_file()


@pytest.mark.parametrize("name", GUIDES)
def test_a_guides_commands_parse(name):
    lines = "".join(blocks(name, "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("openclaw-skill ")]
    assert commands
    for words in commands:
        context = Context(command := get_command(app))
        while hasattr(command, "commands"):
            command = command.commands[word := words.pop(0)]
            context = Context(command, context, word)
        command.parse_args(context, words)


@pytest.mark.parametrize("name", [n for n in PAGES if n not in STAND_ALONE and blocks(n, "python")])
def test_samples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks").mkdir()
    write_tasks(Path("tasks.csv"))
    for start, split in enumerate(["train", "val", "test"]):
        write_tasks(Path("tasks", f"{split}.csv"), range(start, 36, 3))
    SkillSet([Skill("brief", "Use for every request.", "Reply with just the word.")]).save("skills")
    namespace = {"__name__": "docs", **{role: learner(role) for role in ("model", "small", "large")}}
    for sample in blocks(name, "python"):
        result = eval(compile(sample, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
        if inspect.iscoroutine(result):
            asyncio.run(result)
    assert len(namespace) > 5, "the samples define nothing"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    prose = re.sub(r"```.*?```|`[^`]*`", "", PAGES[name].read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []
