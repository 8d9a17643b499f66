"""Simulated: each command's dry run beside the real run, and how far a limit on cost is passed.

python -m benchmarks.dry_run     (20 runs from seed 3000; the forecasts were fitted on lower ones)
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

from langchain_core.messages import AIMessage
from langchain_core.tools import tool

import openclaw_skill as skills
from benchmarks.skillopt import worlds
from benchmarks.skillopt.clock import simulate
from benchmarks.skillopt.ours import Simulated
from openclaw_skill.models import Patience
from tests.support import learnable
from tests.support.models import Scripted, text_of, tool_call

KINDS = ("optimize", "eval", "search", "paper", "learn", "audit", "optimize", "compare", "folder", "triggers")
FIRST_UNSEEN = 3000
SAMPLE = 10
_PROSE = "The customer wrote again about the order, and the figures in the report differ from the ledger. "


class Billed(Scripted):
    reasoning_effort: str | None = None
    max_tokens: int = 4000


@dataclass
class Scenario:
    """The tasks, their difficulty and length, the models' habits and their prices all come from the seed."""

    seed: int
    bills: list[float] = field(default_factory=list)

    def __post_init__(self):
        dice = self.dice = random.Random(self.seed)
        self.kind = KINDS[self.seed % len(KINDS)]
        kinds = [*worlds.DEVELOPMENT.values(), worlds.NullWorld]
        base = dice.choice(kinds + [worlds.HeldOutWorld] * (self.seed >= FIRST_UNSEEN))
        val = dice.choice([8, 12, 20, 30])
        train = dice.choice([4, 6, 10]) if self.kind == "search" else val * dice.choice([2, 3, 4])
        self.world = type("Sized", (base,), {"sizes": (train, val, val * dice.choice([1, 2]))})(self.seed)
        self.context, self.turns = dice.choice([0, 2, 10, 30]), dice.choice([0, 0, 0, 1, 3])
        self.thought, self.concurrency = dice.choice([0, 0, 150, 700]), dice.choice([4, 16, 32])
        self.price, self.dearer = dice.choice([0.1, 0.4, 1.25]), dice.choice([1, 3, 10])
        self.verbosity, self.speed = dice.uniform(60, 400), dice.uniform(30, 150)
        self.searchers, self.steps = dice.choice([1, 2, 3]), dice.choice([2, 3, 3, 4])
        self.has_answers = bool(self.seed % 3)
        self.writers_thought = dice.choice([0, 0, 200, 600])

    def model(self, name, reply, price, thought, prose=0):
        async def script(messages):
            message = reply(messages)
            message = AIMessage(message) if isinstance(message, str) else message
            sent = len(text_of(messages)) // 4 + 4 * len(messages)
            received = len(message.text) // 4 + 2 + 25 * len(message.tool_calls)
            more = thought + (prose if len(message.text) > 90 else 0)  # a judge's marks have no prose
            received = min(4000, received + round(more * self.dice.lognormvariate(-0.18, 0.6)))
            self.bills.append((sent + 5 * received) * price / 1e6)
            await asyncio.sleep((0.5 + received / self.speed) * self.dice.lognormvariate(0, 0.3))
            usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
            return message.model_copy(update={"usage_metadata": usage})

        effort = "medium" if thought else None
        metadata = {"price": {"input": price, "output": 5 * price}}
        return Billed(model=name, script=script, metadata=metadata, reasoning_effort=effort)

    def attempt(self, name, messages):
        request = next(message.text for message in messages if message.type == "human")
        wanted = random.Random(request).randint(0, 2 * self.turns)
        if sum(message.type == "tool" for message in messages) < wanted:
            return tool_call("look_up")
        answer = self.world.answer(text_of([m for m in messages if m.type == "system"]), request)
        return answer if answer == "right" and self.has_answers else f"{name} says: {answer}"

    def write(self, messages):
        text = text_of(messages)
        if '"recovery"' in text:
            actions = self.world.propose("", text) or [f"Answer plainly (note {self.dice.randrange(10**6)})."]
            parts = dict.fromkeys(("context", "inputs", "outputs", "verification", "recovery"), _PROSE)
            return json.dumps({**parts, "actions": actions})
        if '"done_when"' in text:
            steps = [
                {"name": f"part {n}", "instruction": f"Do part {n}.", "done_when": "Done."}
                for n in range(self.steps)
            ]
            return json.dumps({"steps": steps})
        if "matches this schema" in text and "Reply as {" not in text:
            return learnable.reply(text)
        if self.kind != "triggers":
            return Simulated(world=self.world, role="optimizer")._optimize(messages[-1].text)
        topic = next(iter(re.findall("|".join(self.world.topics), text)), "")
        phrases = (" ".join(self.dice.sample(_PROSE.split(), 7)) for _ in range(12))
        requests = [f'- "{phrase} {topic if self.dice.random() < 0.8 else ""}"' for phrase in phrases]
        return (
            f"Use for the {topic} method and {topic} cases." if "description" in text else "\n".join(requests)
        )

    def tasks(self):
        def check(attempt):
            return skills.Score(
                worlds.score_of(attempt.answer.rpartition(": ")[2], self.world.criteria), attempt.answer
            )

        def task(item):
            context = _PROSE * random.Random(item.number).randint(0, 2 * self.context)
            answers = ["right"] if self.has_answers else []
            return skills.Task(f"{item.prompt}\n{context}", answers, id=str(item.number), verifier=check)

        return skills.TaskSet(*([task(item) for item in self.world.split(name)] for name in worlds.SPLITS))

    def folder(self, verbs=("apply", "skip", "recall")):
        return [
            skills.Skill(
                topic,
                f"Use for a case about {topic}.",
                f"Always {verbs[number % len(verbs)]} the {topic} method (note 1).\n{_PROSE * 4}",
            )
            for number, topic in enumerate(self.world.topics[: 3 + self.seed // 10 % 5])
        ]

    async def command(self, **options: Any):
        @tool
        async def look_up() -> str:
            """Read the next page of the record."""
            return _PROSE * 5

        def agent(name="target"):
            chat = self.model(name, partial(self.attempt, name), self.price, self.thought)
            return skills.ModelAgent(chat, tools=[look_up] if self.turns else [])

        prose = 0 if self.kind == "triggers" else self.verbosity
        writer = self.model("writer", self.write, self.price * self.dearer, self.writers_thought, prose)
        tasks, team = self.tasks(), [agent(f"model {number}") for number in range(self.searchers)]
        options |= {"concurrency": self.concurrency, "patience": Patience(timeout=1e9)}
        match self.kind:
            case "eval":
                return await skills.aevaluate(tasks, agent(), runs=1 + self.seed % 3, **options)
            case "search" | "learn":
                method = getattr(skills, f"a{self.kind}")
                return await method(tasks, team, synthesizer=writer, judges=[writer], **options)
            case "audit":
                return await skills.aaudit(tasks, agent(), skills=self.folder(), **options)
            case "compare":
                new, old = self.folder(["apply"]), self.folder()[:1]
                return await skills.acompare(tasks, agent(), skills=new, against=old, **options)
            case "triggers":
                return await skills.atriggers(self.folder(), writer, **options)
        preset, start = (
            "paper" if self.kind == "paper" else "default",
            self.folder() if self.kind == "folder" else None,
        )
        return await skills.aoptimize(tasks, agent(), optimizer=writer, preset=preset, skill=start, **options)

    def run(self, **options):
        async def at_once(function, *arguments):  # the clock would jump ahead while a thread works
            return function(*arguments)

        async def on_the_simulated_clock(folder):
            with patch("time.monotonic", asyncio.get_running_loop().time):
                return await self.command(out=folder, progress=False, **options)

        with tempfile.TemporaryDirectory() as folder, patch("openclaw_skill.tasks.score.in_thread", at_once):
            return simulate(on_the_simulated_clock(folder))


def trial(seed):
    """The real figures, the estimates with and without a sample, and what came of a limit on cost."""
    usage = (whole := Scenario(seed)).run().usage
    assert abs(usage["cost"] - sum(whole.bills)) < 1e-6
    real = {**usage, "tokens": usage["input_tokens"] + usage["output_tokens"]}
    limited, limit = Scenario(seed), usage["cost"] * random.Random(seed).uniform(0.3, 0.9)
    finished = False
    with suppress(skills.BudgetExhausted, skills.FatalError):
        finished = bool(limited.run(max_cost=limit))
    over = (sum(limited.bills) - limit) / max(limited.bills)
    return real, [Scenario(seed).run(dry_run=True, sample=sample) for sample in (SAMPLE, 0)], over, finished


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--first", type=int, default=FIRST_UNSEEN)
    parser.add_argument("--runs", type=int, default=20)
    options, trials = parser.parse_args(), []
    for seed in range(options.first, options.first + options.runs):
        trials.append((*trial(seed), kind := KINDS[seed % len(KINDS)]))
        real, estimates, over, finished, _ = trials[-1]
        spans = "  ".join(f"{low:.3g} to {high:.3g}" for low, high in (one.cost for one in estimates))
        print(
            f"{seed} {kind:9} ${real['cost']:.3g}: {spans}; over by {over:+.1f} calls, {finished=}",
            flush=True,
        )
    print("\n| Sample | Figure | Within the range | Median span | Widest |")
    for index, sample in enumerate((SAMPLE, 0)):
        for figure in ("cost", "rollouts", "tokens", "seconds"):
            pairs = [(real[figure], getattr(estimates[index], figure)) for real, estimates, *_ in trials]
            hits = sum(low <= value <= high for value, (low, high) in pairs)
            spans = [high / low if low else 1 for _, (low, high) in pairs]
            print(
                f"| {sample} | {figure} | {hits} of {len(pairs)} | {median(spans):.1f} | {max(spans):.1f} |"
            )
    tested = [finished for *_, finished, kind in trials if kind in ("optimize", "paper", "folder", "learn")]
    print(f"\nThe limit was passed by at most {max(one[2] for one in trials):+.2f} of the dearest call.")
    print(f"Under it, {sum(tested)} of {len(tested)} learners finished their final test.")


if __name__ == "__main__":
    main()
