"""The tau-bench adapter, on a small made-up checkout of the same shape."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.server import ModelServer, request_text

EXAMPLE = Path(__file__).parents[2] / "examples" / "tau_retail.py"
TASKS = """
from types import SimpleNamespace as Row
def row(goal, outputs=()):
    return Row(instruction=goal, actions=[Row(name="cancel", kwargs={"order": "a"})], outputs=list(outputs))
TASKS_TRAIN = TASKS_DEV = []
TASKS_TEST = [row("Cancel a."), row("Cancel a!", ["1200"]), row("Cancel a?", ["99"]), row("Cancel b.")]
"""
TOOLS = """
class Cancel:
    def invoke(data, order):
        data["orders"][order] = "cancelled"
        return "ok"
    def get_info():
        schema = {"type": "object", "properties": {"order": {"type": "string"}}}
        return {"function": {"name": "cancel", "description": "Cancel.", "parameters": schema}}
ALL_TOOLS = [Cancel]
"""
FILES = {
    "__init__.py": "import litellm",
    "wiki.py": "WIKI = 'The policy.'",
    "data.py": "def load_data(): return {'orders': {'a': 'pending', 'b': 'pending'}}",
    "tools.py": TOOLS,
    **{f"tasks_{split}.py": TASKS for split in ("train", "dev", "test")},
}


def script(request):
    text, last = request_text(request), request["messages"][-1]
    if "You are a user" in text:
        return "###STOP###" if "Agent:" in text else text.partition("Your goal: ")[2][:8]
    assert "The policy." in text
    function = {"name": "cancel", "arguments": json.dumps({"order": last["content"][-1]})}
    call = {"id": "call", "type": "function", "function": function}
    return "You get $1,200." if last["role"] == "tool" else {"tool_calls": [call]}


def test_the_database_and_the_outputs_are_both_checked(tmp_path):
    (folder := tmp_path / "checkout/tau_bench/envs/retail").mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with ModelServer(script) as server:
        command = [sys.executable, EXAMPLE, "checkout", "--model", server.spec()]
        ran = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert "50.0% on 4 tasks" in ran.stdout, ran.stderr
