"""Simulated tasks, with a scripted target and optimizer. They measure cost, never the quality of a skill.

Every method talks to the same two functions, `World.answer` and `World.propose`, through plain text.
"""

import json
import math
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

TARGET_SECONDS, OPTIMIZER_SECONDS, HEAVY_SIGMA = 0.2, 1.0, 1.2
LONG_REQUEST_TOKENS = 1000  # the simulated requests are one line, far shorter than real ones
SPLITS = ("train", "val", "test")
_NAMES = "amber birch cedar delta ember flint grove heron inlet jade kelp larch".split()  # noqa: SIM905
_FILLER = "check find list name count give sort pick show state today record figure entry total item".split()  # noqa: SIM905
_ITEM = re.compile(r"Case (\d+):")
_FAILED = re.compile(r"missed case (\d+)")
LINE = re.compile(r"Always (apply|skip|recall) the (\w+) method \(note \d+\)\.")


class Point(NamedTuple):
    """The best skill at a moment, and what had been spent."""

    skill: str
    rollouts: int = 0
    calls: int = 0  # of the optimizer
    tokens: float = 0
    tokens_if_long: float = 0
    seconds: float = 0


@dataclass(frozen=True)
class Item:
    number: int
    needs: tuple[str, ...]
    prompt: str


@dataclass(frozen=True)
class World:
    """The first task: 8 equally common topics. A topic's rule lifts its pass rate from 40% to 90%.

    A reflection gives one line. It is useful, harmful or neutral 50%, 10% and 40% of the time. A useful
    one is the rule of the commonest failing topic that lacks one, and a harmful one zeroes a topic.
    """

    seed: int
    latency: str = "none"  # or "fixed" or "heavy"
    calls: Counter = field(default_factory=Counter, compare=False)

    sizes = (80, 40, 80)
    topics = _NAMES[:8]
    odds = (0.5, 0.1, 0.4)
    noise = 0.0  # the share of tasks whose luck is drawn again for each skill
    dice: random.Random = field(default_factory=random.Random, compare=False)

    def __post_init__(self):
        self.dice.seed(self.seed)

    def needs(self, number):
        return (self.topics[number % len(self.topics)],)

    def wording(self, number):
        return " ".join([*self.needs(number), *self._random("words", number).sample(_FILLER, 4)])

    def pass_rate(self, needs, useful, harmful):
        return 0.0 if needs[0] in harmful else 0.9 if needs[0] in useful else 0.4

    def split(self, name):
        start = sum(self.sizes[: SPLITS.index(name)])
        numbers = range(start, start + self.sizes[SPLITS.index(name)])
        return [Item(n, self.needs(n), f"Case {n}: {self.wording(n)}") for n in numbers]

    def true_score(self, skill):
        useful, harmful = _rules(skill)
        return fmean(self.pass_rate(self.needs(number), useful, harmful) for number in range(2000, 3000))

    def answer(self, skill, request):
        self.calls["target"] += 1
        number = int(_ITEM.search(request)[1])
        noisy = self._random("noisy", number).random() < self.noise
        luck = self._random("luck", number, skill if noisy else "").random()
        passed = luck < self.pass_rate(self.needs(number), *_rules(skill))
        return "right" if passed else f"missed case {number}"

    def propose(self, skill, transcripts):
        """One line, worded differently each time, or None if nothing failed."""
        failed = dict.fromkeys(map(int, _FAILED.findall(transcripts)))
        if not failed:
            return None
        self.calls[skill, tuple(failed)] += 1
        dice = self._random("propose", skill, tuple(failed), self.calls[skill, tuple(failed)])
        topics = Counter(topic for number in failed for topic in self.needs(number))
        lacking = [topic for topic, _ in topics.most_common() if topic not in _rules(skill)[0]]
        verb = dice.choices(["apply", "skip", "recall"], self.odds)[0]
        if verb == "apply" and not lacking:
            verb = "recall"
        topic = lacking[0] if verb == "apply" else dice.choice(list(topics))
        return f"Always {verb} the {topic} method (note {dice.randrange(10**6)})."

    def delay(self, mean, *texts):
        """How long a call takes. Its texts are counted: tokens of four characters, and requests quoted."""
        self.calls["tokens"] += sum(map(len, texts)) / 4
        self.calls["requests"] += len(set(_ITEM.findall("".join(texts))))
        if self.latency == "heavy":
            return self.dice.lognormvariate(math.log(mean) - HEAVY_SIGMA**2 / 2, HEAVY_SIGMA)
        return mean if self.latency == "fixed" else 0

    def point(self, skill, seconds):
        calls = self.calls
        if_long = calls["tokens"] + LONG_REQUEST_TOKENS * calls["requests"]
        return Point(skill, calls["target"], calls["optimizer"], calls["tokens"], if_long, seconds)

    def _random(self, *parts):
        return random.Random(json.dumps([self.seed, *parts]))


class TangledWorld(World):
    """The second task. Twelve topics of very unequal frequency, which a request's words do not reveal.

    A task needs one or two topics, and each missing rule halves its pass rate of 95%. One task in five is
    noisy. Reflection is useful 35% of the time and harmful 20%, and a harmful line costs every task a tenth.
    """

    sizes = (120, 60, 80)
    topics = _NAMES
    odds = (0.35, 0.2, 0.45)
    noise = 0.2

    def needs(self, number):
        weights = [1 / rank for rank in range(1, len(self.topics) + 1)]
        return tuple(dict.fromkeys(self._random("needs", number).choices(self.topics, weights, k=2)))

    def wording(self, number):
        return " ".join(self._random("words", number).sample(_FILLER, 5))

    def pass_rate(self, needs, useful, harmful):
        return 0.95 * 0.5 ** sum(topic not in useful for topic in needs) * 0.9 ** len(harmful)


class NullWorld(World):
    """No edit has any effect: every try at a task passes 60% of the time."""

    noise = 1.0

    def pass_rate(self, needs, useful, harmful):
        return 0.6


WORLDS = {"topics": World, "tangled": TangledWorld}


def _rules(skill):
    lines = LINE.findall(skill)
    return tuple({topic for verb, topic in lines if verb == wanted} for wanted in ("apply", "skip"))
