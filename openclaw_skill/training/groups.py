"""CSRL's rollouts: G under each candidate skill of a subtask, all from that layer's start state."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from openclaw_skill.agents import ModelAgent
from openclaw_skill.bridge import run_sync
from openclaw_skill.graphs.csts import TrainingLayer
from openclaw_skill.rollouts import Request, Run, RunOptions, RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.training.rows import PolicyRollout, join_turns


@dataclass(frozen=True)
class GroupSampler:
    layers: Sequence[TrainingLayer]
    search: Path
    policy: Any
    options: RunOptions
    tools: Sequence[BaseTool] = ()
    system_prompt: str = ""

    def __call__(self, trainer: Any, subtasks: Sequence[int]) -> list[PolicyRollout]:
        repeats = trainer.recipe.rollouts_per_skill
        # The repeat number seeds the embedded model, which must not draw the same noise in every epoch.
        first = (trainer.recipe.seed << 32) + trainer.state.global_step * repeats
        wanted = [
            (subtask, skill, first + repeat)
            for subtask in subtasks
            for skill in self.layers[subtask].skills
            for repeat in range(repeats)
        ]
        me, processes = trainer.accelerator.process_index, trainer.accelerator.num_processes
        mine = wanted[me * len(wanted) // processes : (me + 1) * len(wanted) // processes]
        # A run folder for each batch: replies of earlier weights must never answer, and token ids are bulky.
        folder = Path(trainer.args.output_dir, f"rollouts-{me}")
        shutil.rmtree(folder, ignore_errors=True)
        with self.policy.current(trainer) as chat:
            agent = ModelAgent(chat, tools=self.tools, system_prompt=self.system_prompt, name="policy")
            return run_sync(self._roll_out(agent, mine, folder))

    async def _roll_out(
        self, agent: ModelAgent, wanted: Sequence[tuple[int, Skill, int]], folder: Path
    ) -> list[PolicyRollout]:
        layers = {subtask: self.layers[subtask] for subtask, _, _ in wanted}
        async with Run(folder, **self.options) as run:
            run.begin("csrl", {}, [agent], [layer.task for layer in layers.values()])
            with RunStore(self.search) as search:
                for layer in layers.values():
                    _copy_start(layer.after, search, run.store)
            rollouts = await run.rollouts(
                Request(layers[subtask].task, agent, [skill], repeat, layers[subtask].after)
                for subtask, skill, repeat in wanted
            )
            trajectories = []
            for (subtask, skill, _), rollout in zip(wanted, rollouts, strict=True):
                turns = [m.response_metadata for m in run.store.messages(rollout.key) if m.type == "ai"]
                rows = join_turns((t["prompt_token_ids"], t["token_ids"], t["token_logprobs"]) for t in turns)
                label = f"{skill.name}@{skill.version[:8]}"
                cause = rollout.stop if rollout.cause else ""
                trajectories.append(PolicyRollout(subtask, label, rollout.score, rows, rollout.error, cause))
            return trajectories


def _copy_start(key: str | None, search: RunStore, store: RunStore) -> None:
    """The files that a rollout left, and the conversation up to it."""
    if key and (digest := search.rollout(key).snapshot):
        store.add_snapshot(search.snapshot(digest))
    while key:
        rollout = search.rollout(key)
        store.add_rollout(rollout, search.messages(key))
        key = rollout.after
