"""One skill's tasks, with it and without it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from openclaw_skill.graphs.audit.findings import SkillAudit, SkillVerdict
from openclaw_skill.rollouts import Request, Rollout
from openclaw_skill.rollouts.statistics import Comparison, Pair, Verdict, compare

_VERDICTS: dict[Verdict, SkillVerdict] = {"improved": "helps", "worse": "hurts", "unproven": "unproven"}
_WORTH_REPEATING = 1 / 3  # of the way from no gain to a verdict, which is about one standard error


@dataclass
class Ablation:
    name: str
    tokens: int
    without: Sequence[Request]
    with_it: Sequence[Request]
    pairs: list[Pair] = field(default_factory=list)
    comparison: Comparison | None = None

    @property
    def runs(self) -> int:
        return len(self.pairs) // len(self.without) if self.pairs else 0

    def requests(self) -> list[Request]:
        """Those of its next run."""
        return [replace(one, repeat=one.repeat + self.runs) for one in (*self.without, *self.with_it)]

    def add(self, rollouts: Sequence[Rollout], among: int) -> None:
        """Each run is one more try at a verdict, and widens the interval as any try does."""
        count = len(self.without)
        self.pairs += zip(rollouts[:count], rollouts[count:], strict=True)
        self.comparison = compare(self.pairs, self.runs, among)

    @property
    def lean(self) -> float:
        """How far the gain is from zero, where about 1 is far enough for a verdict."""
        if self.comparison is None:
            return 0.0
        low, high = self.comparison.interval
        return abs(self.comparison.score - self.comparison.baseline) / ((high - low) / 2)

    @property
    def is_worth_repeating(self) -> bool:
        """Repeats average out an agent's chance, so they are wasted on one that scored the same twice."""
        scores, count = [(old.score, new.score) for old, new in self.pairs], len(self.without)
        is_steady = scores[:count] == scores[count : 2 * count]
        return self.verdict == "unproven" and self.lean >= _WORTH_REPEATING and not is_steady

    @property
    def verdict(self) -> SkillVerdict:
        if not self.without:
            return "unused"
        return _VERDICTS[self.comparison.verdict] if self.comparison else "unproven"

    def finding(self) -> SkillAudit:
        found = self.comparison
        return SkillAudit(
            name=self.name,
            used=len(self.without),
            tokens=self.tokens,
            gain=found.score - found.baseline if found else None,
            interval=found.interval if found else None,
            verdict=self.verdict,
            runs=self.runs,
        )
