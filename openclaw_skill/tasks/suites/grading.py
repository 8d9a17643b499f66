"""How each benchmark joins its automated checks and its judge into one score."""

from dataclasses import dataclass
from typing import ClassVar

from openclaw_skill.tasks.score import Attempt, Score
from openclaw_skill.tasks.suites.grader import Grader
from openclaw_skill.tasks.suites.judge import Judge, JudgeView


@dataclass(frozen=True)
class Rules:
    evidence: JudgeView
    judge_counts_from: float = 0.0  # below this automated score, the judge's marks count as 0


_OVERALL = "one mark from 0 to 1 for the work as a whole"
_MEAN = "the plain mean of those numbers"
PINCHBENCH_1 = Rules(JudgeView(argument=None, reply=0, file=0, total=_OVERALL))
PINCHBENCH_2_RC = Rules(JudgeView(argument=200, reply=2000, file=3000, total=_MEAN))
PINCHBENCH_2 = Rules(JudgeView(argument=200, reply=2000, file=None, total=_MEAN))
QWENCLAWBENCH = Rules(PINCHBENCH_1.evidence, judge_counts_from=0.75)


@dataclass(frozen=True)
class Grading:
    """The verifier of a task in the PinchBench format."""

    grader: Grader | None
    judge: Judge | None
    weights: tuple[float, float] = (0.5, 0.5)  # of the grader and the judge
    judge_counts_from: float = 0.0
    needs_sandbox: ClassVar[bool] = True

    @property
    def needs_judge(self) -> bool:
        return self.judge is not None

    async def __call__(self, attempt: Attempt) -> Score:
        scores = [await part(attempt) for part in (self.grader, self.judge) if part]
        return scores[0] if len(scores) == 1 else self._hybrid(*scores)

    def _hybrid(self, automated: Score, judged: Score) -> Score:
        details = {f"automated.{name}": value for name, value in automated.details.items()}
        details |= {f"llm_judge.{name}": value for name, value in judged.details.items()}
        if self.judge_counts_from:
            details["score_simple"] = self._weighted(automated.value, judged.value)
        counted = judged.value if automated.value >= self.judge_counts_from else 0.0
        feedback = f"{automated.feedback} {judged.feedback}".strip()
        return Score(self._weighted(automated.value, counted), feedback, details)

    def _weighted(self, automated: float, judged: float) -> float:
        first, second = self.weights if any(self.weights) else (1, 1)
        return (automated * first + judged * second) / (first + second)
