"""Logs in Claude Code's form, written directly. tests/mining/test_programs.py has the real programs'."""

import json
from datetime import UTC, datetime, timedelta
from zlib import crc32

ROOT = "/home/ada/shop"


def bash(command, output="", failed=False):
    return "Bash", {"command": command}, output, failed


def read(path, text):
    numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), 1))
    return "Read", {"file_path": f"{ROOT}/{path}"}, numbered, False


def write(path, text):
    return "Write", {"file_path": f"{ROOT}/{path}", "content": text}, "File created successfully", False


def edit(path, old, new):
    return "Edit", {"file_path": f"{ROOT}/{path}", "old_string": old, "new_string": new}, "Updated", False


def records(session, turns):
    """Each turn is the user's words, any calls, and the reply or None."""
    start = datetime(2025, 3, 1, tzinfo=UTC) + timedelta(seconds=crc32(session.encode()) % 10**6)
    for number, (said, *calls, reply) in enumerate(turns):
        time = (start + timedelta(minutes=number)).isoformat()
        common = {"sessionId": session, "cwd": ROOT, "version": "2.1.358", "timestamp": time}
        messages = [("user", said)]
        for name, args, output, failed in calls:
            call = f"call{len(messages)}"
            result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed}
            use = {"type": "tool_use", "id": call, "name": name, "input": args}
            messages += [("assistant", [use]), ("user", [result])]
        messages += [("assistant", [{"type": "text", "text": reply}])] if reply else []
        yield from (common | {"type": role, "message": {"role": role, "content": c}} for role, c in messages)


def write_log(folder, session, *turns):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{session}.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records(session, turns)))
    return path


def rows_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
