"""The ways to get a skill. Each gives the skills to test, and the rollouts that it took to learn them."""

import asyncio
import itertools
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from benchmarks.knowledge.subject import Subject
from benchmarks.skillopt.gepa_peer import optimize_with_gepa
from openclaw_skill.agents import Agent
from openclaw_skill.graphs.skillopt import OptimizeSettings, skillopt_graph
from openclaw_skill.rollouts import Request, Run
from openclaw_skill.skills import Skill

WRITTEN = Path(__file__).with_name("written")
BLANK = Skill("learned", "What the method learned.")
BEST_GEPA = {
    "candidate_selection_strategy": "current_best",
    "cache_evaluation": True,
    "reflection_minibatch_size": 10,  # large ones win in simulation, and this leaves room for several
}


@dataclass(frozen=True)
class Lesson:
    """What every learner is given."""

    run: Run
    subject: Subject
    agent: Agent
    optimizer: BaseChatModel
    budget: int


def skills_of(body):
    return [Skill(BLANK.name, BLANK.description, body)] if body.strip() else []


def transcript(run, rollout):
    """Everything after the request: replies, calls and their results."""
    lines = []
    for message in run.store.messages(rollout.key)[1:]:
        if message.text:
            lines.append(f"Result: {message.text}" if message.type == "tool" else message.text)
        lines += map(_call, getattr(message, "tool_calls", ()))
    return "\n".join(lines)


def _call(call):
    return f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})"


async def nothing(lesson):
    return [], 0


async def written(lesson):
    return skills_of((WRITTEN / f"{lesson.subject.name}.md").read_text(encoding="utf-8")), 0


async def pasted(lesson):
    """Each train request with the checker's correction, or with what the agent did if that was right."""
    run, tasks = lesson.run, lesson.subject.tasks.train[: lesson.budget]
    rollouts = await run.rollouts(Request(task, lesson.agent) for task in tasks)
    examples = []
    for task, rollout in zip(tasks, rollouts, strict=True):
        if rollout.score == 1:
            messages = run.store.messages(rollout.key)
            calls = [_call(call) for message in messages for call in getattr(message, "tool_calls", ())]
            examples.append(f"Request: {task.prompt}\nThis was right: {'; '.join(calls) or rollout.answer}")
        elif correction := rollout.feedback.removeprefix(rollout.cause).strip():
            examples.append(f"Request: {task.prompt}\n{correction}")
    return skills_of("\n\n".join(examples)), len(tasks)


async def ours(name, settings, lesson):
    run, tasks = lesson.run, lesson.subject.tasks
    options = {
        "settings": settings,
        "max_rollouts": lesson.budget,
        "prefix": f"{lesson.subject.name}/{name}/",
    }
    graph = skillopt_graph(run, tasks.train, tasks.val, lesson.agent, lesson.optimizer, BLANK, **options)
    outcome = await graph.ainvoke({})
    skill = run.store.skill(outcome["skill"])
    return [skill] if skill.body.strip() else [], outcome["rollouts"]


async def gepa(lesson, options=BEST_GEPA):
    run, tasks = lesson.run, lesson.subject.tasks
    loop, samples, used = asyncio.get_running_loop(), itertools.count(), set()

    def wait(call):
        return asyncio.run_coroutine_threadsafe(call, loop).result()

    def roll_out(pairs):
        rollouts = wait(run.rollouts([Request(task, lesson.agent, skills_of(body)) for body, task in pairs]))
        used.update(rollout.key for rollout in rollouts)
        return [
            (rollout.score or 0.0, task.prompt, transcript(run, rollout), _judgement(rollout))
            for rollout, (_, task) in zip(rollouts, pairs, strict=True)
        ]

    def reflect(prompt):
        model = run.model(lesson.optimizer, "optimizer")
        return wait(model.reply(prompt, sample=next(samples), temperature=0.5)).text

    search = partial(
        optimize_with_gepa, roll_out, reflect, tasks.train, tasks.val, lesson.budget, 0, **options
    )
    return skills_of(await asyncio.to_thread(search)), len(used)


def _judgement(rollout):
    """GEPA's reflection sees no score, so the feedback must say it."""
    return f"Score: {rollout.score or 0:g} of 1. {rollout.feedback}".strip()


LEARNERS = {
    "none": nothing,
    "written": written,
    "pasted": pasted,
    "default": partial(ours, "default", OptimizeSettings()),
    "gepa": gepa,
    "paper": partial(ours, "paper", OptimizeSettings.of("paper")),
}
