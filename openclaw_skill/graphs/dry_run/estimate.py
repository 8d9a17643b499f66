"""What a dry run returns."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Self

from openclaw_skill.graphs.result import Printable, describe_usage
from openclaw_skill.models.usage import dollars
from openclaw_skill.rollouts import Json

Span = tuple[float, float]


@dataclass(frozen=True)
class Estimate(Printable):
    """Each figure is a likely range, from low to high, and no limit. None is unknown."""

    command: str
    rollouts: Span
    tokens: Span | None = None
    cost: Span | None = None  # dollars
    seconds: Span | None = None
    by_model: Sequence[Json] = ()  # model, role, tokens and cost
    _: KW_ONLY
    notes: Sequence[str]  # what it rests on
    usage: Json  # what the dry run itself spent

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def to_json(self) -> Json:
        return {"dry_run": True, **asdict(self)}

    def __str__(self) -> str:
        lines = [
            f"dry run: {self.command} can start, and will likely take",
            f"  rollouts  {between(self.rollouts)}",
            f"  tokens    {between(self.tokens)}",
            f"  cost      {between(self.cost, dollars)}",
            f"  time      {between(self.seconds, _duration)}",
        ]
        if len(self.by_model) > 1:
            lines += [
                f"  {row['role']} {row['model']}: {between(row['tokens'])} tokens"
                + (f", {between(row['cost'], dollars)}" if row["cost"] else "")
                for row in self.by_model
            ]
        spent = describe_usage(self.usage) if self.usage["rollouts"] else "nothing"
        return "\n".join([*lines, *self.notes, f"spent: {spent}"])


def between(span: Span | None, write: Callable[[float], str] = "{:,.0f}".format) -> str:
    return " to ".join(dict.fromkeys(map(write, span))) if span else "unknown"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
