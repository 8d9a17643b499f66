"""Demonstrations, a scripted search, and rewards that a tiny model can earn."""

import zlib
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

from openclaw_skill.tasks import Task
from openclaw_skill.tasks.generated import generate_tasks
from openclaw_skill.tools import tool_schemas
from tests.support.models import Scripted, tool_call
from tests.support.solutions import solution

TASKS = generate_tasks("text", train=2, val=0, test=4)
QUICK = {
    "batch_size": 2,
    "rollouts_per_skill": 2,
    "max_reply_tokens": 3,
    "learning_rate": 0.01,
    "temperature": 0.8,
    "bf16": False,
    "final_test": False,
}


def demonstration(word="apple", tools=("exec",)):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "exec", "arguments": {"command": f"echo {word}"}},
    }
    messages = [
        {"role": "user", "content": f"Print {word}."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "OBSERVED"},
        {"role": "assistant", "content": "Done."},
    ]
    return {"messages": messages, "tools": tool_schemas(tools)}


EXAMPLES = [demonstration(word) for word in ("apple", "fig", "plum", "a long name of a fruit", "lime")]


def solver(name, flourish):
    commands = {step.prompt: solution(task, step.name) for task in TASKS for step in task.subtasks}

    def script(messages):
        if messages[-1].type == "tool":
            return "Done."
        for prompt, command in commands.items():
            if messages[-1].text.endswith(prompt):
                return tool_call("exec", command=command + flourish)
        return '{"clarity": 5, "executability": 5, "completeness": 5, "relevance": 5}'

    return Scripted(script=script, model=name)


def arbitrary(attempt):
    return zlib.crc32(attempt.messages[-1].text.encode()) % 100 / 100  # a cut-off reply is no answer


@asynccontextmanager
async def _nothing():
    yield SimpleNamespace(tools=[])


def scored(prompt, verifier=arbitrary):
    """A task whose verifier is asked even about a reply that was cut off, since it has an environment."""
    return Task(prompt, id=prompt, verifier=verifier, environment=_nothing)


def rewarded_by(verifier):
    return [replace(task, subtasks=[replace(s, verifier=verifier) for s in task.subtasks]) for task in TASKS]
