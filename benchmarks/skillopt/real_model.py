"""Held-out scores of five methods at one rollout budget, with a real model as target and optimizer.

python -m benchmarks.skillopt.real_model DATA [--out FOLDER]

DATA holds the folders `xquad` and `clinc-banking`. All rows run at once in one run folder, so the embedded
model batches them, equal rollouts are shared, and the same command resumes.
"""

import argparse
import asyncio
import json
import random
from pathlib import Path

from benchmarks.knowledge.learners import Lesson, gepa, ours
from benchmarks.knowledge.subject import Subject
from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.skillopt import OptimizeSettings
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.models.local import ChatLocal
from openclaw_skill.rollouts import Run
from openclaw_skill.rollouts.statistics import compare
from openclaw_skill.tasks import TaskSet, load_tasks, squad
from openclaw_skill.tasks.generated import generate_tasks

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
OPTIMIZER_TOKENS = 256
FAMILIES = ("logs", "git", "text", "config")  # those of the demo
OURS = {
    "default": OptimizeSettings(),
    "examples only": OptimizeSettings(styles=("examples",)),
    "paper": OptimizeSettings.of("paper"),
}


def task_sets(data):
    """Each with the longest reply that its target may give."""

    def subset(tasks, val, test):
        return TaskSet(
            tasks.train, random.Random(0).sample(tasks.val, val), random.Random(0).sample(tasks.test, test)
        )

    banking = load_tasks(data / "clinc-banking", columns={"question": "text", "answer": "label"})
    return {
        "clinc-banking": (subset(banking, 14, 60), 16),
        "tools": (generate_tasks(FAMILIES, steps=2, train=4, val=4, test=6, seed=1, max_turns=2), 64),
        "xquad": (subset(load_tasks(data / "xquad", verifier=squad), 14, 32), 24),
    }


async def with_ours(lesson, settings, name):
    try:
        return await ours(name, settings, lesson)
    except FatalError as error:
        print(f"{lesson.subject.name}/{name} failed, so it keeps no skill: {error}")
        return [], lesson.budget


async def row(run, name, method, tasks, agent, learning):
    learned, used = await learning
    body = "".join(skill.body for skill in learned)
    arms = (run.rollouts(requests_for(tasks.test, [agent], skills)) for skills in ([], learned))
    result = compare(list(zip(*await asyncio.gather(*arms), strict=True)))
    print(
        json.dumps({"set": name, "method": method, **vars(result), "rollouts": used, "skill": body}),
        flush=True,
    )


async def main(data, out, budget):
    optimizer, rows = ChatLocal(model=MODEL, max_tokens=OPTIMIZER_TOKENS), []
    async with Run(out, concurrency=32) as run:
        run.begin("benchmark", {"budget": budget})
        for name, (tasks, reply_tokens) in task_sets(data).items():
            agent = ModelAgent(ChatLocal(model=MODEL, max_tokens=reply_tokens))
            lesson = Lesson(run, Subject(name, tasks), agent, optimizer, budget)
            methods = {method: with_ours(lesson, OURS[method], method) for method in OURS}
            methods["GEPA"] = gepa(lesson, options={})
            rows += [row(run, name, method, tasks, agent, learning) for method, learning in methods.items()]
        await asyncio.gather(*rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", default="runs/skillopt-table")
    parser.add_argument("--budget", type=int, default=72, help="rollouts for learning, for each row")
    asyncio.run(main(**vars(parser.parse_args())))
