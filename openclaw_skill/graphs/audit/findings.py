"""What an audit returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from openclaw_skill.graphs.result import Printable, describe_usage, lost_too_many
from openclaw_skill.rollouts import Json
from openclaw_skill.rollouts.causes import describe_failures
from openclaw_skill.skills import Skill

SkillVerdict = Literal["hurts", "helps", "unproven", "unused"]  # in the order in which they are listed


class SkillAudit(BaseModel):
    """One skill. Its gain is the score with it minus the score without it, on the tasks that use it."""

    name: str
    used: int  # tasks
    tokens: int  # of its instructions, estimated
    gain: float | None = None
    interval: tuple[float, float] | None = None  # 95%, for all the used skills at once
    verdict: SkillVerdict
    runs: int = 0  # of each of its tasks, on each side


class Flaw(BaseModel):
    """What can be seen in the files alone."""

    kind: Literal["overlap", "broken reference", "unreadable"]
    skills: list[str]  # names, or the path of a skill that did not load
    detail: str


@dataclass(frozen=True)
class AuditResult(Printable):
    skills: list[SkillAudit]
    flaws: list[Flaw]
    tasks: int
    errors: int  # rollouts that stayed unscored
    failures: dict[str, int]  # rollouts, by cause
    stop_reason: str
    usage: Json
    out: Path

    @property
    def incomplete(self) -> bool:
        """Whether outages took over a tenth of the rollouts."""
        return lost_too_many(self.errors, self.usage["rollouts"])

    def to_json(self) -> Json:
        lists = {
            name: [one.model_dump(mode="json") for one in vars(self)[name]] for name in ("skills", "flaws")
        }
        return {**vars(self), **lists, "out": str(self.out), "incomplete": self.incomplete}

    def _skills(self) -> Sequence[Skill]:
        return ()

    def __str__(self) -> str:
        counts = Counter(skill.verdict for skill in self.skills)
        summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        width = max(len(name) for name in ("skill", *(skill.name for skill in self.skills)))
        lines = [
            f"{'incomplete: ' if self.incomplete else ''}{summary}, on {self.tasks:,} held-out tasks",
            f"{'skill':{width}}  verdict     used   tokens    gain  95% interval",
            *(f"{skill.name:{width}}  {_figures(skill)}" for skill in self.skills),
            *(f"{flaw.kind}: {', '.join(flaw.skills)}: {flaw.detail}" for flaw in self.flaws),
        ]
        if self.errors:
            lines.append(
                f"{self.errors} rollouts stayed unscored. The intervals allow for any result of theirs"
            )
        if self.failures:
            lines.append(f"failures: {describe_failures(self.failures)}")
        return "\n".join([*lines, f"cost: {describe_usage(self.usage)}", f"stopped: {self.stop_reason}"])


def _figures(skill: SkillAudit) -> str:
    text = f"{skill.verdict:8} {skill.used:7,} {skill.tokens:8,}"
    if skill.gain is None or skill.interval is None:
        return text
    gain, low, high = (100 * value for value in (skill.gain, *skill.interval))
    return f"{text} {gain:+7.1f}  {low:+.1f} to {high:+.1f}"
