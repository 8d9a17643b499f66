"""pip's gepa, with its own prompts and search, over any way of running tasks and asking a model."""

from itertools import islice

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.proposal_sampling import SameParentSampling
from gepa.strategies.proposal_selection import BestImprovement

from benchmarks.skillopt.clock import makespan
from benchmarks.skillopt.worlds import LINE, OPTIMIZER_SECONDS, TARGET_SECONDS, WORKERS, score_of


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

    def __init__(self, world):
        self.world, self.seconds, self.curve = world, 0.0, []

    def run(self, pairs):
        world = self.world
        rows = [(skill, item.prompt, world.answer(skill, item.prompt)) for skill, item in pairs]
        self.seconds += makespan([world.delay(TARGET_SECONDS, *row) for row in rows], WORKERS)
        return [(score_of(reply, world.criteria), prompt, reply, "") for _, prompt, reply in rows]

    def __call__(self, prompt):
        return self.batch_complete([prompt])[0]

    def batch_complete(self, prompts):
        texts = [prompt if isinstance(prompt, str) else prompt[-1]["content"] for prompt in prompts]
        replies = list(map(self._reflect, texts))
        delays = [self.world.delay(OPTIMIZER_SECONDS, *call) for call in zip(texts, replies, strict=True)]
        self.seconds += makespan(delays, WORKERS)
        return replies

    def _reflect(self, text):
        self.world.calls["optimizer"] += 1
        skill = "\n".join(line[0] for line in LINE.finditer(text))
        return "\n".join(["```", skill, *self.world.propose(skill, text), "```"])

    def on_valset_evaluated(self, event):
        if event["is_best_program"]:
            self.curve.append(self.world.point(event["candidate"]["skill"], self.seconds))


def run_gepa(world, rollouts, minibatch=3, parent="pareto", at_once=1, cache=False, peer=None):
    """The defaults are gepa's. `at_once` proposals are made from a parent, and the best is kept."""
    peer, train, val = peer or SimulatedGepa(world), world.split("train"), world.split("val")
    options = {
        "reflection_minibatch_size": minibatch,
        "candidate_selection_strategy": parent,
        "cache_evaluation": cache,
    }
    if at_once > 1:
        options |= {"sampling_strategy": SameParentSampling(at_once), "selection_strategy": BestImprovement()}
    best = optimize_with_gepa(peer.run, peer, train, val, rollouts, world.seed, callbacks=[peer], **options)
    return {"curve": [*peer.curve, world.point(best, peer.seconds)]}
