import runpy
from pathlib import Path

from openclaw_skill import Library, generate_tasks, load_skills
from tests.support.search import shell_model
from tests.support.solutions import SOLUTIONS

EXAMPLE = Path(__file__).parents[2] / "examples" / "multi_model_search.py"


def test_a_second_run_reuses_the_first_runs_library(tmp_path, monkeypatch, capsys):
    tasks = [task for seed in (0, 1) for task in generate_tasks(["logs", "config"], train=2, seed=seed).train]
    models = {"student": shell_model("student", tasks), "expert": shell_model("expert", tasks, SOLUTIONS)}
    monkeypatch.setattr("openclaw_skill.models.spec._from_spec", models.get)
    monkeypatch.chdir(tmp_path)
    for seed, origin in [("0", "example"), ("1", "library")]:
        monkeypatch.setattr("sys.argv", ["", "--model", "student", "--model", "expert", "--seed", seed])
        runpy.run_path(str(EXAMPLE))
        assert capsys.readouterr().out.count(f": {origin}, by") == 8
    assert load_skills("skills") == Library("runs/library").skills()
