"""Simulated tasks, with a scripted target and optimizer. They measure cost, never the quality of a skill.

Every method talks to the same two functions, `World.answer` and `World.propose`, through plain text.
"""

import functools
import json
import math
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

TARGET_SECONDS, OPTIMIZER_SECONDS, SIGMA = 0.2, 1.0, 0.6
WORKERS = 24
LONG_REQUEST_TOKENS = 1000  # the simulated requests are one line, far shorter than real ones
SPLITS = ("train", "val", "test")
_NAMES = "amber birch cedar delta ember flint grove heron inlet jade kelp larch".split()  # noqa: SIM905
_FILLER = "check find list name count give sort pick show state today record figure entry total item".split()  # noqa: SIM905
_ITEM = re.compile(r"Case (\d+):")
_FAILED = re.compile(r"missed case (\d+)")
_MOST_LINES = 4
LINE = re.compile(r"Always (apply|skip|recall) the (\w+) method(?: over (\w+))? \(note \d+\)\.")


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

    A reflection on 1, 2, 4 or 8 failures gives up to 1, 2, 3 or 4 lines, for their commonest topics that
    lack a rule. `odds` are those of a line from one failure: useful, harmful, neutral, or useful to its
    topic and harmful to another. Each further failure of the topic is one more chance of a useful line.
    """

    seed: int
    calls: Counter = field(default_factory=Counter, compare=False)

    sizes = (80, 40, 80)
    topics = _NAMES[:8]
    odds = (0.5, 0.1, 0.4, 0)
    criteria = 1  # a score is the share of them that are met
    noise = 0.0  # the share of tasks whose luck is drawn again at each try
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
        return fmean(self.pass_rate(self.needs(number), useful, harmful) for number in range(2000, 2400))

    def answer(self, skill, request):
        self.calls["target"] += 1
        number = int(_ITEM.search(request)[1])
        noisy = self._random("noisy", number).random() < self.noise
        self.calls[skill, number] += 1
        dice = self._random("luck", number, [skill, self.calls[skill, number]] if noisy else "")
        rate = self.pass_rate(self.needs(number), *_rules(skill))
        met = len([criterion for criterion in range(self.criteria) if dice.random() < rate])
        return "right" if met == self.criteria else f"missed case {number}, met {met}"

    def propose(self, skill, transcripts):
        """Lines that are worded differently each time, or none if nothing failed."""
        failed = tuple(dict.fromkeys(map(int, _FAILED.findall(transcripts))))
        self.calls[skill, failed] += 1
        dice = self._random("propose", skill, failed, self.calls[skill, failed])
        topics, known = Counter(topic for number in failed for topic in self.needs(number)), _rules(skill)[0]
        lacking = [topic for topic, _ in topics.most_common() if topic not in known] or list(topics)[:1]
        lines = []
        for topic in lacking[: min(_MOST_LINES, len(failed).bit_length())]:
            kinds = dice.choices(["apply", "skip", "recall", "trade"], self.odds, k=topics[topic])
            kind = "apply" if "apply" in kinds else kinds[0]
            victim = dice.choice([other for other in self.topics if other != topic])
            rule = (
                f"apply the {topic} method over {victim}" if kind == "trade" else f"{kind} the {topic} method"
            )
            lines.append(f"Always {rule} (note {dice.randrange(10**6)}).")
        return lines

    def delay(self, mean, *texts):
        """How long a call takes. Its texts are counted: tokens of four characters, and requests quoted."""
        self.calls["tokens"] += sum(map(len, texts)) / 4
        self.calls["requests"] += len(set(_ITEM.findall("".join(texts))))
        return self.dice.lognormvariate(math.log(mean) - SIGMA**2 / 2, SIGMA)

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
    odds = (0.35, 0.2, 0.45, 0)
    noise = 0.2

    def needs(self, number):
        weights = [1 / rank for rank in range(1, len(self.topics) + 1)]
        return tuple(dict.fromkeys(self._random("needs", number).choices(self.topics, weights, k=2)))

    def wording(self, number):
        return " ".join(self._random("words", number).sample(_FILLER, 5))

    def pass_rate(self, needs, useful, harmful):
        return 0.95 * 0.5 ** sum(topic not in useful for topic in needs) * 0.9 ** len(harmful)


class GradedWorld(World):
    """Few tasks, each scored on four criteria. Every try is noisy, and a fifth of the lines are trades."""

    sizes = (32, 12, 80)
    odds = (0.35, 0.1, 0.35, 0.2)
    criteria = 4
    noise = 1.0

    def pass_rate(self, needs, useful, harmful):
        return (0.85 if needs[0] in useful else 0.45) * (0.4 if needs[0] in harmful else 1)


class MixedWorld(TangledWorld):
    """Ten unequal topics, three criteria and trades. Half of its tasks are noisy."""

    sizes = (60, 30, 80)
    topics = _NAMES[:10]
    odds = (0.4, 0.1, 0.35, 0.15)
    criteria = 3
    noise = 0.5

    def needs(self, number):
        weights = [rank**-0.5 for rank in range(1, len(self.topics) + 1)]
        return tuple(dict.fromkeys(self._random("needs", number).choices(self.topics, weights, k=2)))

    def pass_rate(self, needs, useful, harmful):
        return 0.92 * 0.6 ** len(set(needs) - useful) * 0.5 ** len(harmful.intersection(needs))


class HeldOutWorld(TangledWorld):
    """For the report only: nothing may be tuned on it. A task needs up to three of eleven topics."""

    sizes = (72, 36, 80)
    topics = _NAMES[:11]
    odds = (0.3, 0.15, 0.4, 0.15)
    criteria = 2
    noise = 0.35

    def needs(self, number):
        weights = [rank**-0.7 for rank in range(1, len(self.topics) + 1)]
        dice = self._random("needs", number)
        return tuple(dict.fromkeys(dice.choices(self.topics, weights, k=dice.randint(1, 3))))

    def pass_rate(self, needs, useful, harmful):
        return 0.9 * 0.55 ** len(set(needs) - useful) * 0.6 ** len(harmful.intersection(needs))


class NullWorld(World):
    """No edit has any effect: every try at a task passes 60% of the time."""

    sizes = (24, 12, 80)
    noise = 1.0

    def pass_rate(self, needs, useful, harmful):
        return 0.6


class SmallNullWorld(NullWorld):
    sizes = (12, 4, 30)
    criteria = 5


DEVELOPMENT = {"topics": World, "tangled": TangledWorld, "graded": GradedWorld, "mixed": MixedWorld}


def score_of(reply, criteria):
    return 1.0 if reply == "right" else int(reply.split()[-1]) / criteria


@functools.lru_cache(maxsize=1000)
def _rules(skill):
    """The topics that its lines help, and those that they harm."""
    lines = LINE.findall(skill)
    useful, harmful = ({topic for verb, topic, _ in lines if verb == wanted} for wanted in ("apply", "skip"))
    return useful, harmful | {victim for _, _, victim in lines if victim}
