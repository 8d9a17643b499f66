import runpy
from pathlib import Path

from tests.training.demonstrations import TASKS, solver


def test_the_example_runs_every_stage(base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/training.py"))["main"]
    main.__globals__.update(STUDENT=base, REPLY_TOKENS=2)
    main([solver("plain", ""), solver("wordy", " && echo ok")], TASKS)
    assert capsys.readouterr().out.count("unproven: 0.0% -> 0.0% on 4 held-out tasks") == 2
