"""An evaluation as the benchmarks report it: by category, over runs, and with upstream's totals."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from math import comb
from statistics import fmean
from typing import Any, Protocol

_PASS = 1 - 1e-9
_QWENCLAWBENCH_CATEGORIES = {
    "Workflow and Agent Orchestration": "WAO",
    "System Operations and Administration": "SOA",
    "Knowledge and Memory Management": "KMM",
    "Finance and Quantitative Trading": "FQT",
    "Data Analysis and Modeling": "DAM",
    "Security and Vulnerability Management": "SVM",
    "Communication and Scheduling": "CS",
    "Research and Information Retrieval": "RIR",
}


class Graded(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def family(self) -> str: ...
    @property
    def score(self) -> float | None: ...
    @property
    def error(self) -> str | None: ...
    @property
    def runs(self) -> Sequence[float | None]: ...


@dataclass(frozen=True)
class Category:
    name: str
    short: str
    tasks: int
    scored: int
    score: float | None


@dataclass(frozen=True)
class Upstream:
    """Totals over every task, with whatever went unscored counted as 0."""

    score: float
    best: float
    average: float
    pass_at_k: list[float]  # for k = 1, 2, ...: a full score in at least one of k runs
    pass_all_k: list[float]  # a full score in all k runs


@dataclass(frozen=True)
class SuiteTable:
    categories: list[Category]
    overall: float | None  # the mean over scored tasks
    # Whole runs, over the tasks that were scored in all of them: no run gains by losing a hard task.
    runs: list[float]
    best: float | None
    average: float | None
    upstream: Upstream
    unscored: dict[str, str]  # the reason, by task

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def rows(self) -> list[tuple[str, ...]]:
        """The header, then one row for each category and each total."""
        tasks, scored = sum(c.tasks for c in self.categories), sum(c.scored for c in self.categories)
        rows: list[tuple[str, object, object, float | None]] = [
            (c.name if c.short == c.name else f"{c.name} ({c.short})", c.tasks, c.scored, c.score)
            for c in self.categories
        ]
        rows.append(("Overall", tasks, scored, self.overall))
        if (count := len(self.runs)) > 1:
            rows += [
                (f"Best of {count} runs", "", "", self.best),
                (f"Average of {count} runs", "", "", self.average),
            ]
        rows.append(("As upstream counts it (unscored = 0)", tasks, "", self.upstream.score))
        cells = [
            (name, str(n), str(k), "-" if score is None else f"{score:.1%}") for name, n, k, score in rows
        ]
        return [("Category", "Tasks", "Scored", "Score"), *cells]

    def __str__(self) -> str:
        rows = self.rows()
        width = max(len(row[0]) for row in rows)
        lines = [name.ljust(width) + "".join(cell.rjust(8) for cell in cells) for name, *cells in rows]
        return "\n".join([*lines, *(f"unscored: {task}: {why}" for task, why in self.unscored.items())])


def suite_table(results: Sequence[Graded]) -> SuiteTable:
    """`results` is an evaluation's `tasks`."""
    groups: dict[str, list[Graded]] = {family: [] for family in _QWENCLAWBENCH_CATEGORIES}
    for result in results:
        groups.setdefault(result.family, []).append(result)
    runs = _run_scores(result.runs for result in results if None not in result.runs)
    return SuiteTable(
        categories=[_category(family or "other", group) for family, group in groups.items() if group],
        overall=_mean(result.score for result in results),
        runs=runs,
        best=max(runs, default=None),
        average=_mean(runs),
        upstream=_upstream([[score or 0.0 for score in result.runs] for result in results]),
        unscored={result.id: result.error or "" for result in results if result.score is None},
    )


def _category(name: str, results: Sequence[Graded]) -> Category:
    scores = [result.score for result in results if result.score is not None]
    return Category(name, _QWENCLAWBENCH_CATEGORIES.get(name, name), len(results), len(scores), _mean(scores))


def _upstream(tasks: Sequence[Sequence[float]]) -> Upstream:
    runs = _run_scores(tasks)
    n, passes = len(runs), [sum(1 for score in task if score >= _PASS) for task in tasks]
    at_least_one = [fmean(1 - comb(n - c, k) / comb(n, k) for c in passes) for k in range(1, n + 1)]
    every = [fmean(comb(c, k) / comb(n, k) for c in passes) for k in range(1, n + 1)]
    return Upstream(fmean(runs), max(runs), fmean(runs), at_least_one, every)


def _run_scores(tasks: Iterable[Sequence[float | None]]) -> list[float]:
    return [fmean(run) for run in zip(*tasks, strict=True)]


def _mean(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None
