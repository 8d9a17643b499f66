"""Whether one set of skills, or one model, does better than another."""

from openclaw_skill.graphs.compare.method import acompare, compare
from openclaw_skill.graphs.compare.outcome import CompareResult

__all__ = ["CompareResult", "acompare", "compare"]
