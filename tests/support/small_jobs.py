"""A small scripted `optimize` and `search`, for tests that read a run. `mark` enters all their text."""

import json
import re

from openclaw_skill import Subtask, Task, TaskSet, optimize
from openclaw_skill.graphs.csts import search
from tests.support.models import Scripted, text_of

RULE = "Reply in capitals."


def optimized(out, mark="", **options):
    """The first edit fixes 9 test tasks and breaks 1. The second does harm."""

    def tasks(split, count):
        words = [f"{split}{number}" for number in range(count)]
        return [Task(f"{mark} Say {w}", id=w, verifier=_in_capitals(not w.endswith("0"))) for w in words]

    def target(messages):
        skill, word = text_of(messages[:-1]), messages[-1].text.split()[-1]
        return "" if "Say nothing" in skill else word.upper() if RULE in skill else word

    def optimizer(messages):
        tried = any(RULE in text_of(call) for call in student.calls)
        text = f"{'Say nothing.' if tried else RULE} {mark}"
        return json.dumps(
            {"analysis": mark, "edits": [{"op": "append", "text": text}], "best": [1], "text": text}
        )

    splits = TaskSet(tasks("train", 8), tasks("val", 4), tasks("test", 10))
    student, writer = Scripted(script=target), Scripted(script=optimizer, model="writer")
    settings = {"epochs": 2}
    return optimize(
        splits,
        student,
        optimizer=writer,
        preset="paper",
        settings=settings,
        out=out,
        **options,
    )


def _in_capitals(wanted):
    return lambda attempt: bool(attempt.answer) and attempt.answer.isupper() == wanted


def searched(out, mark="", job=search, count=2, **options):
    """Two steps. The strong model always does them, and the weak one only when it has a skill."""

    def player(name):
        def script(messages):
            text = text_of(messages)
            if "clarity" in text:
                return json.dumps(dict.fromkeys(["clarity", "executability", "completeness", "relevance"], 4))
            if "recovery:" in text and "JSON" in text:
                parts = dict.fromkeys(
                    ["context", "inputs", "outputs", "verification", "recovery"], f"- {mark}"
                )
                return json.dumps({**parts, "actions": ["Say done" if "done" in text else "Try again"]})
            if "JSON" in text:
                return json.dumps({"edits": []})
            return "done" if name == "strong" or re.search("Say done|Example request", text) else "no idea"

        return Scripted(script=script, model=f"{name}{mark}")

    def task(number):
        steps = [
            Subtask(f"{verb} box {number} {mark}.", _is_done, f"{verb}{mark}") for verb in ("Open", "Shut")
        ]
        prompt = " ".join(step.prompt for step in steps)
        return Task(prompt, id=f"box-{number}", family="boxes", subtasks=steps, verifier=_is_done)

    tasks = list(map(task, range(3 * count)))
    splits = TaskSet(tasks[::3], tasks[1::3], tasks[2::3])
    return job(splits, [player("weak"), player("strong")], out=out, **options)


def _is_done(attempt):
    return [message.text for message in attempt.messages if message.type == "ai"][-1:] == ["done"]
