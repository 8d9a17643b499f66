"""`optimize` in a simulated world."""

import asyncio
import json
import re
import tempfile
import time
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.skillopt.worlds import LINE, OPTIMIZER_SECONDS, SPLITS, TARGET_SECONDS
from openclaw_skill.graphs.skillopt import aoptimize
from openclaw_skill.rollouts import Observer, RunStore
from openclaw_skill.tasks import Task, TaskSet


class Simulated(BaseChatModel):
    world: Any
    role: str

    @property
    def _llm_type(self):
        return "simulated"

    @property
    def _identifying_params(self):
        return {"role": self.role}

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _agenerate(self, messages, *_, **__):
        world, last = self.world, messages[-1].text
        if self.role == "target":
            text, seconds = world.answer("".join(m.text for m in messages[:-1]), last), TARGET_SECONDS
        else:
            text, seconds = self._optimize(last), OPTIMIZER_SECONDS
        await asyncio.sleep(world.delay(seconds, text, *(message.text for message in messages)))
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

    def _optimize(self, prompt):
        """Only a reflection on failures has anything to offer. Merging and ranking pass on what they get."""
        self.world.calls["optimizer"] += 1
        skill = "".join(re.findall(r"<file .*?</file>", prompt, re.DOTALL))
        if opening := re.search(r'starting with "(.*?)"', prompt):
            # This prompt does not show the skill, so the scripted optimizer does not know it either.
            return f"{opening[1]} this: {self.world.propose('', prompt)}"
        if "The agent failed" in prompt:
            lines = [self.world.propose(skill, prompt)]
        else:
            lines = [line[0] for line in LINE.finditer(prompt.partition("<patch>")[2])]
        edits = [{"op": "append", "text": line} for line in lines]
        return json.dumps({"edits": edits, "best": list(range(1, 50)), "text": "Take care."})


class Progress(Observer):
    """Notes each new best skill, by its version."""

    def __init__(self, world):
        self.world, self.started, self.points = world, time.monotonic(), []

    def recorded(self, kind, record_id, data):
        if kind == "update" and data["decision"] == "accepted":
            self.note(data["candidate"])

    def note(self, version):
        self.points.append(self.world.point(version, time.monotonic() - self.started))


def passed(attempt):
    return attempt.answer == "right"


async def run_ours(world, max_rollouts=None, workers=24, **options):
    splits = [[Task(i.prompt, id=str(i.number), verifier=passed) for i in world.split(s)] for s in SPLITS]
    target, optimizer = Simulated(world=world, role="target"), Simulated(world=world, role="optimizer")
    progress = Progress(world)
    with tempfile.TemporaryDirectory() as out:
        result = await aoptimize(
            TaskSet(*splits),
            target,
            optimizer=optimizer,
            seed=world.seed,
            out=out,
            max_rollouts=max_rollouts,
            concurrency=workers,
            observers=[progress],
            **options,
        )
        progress.note(progress.points[-1].skill)
        with RunStore(out) as store:
            curve = [point._replace(skill=store.skill(point.skill).body) for point in progress.points]
    return {"curve": curve, "verdict": result.verdict}
