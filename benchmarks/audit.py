"""Simulated: the real `audit` and `compare`, with a scripted agent and skills whose effects are planted.

python benchmarks/audit.py audit --agent steady --tasks 80
python benchmarks/audit.py compare --agent noisy --tasks 200 --gain 0.3
"""

import argparse
import functools
import hashlib
import tempfile
from collections import Counter
from dataclasses import replace

from langchain_core.messages import AIMessage

from openclaw_skill import Skill, Task, audit, compare
from openclaw_skill.agents import Agent, Episode

TOPICS = [
    "bake sourdough bread",
    "tune a guitar",
    "prune apple trees",
    "file income taxes",
    "repair a bicycle chain",
    "train a puppy",
    "knit a wool scarf",
    "solve chess puzzles",
    "translate Latin verse",
    "photograph distant galaxies",
    "index a Postgres database",
    "plan a wedding reception",
    "unclog a bathroom drain",
    "negotiate a salary",
    "identify wild mushrooms",
    "sail against the wind",
    "glaze ceramic pottery",
    "treat a sprained ankle",
    "solder circuit boards",
    "renew an expired passport",
]
# What each skill adds to the chance of a pass. No task asks about the last four, which are dead.
EFFECTS = [-0.2] * 3 + [0.2] * 5 + [0.0] * 12
ASKED, BASE = 16, 0.6


def draw(*parts: object) -> float:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) / 2**64


class Planted(Agent):
    """A skill's body is its effect on the tasks of its own topic.

    A noisy agent's luck is drawn afresh in each rollout. A steady one's is the task's, on both sides.
    """

    name = "planted"

    def __init__(self, seed: int, is_noisy: bool) -> None:
        self.seed, self.is_noisy = seed, is_noisy

    @property
    def identity(self) -> object:
        return self.seed, self.is_noisy

    async def run(self, episode: Episode) -> None:
        task = episode.task
        effect = sum(float(skill.body) for skill in episode.skills if skill.name == task.family)
        rollout = (self.seed, task.id, episode.repeat, [skill.body for skill in episode.skills])
        luck = draw(rollout) if self.is_noisy else draw(self.seed, task.id)
        episode.messages.append(AIMessage("yes" if luck < BASE + effect else "no"))


def skill(topic: str, effect: float) -> Skill:
    return Skill(topic.lower().replace(" ", "-"), f"Use when asked how to {topic}.", str(effect))


@functools.cache
def tasks_for(count: int, each: int) -> list[Task]:
    return [
        Task(f"How do I {topic}?", id=f"{topic} {n}", family=skill(topic, 0).name, answers=["yes"])
        for topic in TOPICS[:count]
        for n in range(each)
    ]


def run_audit(agent: Planted, options: argparse.Namespace, out: str) -> dict[str, float]:
    skills, tasks = list(map(skill, TOPICS, EFFECTS)), tasks_for(ASKED, options.tasks)
    result = audit(tasks, agent=agent, skills=skills, out=out)
    found = {one.name: one.verdict for one in result.skills}
    counts = Counter((float(one.body), found[one.name]) for one in skills)
    harmful = {one.name for one in skills if float(one.body) < 0}
    at_once = {one.name for one in result.skills if (one.verdict, one.runs) == ("hurts", 1)}
    return {
        "harmful found": counts[-0.2, "hurts"] / len(harmful),
        "harmful found with no repeats": len(at_once & harmful) / len(harmful),
        "helpful found": counts[0.2, "helps"] / EFFECTS.count(0.2),
        "dead found": sum(found[one.name] == "unused" for one in skills[ASKED:]) / len(skills[ASKED:]),
        "runs that wrongly blame": counts[0.0, "hurts"] + counts[0.2, "hurts"] > 0,
        "runs that wrongly praise": counts[0.0, "helps"] + counts[-0.2, "helps"] > 0,
        "rollouts, of full leave-one-out": result.usage["rollouts"] / (len(tasks) * (len(skills) + 1)),
    }


def run_compare(agent: Planted, options: argparse.Namespace, out: str) -> dict[str, float]:
    """One skill that every task gets, so nothing is saved by skipping unchanged tasks."""
    old, tasks = skill(TOPICS[0], -options.gain / 2), tasks_for(1, options.tasks)
    new = replace(old, body=f"{options.gain / 2:+.3f}")  # another text even with no gain
    result = compare(tasks, agent=agent, skills=new, against=old, seed=agent.seed, out=out)
    verdicts = {verdict: result.verdict == verdict for verdict in ("improved", "worse")}
    return {**verdicts, "rollouts, of two evaluations": result.usage["rollouts"] / (2 * len(tasks))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["audit", "compare"])
    parser.add_argument("--agent", choices=["steady", "noisy"], default="noisy")
    parser.add_argument("--tasks", type=int, default=80, help="for each skill")
    parser.add_argument("--gain", type=float, default=0.3, help="for compare")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    run, totals = run_audit if options.command == "audit" else run_compare, Counter[str]()
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        with tempfile.TemporaryDirectory() as out:
            totals.update(run(Planted(seed, options.agent == "noisy"), options, out))
    print("simulated:", *(f"{name} {total / options.seeds:.1%};" for name, total in totals.items()))


if __name__ == "__main__":
    main()
