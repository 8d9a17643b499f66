import runpy
from pathlib import Path

from tests.training.demonstrations import TASKS, solver


def test_the_example_runs_every_stage(base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/training.py"))["main"]
    main.__globals__.update(STUDENT=base, REPLY_TOKENS=2)
    main([solver("plain", ""), solver("wordy", " && echo ok")], TASKS)
    stages = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert stages == ["base", "SFT", "SFT + CSRL"]
