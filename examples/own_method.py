"""pip's GEPA as a third-party method, with this package's budget, resume, verdict and report.

pip install gepa
python examples/own_method.py TASKS MODEL_SPEC [MAX_ROLLOUTS]
"""

import asyncio
import sys
from dataclasses import dataclass, replace

import gepa
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

from openclaw_skill import BudgetExhausted, Job, Learned, Learner, StopReason, report, run_method
from openclaw_skill.graphs.publishing import scrubber_for
from openclaw_skill.graphs.skillopt.start import starting_skill


class Candidate(BaseModel):
    """A record. The report draws a table of them."""

    skill: str
    selection_score: float


@dataclass
class Gepa(Learner):
    name = "gepa"
    reflector: str

    def describe(self, job):
        return {"reflector": job.run.model(self.reflector, "optimizer").name}

    def least_rollouts(self, job):
        return 2 * len(job.tasks.val)

    def graph(self):
        return StateGraph(Learned, Job).add_node(evolve).add_edge(START, "evolve")


async def evolve(state, runtime):
    job, bridge = runtime.context, Bridge(runtime.context)
    seed, train, val = {"body": bridge.start.body}, list(job.tasks.train), list(job.tasks.val)
    options = {"adapter": bridge, "reflection_lm": bridge.reflect, "callbacks": [bridge]}
    reason = StopReason.FINISHED
    try:
        await asyncio.to_thread(
            gepa.optimize, seed, train, val, max_metric_calls=800, seed=job.seed, **options
        )
    except BudgetExhausted as error:
        reason = StopReason.of(error)
    return {"skills": job.keep(bridge.best), "stop_reason": reason}


class Bridge:
    """What GEPA calls from its thread. Rollouts and replies go through the job, so a rerun replays them."""

    propose_new_texts = None

    def __init__(self, job):
        self.job, self.best, self.loop = job, job.skills, asyncio.get_running_loop()
        self.start = starting_skill(next(iter(job.skills), None), job.tasks)
        self.scrub = scrubber_for(job.tasks.train, own=self.start)

    def wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def skills(self, candidate):
        body = self.scrub(candidate["body"])
        return self.job.skills if body == self.start.body else [replace(self.start, body=body)]

    def evaluate(self, tasks, candidate, capture_traces=False):
        split = "train" if tasks[0] in self.job.tasks.train else "val"
        done = self.wait(self.job.rollouts(self.job.requests(tasks, self.skills(candidate), split)))
        cases = [
            {"Request": task.prompt, "Reply": rollout.answer, "Feedback": rollout.feedback}
            for task, rollout in zip(tasks, done, strict=True)
        ]
        return gepa.EvaluationBatch(cases, [rollout.score or 0 for rollout in done], cases)

    def make_reflective_dataset(self, candidate, batch, components):
        return {"body": batch.trajectories}

    def reflect(self, prompt):
        return self.wait(self.job.run.model(self.job.method.reflector, "optimizer").reply(prompt)).text

    def on_valset_evaluated(self, event):
        skills = self.skills(event["candidate"])
        for version in self.job.keep(skills):
            self.job.record(version, Candidate(skill=version, selection_score=event["average_score"]))
        if event["is_best_program"]:
            self.best = skills


if __name__ == "__main__":
    tasks, model, *limit = sys.argv[1:]
    result = run_method(Gepa(model), tasks, model, max_rollouts=int(limit[0]) if limit else None)
    print(result, report(result.out), sep="\n")
