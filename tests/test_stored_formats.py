"""What a release has stored must open whole in every later one. Never regenerate these fixtures.

`format-1` is a scripted `learn` on the tasks beside it, moved here.
"""

import shutil
from pathlib import Path

import pytest

from openclaw_skill import Library, Result, RunStore, evaluate, load_skills, report
from openclaw_skill.graphs.csts import load_trees
from openclaw_skill.skills.folder import is_unchanged_export
from tests.support.learnable import learner


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "moved")


def test_a_run_opens_whole(stored):
    result = Result.load(stored / "run")
    assert (result.baseline, result.score, result.verdict) == (0, 1, "improved")
    assert load_skills(stored / "run" / "skills") == result.skills
    assert is_unchanged_export(stored / "run" / "skills" / result.skills[0].name)
    with RunStore(stored / "run") as store:
        rollouts = list(store.rollouts())
        assert len(rollouts) == result.usage["rollouts"]
        assert all(store.messages(rollout.key)[0].text.startswith("Say word") for rollout in rollouts)
        assert [tree.status for tree in load_trees(store)] == ["verified"]
    assert "improved" in report(stored / "run").read_text(encoding="utf-8")


def test_its_rollouts_are_not_paid_for_again(stored):
    model = learner("small")
    result = evaluate(
        stored / "tasks", model, skills=stored / "run" / "skills", out=stored / "run", reuse=True
    )
    assert (result.score, model.calls) == (1, [])


def test_a_library_opens_whole(stored):
    library = Library(stored / "library")
    assert [skill.body for skill in library.skills()] == [s.body for s in Result.load(stored / "run").skills]
    assert library.history()[0].provenance == {"run": "run"}
