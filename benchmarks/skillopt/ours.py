"""`optimize` in a simulated world."""

import asyncio
import json
import re
import tempfile
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.skillopt.worlds import LINE, OPTIMIZER_SECONDS, SPLITS, TARGET_SECONDS, WORKERS, score_of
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
        """Only a reflection on failures has anything to offer. The other calls pass on what they get."""
        self.world.calls["optimizer"] += 1
        skill = "".join(re.findall(r"<file .*?</file>", prompt, re.DOTALL))
        if "The agent failed" in prompt:
            lines = self.world.propose(skill, prompt)
        elif "<notes>" in prompt:  # the same lines in another shape, which then has to be checked
            return json.dumps({"text": "\n".join(f"- {line[0]}" for line in LINE.finditer(prompt))})
        elif "Name the guide" in prompt:
            return json.dumps({"name": "cases", "description": ""})
        else:
            lines = [line[0] for line in LINE.finditer(prompt.partition("<patch>")[2])]
        edits = [{"op": "append", "text": line} for line in lines]
        return json.dumps({"edits": edits, "best": list(range(1, 50)), "text": "Take care."})


class Progress(Observer):
    """Notes each new best skill, by its version, and the end of learning."""

    def __init__(self, world):
        self.world, self.clock, self.points = world, asyncio.get_running_loop().time, []
        self.started = self.clock()

    def recorded(self, kind, record_id, data):
        if kind == "update" and data["decision"] == "accepted":
            self.note(data["candidate"])

    def note(self, version):
        self.points.append(self.world.point(version, self.clock() - self.started))

    def said(self, text):
        if text.startswith("Final test"):
            self.note(self.points[-1].skill)


@dataclass(frozen=True)
class Marks:
    criteria: int

    async def __call__(self, attempt):
        return score_of(attempt.answer, self.criteria)


async def run_ours(world, rollouts, test=2, **options):
    """With `rollouts` to learn from. The true score needs no test split, so that is small."""
    score = Marks(world.criteria)
    train, val, held_out = (
        [Task(i.prompt, id=str(i.number), verifier=score) for i in world.split(s)] for s in SPLITS
    )
    target, optimizer = Simulated(world=world, role="target"), Simulated(world=world, role="optimizer")
    progress = Progress(world)
    with tempfile.TemporaryDirectory() as out:
        result = await aoptimize(
            TaskSet(train, val, held_out[:test]),
            target,
            optimizer=optimizer,
            seed=world.seed,
            out=out,
            max_rollouts=rollouts + 2 * test,
            concurrency=WORKERS,
            observers=[progress],
            **options,
        )
        with RunStore(out) as store:
            curve = [point._replace(skill=store.skill(point.skill).body) for point in progress.points]
    return {"curve": curve, "verdict": result.verdict}
