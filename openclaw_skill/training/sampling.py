"""Rollouts of the weights that are being trained, shared out among the processes."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from langchain_core.messages import BaseMessage

from openclaw_skill.agents import Agent
from openclaw_skill.bridge import run_sync
from openclaw_skill.errors import FatalError
from openclaw_skill.rollouts import Json, Request, Rollout, Run, RunOptions, RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.training.actor import Actor, Overheard
from openclaw_skill.training.material import Exercise
from openclaw_skill.training.policy import Policy
from openclaw_skill.training.rows import PolicyRollout, TokenRow, join_turns

_BULKY = ("prompt_token_ids", "token_ids", "token_logprobs", "token_digest")


@dataclass(frozen=True)
class Sampled:
    rollout: Rollout
    messages: Sequence[BaseMessage]  # without token ids, which grow with the square of the turns
    skills: Sequence[Skill]
    rows: Sequence[TokenRow]


@dataclass
class Sampler:
    """`kept` is the run folder in which the first process keeps every process's rollouts."""

    policy: Policy
    actor: Actor
    options: RunOptions
    source: Path | None  # the run whose rollouts are start states
    config: Json
    kept: RunStore | None

    def groups(
        self, exercises: Sequence[Exercise], trainer: Any, subtasks: Sequence[int]
    ) -> list[PolicyRollout]:
        """This process's share of G rollouts under each rival of each subtask."""
        step, repeats = trainer.state.global_step + 1, trainer.recipe.rollouts_per_skill
        wanted = [(n, skills) for n in subtasks for skills in exercises[n].rivals for _ in range(repeats)]
        # The repeat number seeds the sampler, so each rollout of a job has its own.
        first = (trainer.recipe.seed << 32) + trainer.curriculum.place.rollouts - len(wanted)

        def requests(agent: Agent) -> list[Request]:
            tags = {"split": "train", "step": str(step)}
            return [
                Request(exercises[n].task, agent, skills, first + place, exercises[n].after, tags=tags)
                for place, (n, skills) in enumerate(wanted)
            ]

        mine, everyones = self.roll_out(trainer, requests, "policy")
        self.record("batch", f"{step} {first}", {"step": step, "rollouts": [one.key for one in everyones]})
        groups = []
        for (subtask, skills), one in zip(_my_share(wanted, trainer), mine, strict=True):
            label = "+".join(f"{skill.name}@{skill.version[:8]}" for skill in skills) or "none"
            cause = one.rollout.stop if one.rollout.cause else ""
            groups.append(
                PolicyRollout(subtask, label, one.rollout.score, one.rows, one.rollout.error, cause)
            )
        if any(one.rollout.stop == "done" and one.rollout.score is not None for one in mine) and not any(
            one.rows for one in mine
        ):
            raise FatalError(
                "the agent never called the model that it was built from, so nothing can be trained"
            )
        return groups

    def roll_out(
        self, trainer: Any, requests: Callable[[Agent], list[Request]], name: str, *, greedy: bool = False
    ) -> tuple[list[Sampled], list[Rollout]]:
        """This process's rollouts, and everyone's in the order asked."""
        # A run folder for each call, since token ids are bulky. Traces are labelled with its last part.
        scratch = Path(trainer.args.output_dir).absolute()
        folder = scratch / f"rollouts-{trainer.accelerator.process_index}" / scratch.parent.name
        shutil.rmtree(folder, ignore_errors=True)
        with self.policy.current(trainer) as chat:
            changes = {"temperature": 0.0, "return_token_ids": False} if greedy else {}
            agent = self.actor.on(chat.model_copy(update=changes), name)
            mine = run_sync(self._run(agent, _my_share(requests(agent), trainer), folder))
        everyones: list[Sampled] = gather_object([replace(one, rows=()) for one in mine])
        self._keep(everyones)
        return mine, [one.rollout for one in everyones]

    def record(self, kind: str, name: str, data: Json) -> None:
        if self.kept:
            self.kept.add_record(kind, name, data)

    async def _run(self, agent: Agent, requests: Sequence[Request], folder: Path) -> list[Sampled]:
        async with Run(folder, **self.options) as run:
            run.begin("train", self.config, [agent], {id(one.task): one.task for one in requests}.values())
            self._copy_starts([request.after for request in requests], run.store, files=True)
            rollouts = await run.rollouts(requests)
            if requests and requests[0].tags["split"] == "test":
                run.tracer.experiment(requests, rollouts)
            sampled = []
            for rollout in rollouts:
                messages = run.store.messages(rollout.key)
                replies = agent.replies.get(rollout.repeat, ()) if isinstance(agent, Overheard) else messages
                turns = [m.response_metadata for m in replies if "token_ids" in m.response_metadata]
                rows = join_turns((t["prompt_token_ids"], t["token_ids"], t["token_logprobs"]) for t in turns)
                skills = [*map(run.store.skill, rollout.skills)]
                sampled.append(Sampled(rollout, [*map(_without_ids, messages)], skills, rows))
            return sampled

    def _keep(self, sampled: Sequence[Sampled]) -> None:
        if not self.kept:
            return
        self._copy_starts([one.rollout.after for one in sampled], self.kept, files=False)
        for one in sampled:
            for skill in one.skills:
                self.kept.add_skill(skill)
            self.kept.add_rollout(one.rollout, one.messages)

    def _copy_starts(self, keys: Sequence[str | None], store: RunStore, *, files: bool) -> None:
        """The conversations up to these rollouts, and the files that they left."""
        if not (self.source and any(keys)):
            return
        with RunStore(self.source) as source:
            for key in dict.fromkeys(keys):
                if files and key and (digest := source.rollout(key).snapshot):
                    store.add_snapshot(source.snapshot(digest))
                while key:
                    rollout = source.rollout(key)
                    for version in rollout.skills:
                        store.add_skill(source.skill(version))
                    store.add_rollout(rollout, source.messages(key))
                    key = rollout.after


def _my_share(items: list[Any], trainer: Any) -> list[Any]:
    me, processes = trainer.accelerator.process_index, trainer.accelerator.num_processes
    return items[me * len(items) // processes : (me + 1) * len(items) // processes]


def _without_ids(message: BaseMessage) -> BaseMessage:
    slim = {name: value for name, value in message.response_metadata.items() if name not in _BULKY}
    return message.model_copy(update={"response_metadata": slim})
