"""Shorthand for the tests of conversations and tool calls."""

import json

from openclaw_skill import RunStore, evaluate
from openclaw_skill.tasks import Task


def attempt_once(out, task: Task, model=None, **options):
    """The rollout and its stored transcript."""
    evaluate([task], model, out=out, **options)
    with RunStore(out) as store:
        (rollout,) = store.rollouts(job_only=True)
        return rollout, store.messages(rollout.key)


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def calls_in(messages):
    return [call["name"] for message in messages for call in getattr(message, "tool_calls", ())]
