"""Where things go in the page's charts. Across is in percent and down in pixels, so text keeps its size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from openclaw_skill.rollouts import Json

_TOP, _BOTTOM = 12, 168


@dataclass(frozen=True)
class Axis:
    """A range of values, widened to round ticks, laid between two positions."""

    ticks: Sequence[float]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def axis(low: float, high: float, smallest_step: float, start: float, end: float) -> Axis:
    wanted = max((high - low) / 5, smallest_step)
    power = 10 ** math.floor(math.log10(wanted))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= wanted - 1e-9)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:  # one value; stay inside a score's range
        first, last = (first - 1, last) if first else (first, last + 1)
    return Axis([index * step for index in range(first, last + 1)], start, end)


def interval(gain: float, low: float, high: float) -> Axis:
    return axis(min(low, gain, -0.01), max(high, gain, 0.01), 0.01, 0, 100)


@dataclass(frozen=True)
class Mark:
    """A candidate at its own score. `held` is the score of the skill that was current afterwards."""

    number: int  # of its update
    update: Json
    x: float
    score: float
    held: float
    is_partial: bool  # scoring stopped once it could no longer win


def selection_curve(updates: Mapping[int, Json]) -> Json | None:
    """Candidates stand in order and evenly apart, since two may cost the same and score the same."""
    scored = {
        number: update
        for number, update in updates.items()
        if update["score"] is not None and (update["stage"] == "start" or update["after"] is not None)
    }
    if len(scored) < 2:
        return None
    marks = [
        Mark(
            number,
            update,
            x=round(100 * (place + 0.5) / len(scored), 3),
            score=update["score"] if update["decision"] == "accepted" else update["after"],
            held=update["score"],
            is_partial=update["decision"] != "accepted"
            and not math.isclose(update["before"], update["score"]),
        )
        for place, (number, update) in enumerate(scored.items())
    ]
    scores = [score for mark in marks for score in (mark.score, mark.held)]
    y = axis(min(scores), max(scores), 0.05, _BOTTOM, _TOP)
    steps = "".join(f"H{mark.x}V{y(mark.held)}" for mark in marks[1:])
    return {"y": y, "marks": marks, "line": f"M{marks[0].x},{y(marks[0].held)}{steps}"}


def training_curve(history: Sequence[Json], measure: str) -> Json | None:
    points = {step["step"]: step[measure] for step in history if math.isfinite(step.get(measure, math.nan))}
    if not points:
        return None
    x = axis(0, max(points), 1, 0, 100)
    y = axis(min(points.values()), max(points.values()), 0.01, _BOTTOM, _TOP)
    line = "L".join(f"{x(step)},{y(value)}" for step, value in points.items())
    return {"x": x, "y": y, "line": f"M{line}h0"}  # the end makes a lone point show
