"""What `optimize` and `learn` return."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Self

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import Json, RunStore
from openclaw_skill.rollouts.statistics import Verdict
from openclaw_skill.skills import SkillSet


class Printable:
    """In a notebook: the first line of its text as a headline, then the rest, its table and its skills."""

    def _table(self) -> Sequence[Sequence[object]]:
        """Rows, the header first."""
        return ()

    def _repr_html_(self) -> str:
        headline, _, rest = str(self).partition("\n")
        parts = [f'<b style="font-size:1.15em">{escape(headline)}</b>', _preformatted(rest)]
        if rows := self._table():
            header, *body = ([escape(str(cell)) for cell in row] for row in rows)
            lines = ["<th>".join(["", *header]), *("<td>".join(["", *row]) for row in body)]
            parts.append(f"<table><tr>{'<tr>'.join(lines)}</table>")
        parts += [
            f"<details><summary><b>{skill.name}</b>: {escape(skill.description)}</summary>"
            f"{_preformatted(skill.body)}</details>"
            for skill in getattr(self, "skills", ())
        ]
        # The classes keep MathJax from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _preformatted(text: str) -> str:
    return f'<pre style="white-space:pre-wrap">{escape(text)}</pre>'


def describe_usage(usage: Json) -> str:
    tokens = usage["input_tokens"] + usage["output_tokens"]
    calls = f"{usage['rollouts']:,} rollouts, {usage['calls']:,} model calls"
    return f"{calls}, {tokens:,} tokens, {usage['seconds']:.0f} s"


@dataclass(frozen=True)
class Result(Printable):
    """Scores come from the test split only, over the tasks that were scored both times."""

    baseline: float
    score: float
    interval: tuple[float, float]  # 95%, of the gain
    verdict: Verdict
    tasks: int
    errors: int  # test rollouts that stayed unscored
    by_agent: dict[str, Json]  # baseline, score and interval for each agent
    stop_reason: str
    usage: Json
    skills: SkillSet
    out: Path

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """The result of the latest job in a run folder that reached a verdict."""
        with RunStore(folder) as store:
            results = [job.result for job in store.jobs() if job.result and "verdict" in job.result]
            if not results:
                raise InputError(f"{folder} holds no finished optimize or learn run")
            return cls.from_stored(results[-1], store)

    @classmethod
    def from_stored(cls, data: Json, store: RunStore) -> Self:
        skills = SkillSet(map(store.skill, data["skills"]))
        fields: dict[str, Any] = {**data, "interval": tuple(data["interval"]), "skills": skills}
        return cls(**fields, out=store.folder)

    def to_json(self) -> Json:
        return {**vars(self), "skills": str(self.out / "skills"), "out": str(self.out)}

    def __str__(self) -> str:
        gain, low, high = (100 * value for value in (self.score - self.baseline, *self.interval))
        lines = [
            f"{self.verdict}: {self.baseline:.1%} -> {self.score:.1%} on {self.tasks} held-out tasks"
            f" (gain {gain:+.1f} points, 95% interval {low:+.1f} to {high:+.1f})"
        ]
        if len(self.by_agent) > 1:
            lines += [
                f"  {name}: {s['baseline']:.1%} -> {s['score']:.1%}" for name, s in self.by_agent.items()
            ]
        if self.errors:
            lines.append(f"{self.errors} test rollouts stayed unscored; run again to retry them")
        lines += [
            f"skills: {', '.join(skill.name for skill in self.skills) or 'none'} (in {self.out / 'skills'})",
            f"cost: {describe_usage(self.usage)}",
            f"stopped: {self.stop_reason}",
        ]
        return "\n".join(lines)
