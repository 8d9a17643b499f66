import subprocess
import sys
from pathlib import Path

from openclaw_skill import Result
from tests.support.learnable import reply, write_tasks
from tests.support.server import ModelServer, Raw, request_text

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_method.py"


def respond(request):
    text = request_text(request)
    return (
        "```\nReply with just the word, as ann@example.com asks.\n```" if "Feedback" in text else reply(text)
    )


def test_gepa_runs_within_our_budget_resumes_and_gets_a_verdict_and_a_report(tmp_path):
    with ModelServer(lambda request: Raw(401) if len(server.requests) > 20 else respond(request)) as server:
        command = [sys.executable, EXAMPLE, write_tasks(tmp_path / "words.csv"), server.spec(), "100"]
        assert "401" in subprocess.run(command, cwd=tmp_path, text=True, capture_output=True).stderr
        server.script = respond
        done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    result = Result.load(tmp_path / "runs" / "gepa")
    assert (result.verdict, result.baseline, result.score) == ("improved", 0, 1)
    assert result.usage["rollouts"] <= 100 and result.usage["reused"] > 0
    assert (
        result.skills[0].body.startswith("Reply with just the word") and "ann@" not in result.skills[0].body
    )
    assert "selection score" in (result.out / "report.html").read_text().lower().replace("_", " ")
    assert len(EXAMPLE.read_text().splitlines()) < 100
