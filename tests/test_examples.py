"""Every example runs offline, as `python examples/NAME.py MODEL_SPEC`.

One that needs more than a model has a test of its own, which names its file.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.learnable import reply
from tests.support.server import ModelServer, request_text

TESTS = Path(__file__).parent
ELSEWHERE = "".join(path.read_text() for path in TESTS.rglob("test_*.py") if path != Path(__file__))
EXAMPLES = [path for path in sorted(TESTS.parent.glob("examples/*.py")) if f'{path.name}"' not in ELSEWHERE]
EXPECTED = {
    "middleware.py": ["{'refunds': "],
    "node_in_graph.py": ["urgent: False, skills: {'delivery': ", "urgent: True, skills: {'refunds': "],
    "optimize_own_graph.py": ["improved: 0.0% -> 100.0%", "'} lantern"],
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_it_runs(example, tmp_path):
    assert "MODEL_SPEC" in example.read_text(), "it takes no model spec, so it needs a test of its own"
    with ModelServer(lambda request: reply(request_text(request)), models=("m", "small", "large")) as server:
        command = [sys.executable, example, server.spec()]
        result = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout and server.requests
    for text in EXPECTED.get(example.name, ()):
        assert text in result.stdout
