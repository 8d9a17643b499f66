"""Where things go in the page's charts. The templates draw them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from openclaw_skill.rollouts import Json


@dataclass(frozen=True)
class Axis:
    """A range of values, widened to round ticks, laid between two pixel positions."""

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


def interval(result: Json) -> Json:
    low, high = result["interval"]
    gain = result["score"] - result["baseline"]
    x = axis(min(low, gain, -0.01), max(high, gain, 0.01), 0.01, 24, 436)
    return {"x": x, "low": low, "high": high, "gain": gain}


def selection_curve(updates: Sequence[Json]) -> Json | None:
    """Each skill's selection score against the rollouts spent, with a mark for every decision."""
    marks = [{**update, "number": n} for n, update in enumerate(updates) if update["score"] is not None]
    if not marks:
        return None
    scores = [mark["score"] for mark in marks]
    x = axis(0, max(mark["rollouts"] for mark in marks), 1, 44, 500)
    y = axis(min(scores), max(scores), 0.05, 188, 12)
    lines = []
    for series in dict.fromkeys(mark["series"] for mark in marks):
        first, *rest = (mark for mark in marks if mark["series"] == series)
        steps = "".join(f"H{x(mark['rollouts'])}V{y(mark['score'])}" for mark in rest)
        lines.append(f"M{x(first['rollouts'])},{y(first['score'])}{steps}")
    return {"x": x, "y": y, "lines": lines, "marks": marks}


def training_curve(history: Sequence[Json], measure: str) -> Json | None:
    points = {step["step"]: step[measure] for step in history if math.isfinite(step.get(measure, math.nan))}
    if not points:
        return None
    x = axis(0, max(points), 1, 44, 500)
    y = axis(min(points.values()), max(points.values()), 0.01, 188, 12)
    return {"x": x, "y": y, "line": "M" + "L".join(f"{x(step)},{y(value)}" for step, value in points.items())}
