import runpy
from pathlib import Path

from openclaw_skill import load_skills, report
from tests.support.models import Scripted, text_of
from tests.support.skillopt import appends, propose

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_proposer.py"


def reply(messages):
    last = messages[-1].text
    if "what should be checked" in last:
        return "give the double."
    if last.startswith("Number"):
        return str(2 * int(last.split()[1])) if "give the double" in text_of(messages) else "no idea"
    return propose(last, failures=appends("be nice"))


def test_the_style_of_the_example_wins_where_ours_do_not(tmp_path, monkeypatch, capsys):
    (tmp_path / "sums.csv").write_text(
        "question,answer\n" + "".join(f"Number {n},{2 * n}\n" for n in range(60))
    )
    monkeypatch.setattr("openclaw_skill.models.spec._from_spec", lambda _: Scripted(script=reply))
    monkeypatch.setattr("sys.argv", ["", "sums.csv", "model"])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLE))
    assert "improved" in capsys.readouterr().out
    assert load_skills("runs/checklist/skills")[0].body == "Before you reply: give the double."
    assert '<span class="chip">checklist</span>' in report("runs/checklist").read_text(encoding="utf-8")
    assert len(EXAMPLE.read_text().splitlines()) < 30
