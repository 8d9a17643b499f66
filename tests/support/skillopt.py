"""A small world for SkillOpt: a task is solved when the skill says "use <its topic>", and holds no poison."""

import json
import re

from openclaw_skill.rollouts import RunStore
from openclaw_skill.tasks import Task, TaskSet
from tests.support.models import Scripted, text_of

TOPICS = ("amber", "birch", "cedar", "delta")
KINDS = {
    "requests were made of a system": "facts",
    "never has to guess a name": "facts",
    "what its tools can reach": "survey",
    "Here are failed tries": "contrast",
    "nearly the same code": "script",
    "Which line did it mean": "anchor",
    "Tidy these notes": "consolidate",
    "Name the guide": "describe",
    "The agent failed": "failures",
    "The agent solved": "successes",
    "wrong replies": "rule",
    "Several analysts": "merge",
    "Two patches": "merge_sides",
    "Choose ": "rank",
    "Rewrite SKILL.md": "rewrite",
    "lasting guidance": "slow_update",
    "notes to yourself": "meta",
}


def is_right(attempt):
    return attempt.answer == "right"


def make_tasks(train=8, val=8, test=12, topics=TOPICS):
    def split(name, count):
        prompts = (f"Job {name}-{n} about {topics[n % len(topics)]}" for n in range(count))
        return [Task(prompt, id=prompt.split()[1], verifier=is_right) for prompt in prompts]

    return TaskSet(split("train", train), split("val", val), split("test", test), name="jobs")


def answer(text):
    topic = re.search(r"Job \S+ about (\w+)", text)[1]
    return "right" if f"use {topic}" in text and "poison" not in text else "wrong"


def kind_of(prompt):
    return next(kind for words, kind in KINDS.items() if words in prompt)


def appends(*texts):
    return {"analysis": "a rule is missing", "edits": [{"op": "append", "text": text} for text in texts]}


def topics_in(prompt):
    return list(dict.fromkeys(re.findall(r"about (\w+)", prompt)))


def propose(prompt, **replies):
    """A sensible reply to each kind of prompt, unless `replies` has a value or a function for it."""
    kind = kind_of(prompt)
    if kind in replies:
        reply = replies[kind](prompt) if callable(replies[kind]) else replies[kind]
    elif kind == "failures":
        reply = appends(*(f"use {topic}" for topic in topics_in(prompt)[: (prompt.count("<case>") + 1) // 2]))
    elif kind == "facts":
        reply = "- There is nothing to add."
    elif kind == "survey":
        reply = {"names": []}
    elif kind == "rule":
        reply = re.search(r'starting with "(.*?)"', prompt)[1] + " with care."
    else:
        patches = prompt.partition("<patch>")[2]
        texts = dict.fromkeys(re.findall(r'"text": "(.*?)"', patches))
        reply = {**appends(*texts), "best": [1, 2, 3, 4], "text": f"{kind} text"}
    return reply if isinstance(reply, str) else json.dumps(reply)


def target():
    return Scripted(script=lambda messages: answer(text_of(messages)), model="target")


def optimizer(**replies):
    return Scripted(script=lambda messages: propose(messages[0].text, **replies), model="optimizer")


def prompts(model, kind):
    return [call[0].text for call in model.calls if kind_of(call[0].text) == kind]


def records(out, kind):
    with RunStore(out) as store:
        return list(store.records(kind).values())


def decisions(out):
    return [(update["stage"], update["decision"]) for update in records(out, "update")[1:]]
