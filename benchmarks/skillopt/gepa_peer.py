"""pip's gepa, with its own prompts and search, over any way of running tasks and asking a model."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.proposal_sampling import SameParentSampling
from gepa.strategies.proposal_selection import BestImprovement

from benchmarks.skillopt.worlds import LINE, OPTIMIZER_SECONDS, TARGET_SECONDS

DEFAULT_WORKERS = 10  # what gepa gives a model named by a string
TUNED = {
    "sampling_strategy": SameParentSampling(4),
    "selection_strategy": BestImprovement(),
    "candidate_selection_strategy": "current_best",
    "cache_evaluation": True,
}


class Adapter:
    """`run` takes (skill, task) pairs, and gives each one's score, request, reply and feedback."""

    propose_new_texts = None

    def __init__(self, run):
        self.run = run

    def batch_evaluate(self, items):
        results = iter(self.run([(candidate["skill"], task) for candidate, batch in items for task in batch]))
        batches = [list(islice(results, len(batch))) for _, batch in items]
        return [EvaluationBatch(rows, [row[0] for row in rows], rows) for rows in batches]

    def evaluate(self, batch, candidate, capture_traces=False):
        return self.batch_evaluate([(candidate, batch)])[0]

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        names = ("Inputs", "Generated Outputs", "Feedback")
        return {"skill": [dict(zip(names, row[1:], strict=True)) for row in eval_batch.trajectories]}


class Silent:
    def log(self, message):
        pass


def optimize_with_gepa(run, reflection_lm, train, val, max_rollouts, seed, **options):
    result = gepa.optimize(
        {"skill": ""},
        list(train),
        list(val),
        adapter=Adapter(run),
        reflection_lm=reflection_lm,
        max_metric_calls=max_rollouts,
        seed=seed,
        logger=Silent(),
        **options,
    )
    return result.best_candidate["skill"]


class SimulatedGepa:
    """Plays both models for gepa, and notes each new best prompt."""

    def __init__(self, world, workers):
        self.world, self.pool = world, ThreadPoolExecutor(workers)
        self.started, self.curve = time.monotonic(), []

    def run(self, pairs):
        return list(self.pool.map(self._answer, pairs))

    def _answer(self, pair):
        skill, item = pair
        reply = self.world.answer(skill, item.prompt)
        time.sleep(self.world.delay(TARGET_SECONDS, skill, item.prompt, reply))
        return float(reply == "right"), item.prompt, reply, ""

    def __call__(self, prompt):
        text = prompt if isinstance(prompt, str) else prompt[-1]["content"]
        self.world.calls["optimizer"] += 1
        skill = "\n".join(line[0] for line in LINE.finditer(text))
        reply = f"```\n{skill}\n{self.world.propose(skill, text) or ''}\n```"
        time.sleep(self.world.delay(OPTIMIZER_SECONDS, text, reply))
        return reply

    def batch_complete(self, prompts):
        return list(self.pool.map(self, prompts))

    def on_valset_evaluated(self, event):
        if event["is_best_program"]:
            seconds = time.monotonic() - self.started
            self.curve.append(self.world.point(event["candidate"]["skill"], seconds))


def run_gepa(world, max_rollouts=800, workers=DEFAULT_WORKERS, **options):
    peer = SimulatedGepa(world, workers)
    train, val = world.split("train"), world.split("val")
    best = optimize_with_gepa(
        peer.run, peer, train, val, max_rollouts, world.seed, callbacks=[peer], **options
    )
    return {"curve": [*peer.curve, world.point(best, time.monotonic() - peer.started)]}
