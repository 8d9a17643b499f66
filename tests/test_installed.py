"""The package as users get it: outside the checkout, with nothing but what the wheel holds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from openclaw_skill.skills import load_skills
from tests.support.learnable import reply, write_tasks
from tests.support.server import ModelServer, request_text

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def files_of(folder):
    paths = (folder / "openclaw_skill").rglob("*")
    return {path.relative_to(folder) for path in paths if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_optimizes_a_skill(source, tmp_path):
    site = tmp_path / "site"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT], check=True)
        requirement = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement], check=True)
    if source == "wheel":
        assert files_of(site) == files_of(ROOT), "prompts and templates must ship too"

    with ModelServer(lambda request: reply(request_text(request))) as server:
        arguments = ["optimize", write_tasks(tmp_path / "tasks.csv"), "--model", server.spec(), "--json"]
        printed = subprocess.check_output(
            [site / "bin" / "openclaw-skill", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(site)},
        )
    result = json.loads(printed)
    assert (result["baseline"], result["score"], result["verdict"]) == (0, 1, "improved")
    assert load_skills(tmp_path / result["skills"])[0].body
