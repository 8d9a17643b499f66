"""What a comparison returns."""

from dataclasses import dataclass
from typing import Literal

from openclaw_skill.graphs.result import PairedResult
from openclaw_skill.rollouts import Json

FailIf = Literal["worse", "unproven"]


@dataclass(frozen=True)
class CompareResult(PairedResult):
    """`baseline` is the old side's score and `score` the new one's, on the tasks that were run."""

    changes: dict[str, str]  # "added", "removed" or "changed", by skill
    unchanged: int  # tasks that get the same on both sides, and so were not compared
    fixed: list[str]  # the ids of the tasks that scored higher on the new side
    broken: list[str]
    folder: str | None  # where the new skills were read from

    def fails(self, fail_if: FailIf) -> bool:
        """Whether the verdict is `fail_if`, or below it."""
        return self.verdict in ("worse", fail_if)

    def assert_not_worse(self) -> None:
        """For a test. It also fails if outages left the comparison incomplete."""
        __tracebackhide__ = True
        if self.incomplete or self.fails("worse"):
            raise AssertionError(str(self))

    def assert_improved(self) -> None:
        """For a test. It also fails if outages left the comparison incomplete."""
        __tracebackhide__ = True
        if self.incomplete or self.fails("unproven"):
            raise AssertionError(str(self))

    def to_json(self) -> Json:
        shown = {name: value for name, value in vars(self).items() if name != "folder"}
        return {**shown, "skills": self.folder, "out": str(self.out)}

    def _about_skills(self) -> list[str]:
        changes = ", ".join(f"{name} {change}" for name, change in self.changes.items())
        lines = [f"skills: {changes or 'the same on both sides'}"]
        if self.unchanged:
            lines.append(f"{self.unchanged:,} tasks get the same skills and model on both sides")
        return lines

    def __str__(self) -> str:
        return f"{'incomplete: ' if self.incomplete else ''}{super().__str__()}"
