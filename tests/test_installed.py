"""The package as users get it: outside the checkout, with nothing but what the wheel holds."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import ROOT, blocks, name_branch
from tests.support.server import ModelServer

TUTORIAL = "docs/tutorial.md"
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def files_of(folder):
    paths = (folder / "openclaw_skill").rglob("*")
    return {path.relative_to(folder) for path in paths if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_tutorial(source, tmp_path):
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

    # The first blocks install it and choose a model.
    steps = [
        block for block in blocks(TUTORIAL, "sh") if not block.startswith(("python3 -m venv", "export "))
    ]
    (tmp_path / "app.py").write_text(*blocks(TUTORIAL, "python"))
    programs = os.pathsep.join([str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    with ModelServer(name_branch) as server:
        settings = {**os.environ, "PYTHONPATH": str(site), "PATH": programs, "MODEL": server.spec()}
        printed = subprocess.check_output(
            ["bash", "-ec", "".join(steps)], cwd=tmp_path, env=settings, text=True
        )
    rows, *_, answer = blocks(TUTORIAL, "text")
    assert rows in printed and printed.endswith(answer)
    assert "improved: 0.0% -> 100.0% on 36 held-out tasks" in printed
    assert "shop/" in (tmp_path / "runs/optimize/report.html").read_text(encoding="utf-8")
