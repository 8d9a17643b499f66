from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from openclaw_skill import evaluate
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks import Number, Subtask, Task, Turn, load_tasks
from tests.support.models import Scripted


@asynccontextmanager
async def game():
    yield


def test_texts_stand_for_turns_and_subtasks(out):
    task = Task("Hello", "Again", followups=["Again"], subtasks=["Greet"])
    same = Task("Hello", "Again", followups=[Turn("Again")], subtasks=[Subtask("Greet")])
    assert fingerprint(task) == fingerprint(same)
    assert Task("Hello", followups="Again").followups == (Turn("Again"),)
    assert evaluate([task], Scripted(script=lambda messages: messages[-1].text), out=out).score == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("prompt", [{"role": "user", "content": "Hi"}]),
        ("followups", [{"text": "Hi"}]),
        ("followups", [" "]),
        ("subtasks", [1]),
        ("verifier", "number"),
        ("verifier", Number),
        ("files", ["a.txt"]),
        ("files", {"a.txt": Path("a.txt")}),
        ("setup", ["ls", "-l"]),
        ("tools", [print]),
        ("pictures", [b"\x89PNG"]),
        ("environment", game()),
        ("environment", "shop"),
        ("max_turns", 0),
        ("timeout", "60"),
        ("timeout", float("nan")),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_bad_field_is_refused_when_the_task_is_made(field, value):
    with pytest.raises(InputError, match=f"{field} must be"):
        Task(**{"prompt": "Hi", field: value})


def test_tasks_that_differ_only_after_their_prompt_need_no_ids():
    tasks = [Task("I want a refund.", followups=[f"Order {n}"]) for n in range(3)]
    assert len({task.id for task in load_tasks(tasks)}) == 3
    with pytest.raises(InputError, match="2 tasks have the id"):
        load_tasks([*tasks, tasks[0]])
