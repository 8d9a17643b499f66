"""Logs that the real programs write, from the install that AGENT_CLIS names."""

import os
from collections import Counter

import pytest

from openclaw_skill import atasks
from openclaw_skill.mining.logs import read_logs
from tests.support.models import tool_call as call
from tests.support.real_logs import conversation
from tests.support.written_logs import rows_in

pytestmark = pytest.mark.skipif(
    "AGENT_CLIS" not in os.environ, reason="the agent programs are not installed: AGENT_CLIS is not set"
)
KEY = "sk-proj-" + "a1B2c3D4" * 4
# Large enough for OpenClaw to compress it in its log.
FILES = {"a.csv": "name,n\nbob,2\n\nann,1\n", "notes.txt": "".join(f"Line {n} of it\n" for n in range(520))}
ASKED = ["Sum a.csv into out.txt", "No, labels are always in capitals."]
PATCH = "*** Begin Patch\n*** Update File: out.txt\n@@\n-total 3\n+TOTAL 3\n*** End Patch"
CALLS = {
    "claude-code": [
        call("Read", file_path="/workspace/a.csv"),
        call("Read", file_path="/workspace/notes.txt"),
        call("Bash", command=f"KEY={KEY} cat nothing"),
        call("Bash", command="echo total 3 > out.txt"),
        call("Read", file_path="/workspace/out.txt"),
        call(
            "Edit", file_path="/workspace/out.txt", old_string="total", new_string="TOTAL", replace_all=True
        ),
    ],
    "codex": [
        call("exec_command", cmd="nl -ba a.csv | sed -n '1,200p'"),
        call("exec_command", cmd="cat notes.txt"),
        call("exec_command", cmd=f"KEY={KEY} cat nothing"),
        call("exec_command", cmd="echo total 3 > out.txt", workdir="/workspace"),
        call("exec_command", cmd="cat out.txt"),
        call("exec_command", cmd=f"apply_patch <<'EOF'\n{PATCH}\nEOF"),
    ],
    "openclaw": [
        call("read", path="a.csv"),
        call("read", path="notes.txt"),
        call("exec", command=f"KEY={KEY} cat nothing"),
        call("write", path="out.txt", content="total 3\n"),
        call("read", path="out.txt"),
        call("edit", path="out.txt", edits=[{"oldText": "total", "newText": "TOTAL"}]),
    ],
}


@pytest.mark.parametrize("name", CALLS)
async def test_every_turn_and_call_is_read_and_becomes_a_task(name, tmp_path, out):
    logs, file = tmp_path / "logs", tmp_path / "tasks.jsonl"
    replies = iter([*CALLS[name][:4], "Summed.", *CALLS[name][4:], "Mended."])

    async def model(_):
        return next(replies)

    async with conversation(name, FILES, logs) as say:
        for text in ASKED:
            await say(text, model)
    before = sorted(logs.rglob("*"))

    (found,) = read_logs(logs, skipped := Counter())
    first, second = found.exchanges()
    assert [(one.said, one.reply) for one in (first, second)] == [
        (ASKED[0], "Summed."),
        (ASKED[1], "Mended."),
    ]
    assert [action.failed for action in first.actions] == [False, False, True, False]
    assert [action.result.strip() for action in second.actions][:-1] == ["total 3"]
    assert skipped == {}

    result = await atasks(from_logs=logs, out=file, run=out)
    (row,) = rows_in(file)
    assert result.read == {"conversations": 1, "turns": 2, "tool_calls": 6}
    assert row["files"] == FILES and row["source"].startswith(f"{name}:") and "TOTAL" in row["check"]
    assert not any(KEY.encode() in path.read_bytes() for path in (file, *out.rglob("*")) if path.is_file())
    assert sorted(logs.rglob("*")) == before
