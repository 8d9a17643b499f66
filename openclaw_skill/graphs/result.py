"""What `optimize` and `learn` return, and what other results share with it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Self

from openclaw_skill.errors import InputError
from openclaw_skill.models.usage import dollars
from openclaw_skill.rollouts import Json, RunStore
from openclaw_skill.rollouts.causes import describe_failures
from openclaw_skill.rollouts.statistics import Verdict, confidence
from openclaw_skill.skills import Skill, SkillSet


class Printable:
    """In a notebook: the first line of its text as a headline, then the rest, its table and its skills."""

    def _table(self) -> Sequence[Sequence[object]]:
        """Rows, the header first."""
        return ()

    def _skills(self) -> Sequence[Skill]:
        return getattr(self, "skills", ())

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
            for skill in self._skills()
        ]
        # The classes keep MathJax from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _preformatted(text: str) -> str:
    return f'<pre style="white-space:pre-wrap">{escape(text)}</pre>'


def describe_usage(usage: Json) -> str:
    """What 0.2.0 stored has none of the keys that are looked up with `get`."""
    tokens = usage["input_tokens"] + usage["output_tokens"]
    text = f"{usage['rollouts']:,} rollouts, {usage['calls']:,} model calls, {tokens:,} tokens"
    kinds = [f"{n:,} {kind}" for kind in ("cached", "reasoning") if (n := usage.get(f"{kind}_tokens"))]
    text += f" ({', '.join(kinds)})" if kinds else ""
    text += f", {usage['seconds']:.0f} s"
    if cost := usage.get("cost"):
        text = f"{dollars(cost)} for {text}"
    rollouts, calls = usage.get("reused", 0), usage.get("reused_calls", 0)
    if rollouts or calls:
        saved = f", which saved {dollars(usage['reused_cost'])} of that" if usage.get("reused_cost") else ""
        text += f"; {rollouts:,} rollouts and {calls:,} calls were replayed from the run folder{saved}"
    rows = usage.get("by_model", ())
    if len(rows) > 1 and any(row.get("cost") for row in rows):
        for row in rows:
            price = "no known price" if row["cost"] is None else dollars(row["cost"])
            text += f"\n  {row['role']} {row['model']}: {price} for {row['calls']:,} calls"
    return text


def lost_too_many(lost: int, rollouts: int) -> bool:
    """Whether outages took so many rollouts that the job must not pass for done."""
    return 10 * lost > rollouts


def headline(
    verdict: str, baseline: float, score: float, interval: Sequence[float], tasks: int, tries: int = 1
) -> str:
    gain, low, high = (100 * value for value in (score - baseline, *interval))
    return (
        f"{verdict}: {baseline:.1%} -> {score:.1%} on {tasks} held-out tasks"
        f" (gain {gain:+.1f} points, {100 * confidence(tries):.4g}% interval {low:+.1f} to {high:+.1f})"
    )


@dataclass(frozen=True)
class PairedResult(Printable):
    """A verdict on a change. Scores are over the held-out tasks that were scored on both sides."""

    baseline: float
    score: float
    interval: tuple[float, float]  # of the gain: 95%, widened for earlier tries and unscored rollouts
    verdict: Verdict
    tasks: int
    errors: int  # test rollouts that stayed unscored
    by_agent: dict[str, Json]  # baseline, score and interval for each agent
    stop_reason: str
    usage: Json
    _: KW_ONLY
    out: Path
    tries: int = 1  # verdicts on these test tasks in the run folder, this one included
    failures: dict[str, dict[str, int]] = field(default_factory=dict)  # by side of the test, then by cause
    incomplete: bool = False  # outages took over a tenth of the rollouts, or of the test's

    def _about_skills(self) -> list[str]:
        return []

    def __str__(self) -> str:
        lines = [headline(self.verdict, self.baseline, self.score, self.interval, self.tasks, self.tries)]
        if len(self.by_agent) > 1:
            lines += [
                f"  {name}: {s['baseline']:.1%} -> {s['score']:.1%}" for name, s in self.by_agent.items()
            ]
        if self.tries > 1:
            lines.append(f"This is try {self.tries} on these test tasks, so the interval is wider than 95%")
        if self.errors:
            lines.append(
                f"{self.errors} test rollouts stayed unscored. The interval allows for any result of theirs;"
                " run again to retry them"
            )
        lines += [f"{side}: {describe_failures(counts)}" for side, counts in self.failures.items() if counts]
        cost = f"cost: {describe_usage(self.usage)}"
        return "\n".join([*lines, *self._about_skills(), cost, f"stopped: {self.stop_reason}"])


@dataclass(frozen=True)
class Result(PairedResult):
    """Learned skills, and their verdict from the test split."""

    skills: SkillSet  # the ones to use: after the verdict `worse`, those that the run began with
    candidate: SkillSet = field(repr=False)  # the ones that were judged

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """The result of the latest job in a run folder that learned skills and reached a verdict on them."""
        with RunStore(folder) as store:
            results = {
                job.id: job.result
                for job in store.jobs()
                if job.result and {"verdict", "skills"} <= job.result.keys()
            }
            if not results:
                raise InputError(f"{folder} holds no finished optimize or learn run")
            store.job_id, latest = results.popitem()
            return cls.from_stored(latest, store)

    @classmethod
    def from_stored(cls, data: Json, store: RunStore) -> Self:
        """The result of the store's current job."""
        kept = candidate = SkillSet(map(store.skill, data["skills"]))
        if data["verdict"] == "worse":
            kept = SkillSet(map(store.skill, store.records("test")["test"]["before"]))
        fields: dict[str, Any] = {**data, "interval": tuple(data["interval"]), "skills": kept}
        return cls(**fields, candidate=candidate, out=store.folder)

    def to_json(self) -> Json:
        shown = {name: value for name, value in vars(self).items() if name != "candidate"}
        return {**shown, "skills": str(self.out / "skills"), "out": str(self.out)}

    def _about_skills(self) -> list[str]:
        names = ", ".join(skill.name for skill in self.skills) or "none"
        kept = ", as before the run" if self.verdict == "worse" else ""
        return [f"skills: {names}{kept} (in {self.out / 'skills'})"]
