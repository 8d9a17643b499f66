"""Several verifiers as one."""

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.open_eval import as_verifier
from openclaw_skill.tasks.score import Attempt, Score, Verifier, score_with


class AllOf:
    """The lowest of the scores, with the feedback of each check that fell short.

    Args:
        checks: Any verifiers.
    """

    def __init__(self, *checks: Verifier) -> None:
        if not checks or not all(callable(check) and type(check) is not type for check in checks):
            raise InputError("AllOf takes one or more verifiers, as in AllOf(Number(), ToolCalls('add'))")
        self.checks = tuple(map(as_verifier, checks))
        self.needs_sandbox = any(getattr(check, "needs_sandbox", False) for check in checks)
        self.needs_judge = any(getattr(check, "needs_judge", False) for check in checks)
        self.timeout = sum(getattr(check, "timeout", None) or 0 for check in checks)

    @property
    def identity(self) -> object:
        return "AllOf", *self.checks

    async def __call__(self, attempt: Attempt) -> Score:
        scores = [await score_with(check, attempt) for check in self.checks]
        details: dict[str, float] = {}
        for name, value in (item for score in scores for item in score.details.items()):
            details[name] = min(value, details.get(name, value))
        feedback = " ".join(score.feedback for score in scores if score.value < 1 and score.feedback)
        return Score(min(score.value for score in scores), feedback, details)
