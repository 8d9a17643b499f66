"""What `triggers` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten

from openclaw_skill.graphs.result import Printable, describe_usage
from openclaw_skill.graphs.triggers.scoring import Firing, TriggerCounts
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import SkillSet

_MISTAKES_SHOWN = 10


@dataclass(frozen=True)
class TriggerResult(Printable):
    """Counts are on the held-out requests, or with no model on all of them."""

    before: TriggerCounts
    after: TriggerCounts | None  # None if it only measured
    by_skill: dict[str, tuple[TriggerCounts, TriggerCounts | None]]  # before and after
    mistakes: list[Firing] = field(repr=False)  # those of `skills`
    descriptions: dict[str, str]  # the new ones that were judged, by skill
    left_alone: dict[str, str]  # the reason, by skill
    skills: SkillSet = field(repr=False)  # with the new descriptions only if errors fell
    requests: Path
    measured: int
    model_written: int  # of the measured requests
    stop_reason: str
    usage: Json
    out: Path

    @property
    def errors_fell(self) -> bool:
        return self.after is not None and self.after.errors < self.before.errors

    def to_json(self) -> Json:
        return {
            **vars(self),
            **_sides(self.before, self.after),
            "errors_fell": self.errors_fell,
            "by_skill": {name: _sides(*sides) for name, sides in self.by_skill.items()},
            "mistakes": [mistake._asdict() for mistake in self.mistakes],
            "skills": str(self.out / "skills") if self.after else None,
            "requests": str(self.requests),
            "out": str(self.out),
        }

    def __str__(self) -> str:
        which = f"{self.measured} {'held-out ' if self.after else ''}requests"
        which += f" ({self.model_written} model-written)" if self.model_written else ""
        lines = [f"{_figures(self.before, self.after)} on {which}"]
        lines += [
            f"  {name}: {_figures(*sides)}"
            for name, sides in self.by_skill.items()
            if any(side and side.errors for side in sides)
        ]
        lines += [f"{kind} {name}: {request:.100}" for name, request, kind in self.mistakes[:_MISTAKES_SHOWN]]
        if (more := len(self.mistakes) - _MISTAKES_SHOWN) > 0:
            lines.append(f"and {more} more, which --json lists")
        if unasked := [name for name, (counts, _) in self.by_skill.items() if counts.recall is None]:
            lines.append(f"no request was for: {shorten(', '.join(unasked), 200)}")
        lines += [f"left alone: {name} ({reason})" for name, reason in self.left_alone.items()]
        lines.append(f"requests: {self.requests}")
        if self.after:
            lines += [f"cost: {describe_usage(self.usage)}", f"stopped: {self.stop_reason}"]
            lines.append(
                f"New descriptions for {', '.join(self.descriptions)}:"
                f" see `openclaw-skill apply {self.out} --approve`"
                if self.errors_fell
                else "Held-out errors did not fall, so the descriptions stay as they are"
            )
        return "\n".join(lines)


def _sides(before: TriggerCounts, after: TriggerCounts | None) -> Json:
    return {"before": before.to_json(), "after": after.to_json() if after else None}


def _figures(before: TriggerCounts, after: TriggerCounts | None) -> str:
    def shares(values: list[float | None]) -> str:
        return " -> ".join("none" if value is None else f"{value:.0%}" for value in values)

    sides = [before, after] if after else [before]
    return (
        f"errors {' -> '.join(str(side.errors) for side in sides)},"
        f" precision {shares([side.precision for side in sides])},"
        f" recall {shares([side.recall for side in sides])}"
    )
