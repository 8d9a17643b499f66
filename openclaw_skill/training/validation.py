"""Held-out tasks: validation that keeps the best weights, and the final verdict against the base model."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from transformers import TrainerCallback

from openclaw_skill.agents import Agent
from openclaw_skill.graphs.result import lost_too_many
from openclaw_skill.graphs.verdict import requests_for
from openclaw_skill.rollouts import Json, Request, Rollout
from openclaw_skill.rollouts.causes import count_failures
from openclaw_skill.rollouts.statistics import compare
from openclaw_skill.tasks import Task
from openclaw_skill.training.material import HeldOut
from openclaw_skill.training.sampling import Sampler

logger = logging.getLogger(__name__)


class Validation(TrainerCallback):
    """Rollouts are greedy, as `local:` serves the model. Both sides of the verdict get the same skills."""

    def __init__(self, trainer: Any, sampler: Sampler, held_out: HeldOut) -> None:
        self.trainer, self.sampler, self.skills = trainer, sampler, held_out.skills
        self.val, self.test = held_out.tasks.val, held_out.tasks.test
        self.best: Json | None = trainer.best_so_far()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step:
            return
        if self.val and (score := self._validate()) is not None:
            self.trainer.report("validation/base", score)
        if self.test:  # now, while the base model is at hand. Nothing reads its scores before the end
            keys = [one.key for one in self._roll_out(self.test, "base", split="test", arm="baseline")]
            self.sampler.record("baseline", "baseline", {"rollouts": keys})

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, every = state.global_step, self.trainer.recipe.validate_every
        if not self.val or (step % every and not control.should_training_stop):
            return
        if (score := self._validate()) is None:
            return
        control.should_log = True
        self.trainer.report("validation", score)
        if not self.best or score >= self.best["score"]:
            self.best = {"step": step, "score": score}
            self.trainer.save_best(self.best)

    def restore_best(self) -> int:
        """Returns the step whose weights the model now has."""
        if self.best:
            self.trainer.load_best()
        return int(self.best["step"] if self.best else self.trainer.state.global_step)

    def verdict(self) -> Json:
        """Empty without test tasks, and in every process but the first."""
        if not self.test:
            return {}
        new, kept = self._roll_out(self.test, "trained", split="test", arm="learned"), self.sampler.kept
        if not kept or not (baseline := kept.record("baseline", "baseline")):
            return {}
        old = [*map(kept.rollout, baseline["rollouts"])]
        pairs = list(zip(old, new, strict=True))
        kept.add_record("test", "test", {"pairs": [[one.key for one in pair] for pair in pairs]})
        errors = [one.error for one in (*old, *new) if one.score is None]
        if not (comparison := compare(pairs)):
            logger.warning("There is no verdict, as no test task could be scored: %s", errors[0])
            return {}
        return {
            **asdict(comparison),
            "interval": list(comparison.interval),
            "verdict": comparison.verdict,
            "errors": len(errors),
            "incomplete": lost_too_many(len(errors), 2 * len(pairs)),
            "failures": {"baseline": count_failures(old), "learned": count_failures(new)},
        }

    def _validate(self) -> float | None:
        """An unscored task counts as failed, so that an outage never makes a checkpoint the best."""
        step, rollouts = self.trainer.state.global_step, self._roll_out(self.val, "policy", split="val")
        if all(one.score is None for one in rollouts):
            logger.warning("No val task could be scored at step %d: %s", step, rollouts[0].error)
            return None
        score, keys = fmean(one.score or 0 for one in rollouts), [one.key for one in rollouts]
        self.sampler.record("validation", str(step), {"step": step, "score": score, "rollouts": keys})
        return score

    def _roll_out(self, tasks: Sequence[Task], name: str, **tags: str) -> list[Rollout]:
        tags["step"] = str(self.trainer.state.global_step)

        def requests(agent: Agent) -> list[Request]:
            return [
                replace(request, tags=tags)
                for turn, skills in enumerate(self.skills)
                for request in requests_for(tasks[turn :: len(self.skills)], [agent], skills)
            ]

        return self.sampler.roll_out(self.trainer, requests, name, greedy=True)[1]
