"""Reads a job from the store and fills the page's templates."""

import functools
import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePath

from jinja2 import Environment, PackageLoader

from openclaw_skill.errors import InputError
from openclaw_skill.models import Usage
from openclaw_skill.review.report import charts, diffs, transcripts, trees
from openclaw_skill.review.report.tables import plain_tables, viewed
from openclaw_skill.rollouts import Json, Rollout, RunStore
from openclaw_skill.rollouts.causes import CAUSES, describe_failures
from openclaw_skill.rollouts.statistics import confidence
from openclaw_skill.rollouts.store import StoredJob
from openclaw_skill.tasks.transcript import shorten

_MISSING = "\N{EN DASH}"


def report(run: str | Path, out: str | Path | None = None, *, job: str | None = None) -> Path:
    """Write a job, finished or not, as one self-contained HTML page, and return its path.

    Args:
        run: A run folder, or a trained model's.
        out: The page's path, by default `report.html` in that folder, or here if that is read-only.
        job: The start of a job's id, in place of the folder's latest job.
    """
    folder = Path(run).expanduser()
    if (training := folder / "training.json").is_file():
        page = _render_training(training)
    else:
        with RunStore(folder) as store:
            page = _render(store, _choose(store, job))
    usual = folder / "report.html" if os.access(folder, os.W_OK) else f"{folder.resolve().name}-report.html"
    path = Path(out or usual).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's file name ends in .html, and {path} does not")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path


def _choose(store: RunStore, prefix: str | None) -> StoredJob:
    jobs = [job for job in store.jobs() if job.id.startswith(prefix or "")]
    if not jobs:
        raise InputError(f"{store.folder} holds no job {prefix or 'yet'}")
    store.job_id = jobs[-1].id
    return jobs[-1]


def _render(store: RunStore, job: StoredJob) -> str:
    result = job.result or {}
    rollouts = list(store.rollouts(job_only=True))
    # An id's prefix tells apart the skills that `learn` trains, which may share a name across families.
    updates = [{**data, "series": key.rpartition("/")[0]} for key, data in viewed(store, "update").items()]
    forest = list(viewed(store, "tree").values())
    test, evaluation = store.record("test", "test"), store.record("evaluation", "evaluation")
    so_far = _latest_skills(updates) or job.config.get("given", [])
    versions = {"skills": so_far, **job.config, **result}["skills"]
    if test:
        groups = transcripts.compared(store, test["pairs"])
    else:
        # Stored rollouts that an evaluation reuses belong to an earlier job.
        shown = list(map(store.rollout, evaluation["rollouts"])) if evaluation else rollouts
        groups = transcripts.by_outcome(shown)
    source = job.config.get("tasks", "tasks").partition(":{")[0]  # generated tasks carry their settings
    template = _templates().get_template("page.html")
    return template.render(
        tasks_name=PurePath(source).name or source,
        short=_shortener(job.config["agents"]),
        job=job,
        other_jobs=[other for other in store.jobs() if other.id != job.id],
        result=result,
        usage=result.get("usage") or _usage_so_far(store, rollouts),
        interval=charts.interval(result) if "verdict" in result else None,
        curve=charts.selection_curve(updates),
        skills=[store.skill(version) for version in versions],
        updates=updates,
        proposals=list(viewed(store, "proposal").values()),
        memos=list(viewed(store, "meta").values()),
        admissions=list(viewed(store, "admission").values()),
        forest=forest,
        tables=plain_tables(store),
        breakdown=transcripts.breakdown(evaluation["tasks"]) if evaluation else {},
        groups=groups,
        errors=_errors(rollouts),
        store=store,
    )


def _render_training(path: Path) -> str:
    try:
        record = json.loads(path.read_bytes())
        # Until training ends, the trainer's checkpoints hold its log.
        states = [json.loads(state.read_bytes()) for state in path.parent.glob("*/*/trainer_state.json")]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the training record in {path.parent}: {error}") from None
    logs: list[list[Json]] = [state["log_history"] for state in states]
    history = record.get("history") or max([[], *logs], key=len)
    curves = {name: charts.training_curve(history, name) for name in ("reward", "loss")}
    template = _templates().get_template("training.html")
    return template.render(folder=path.resolve().parent.name, record=record, history=history, curves=curves)


def _shortener(agents: Sequence[str]) -> Callable[[str], str]:
    """Names lose their owner, folder and server, unless that would make two of them alike."""
    short = {name: PurePath(name.partition("@http")[0]).name for name in agents}
    distinct = len(set(short.values())) == len(short)
    return lambda name: short.get(name, name) if distinct else name


def _latest_skills(updates: Sequence[Json]) -> list[str]:
    return list({u["series"]: u["candidate"] for u in updates if u["decision"] == "accepted"}.values())


def _usage_so_far(store: RunStore, rollouts: Sequence[Rollout]) -> Json:
    usage = Usage()
    for row in store.reply_usage().values():
        usage.add(*row)
    journaled = set(usage.counts)
    for row in (row for rollout in rollouts for row in rollout.usage):
        if (row[0], row[1]) not in journaled:  # a user's agent calls its own model
            usage.add(*row)
    return {"rollouts": len(rollouts), **usage.to_json()}


def _errors(rollouts: Sequence[Rollout]) -> list[tuple[str, list[str]]]:
    """Each message with the tasks that it struck, the commonest first."""
    tasks = defaultdict(list)
    for rollout in rollouts:
        if rollout.error:
            tasks[rollout.error].append(rollout.task_id)
    return sorted(tasks.items(), key=lambda item: -len(item[1]))


def _figure(pattern: str, factor: float = 1) -> object:
    return lambda value: (
        pattern.format(value * factor).replace("-", "\N{MINUS SIGN}")
        if isinstance(value, int | float)
        else _MISSING
    )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@functools.cache
def _templates() -> Environment:
    # Autoescaping is what keeps the text of models and users from becoming markup.
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    templates.lstrip_blocks = True
    templates.globals |= {"diffs": diffs, "transcripts": transcripts, "trees": trees}
    templates.globals |= {"causes": CAUSES, "failures": describe_failures, "confidence": confidence}
    templates.filters |= {
        "percent": _figure("{:.1f}%", 100),
        "points": _figure("{:+.1f}", 100),
        "decimal": _figure("{:.2f}"),
        "signed": _figure("{:+.2f}"),
        "whole": _figure("{:,.0f}"),
        "duration": _duration,
        "date": lambda time: f"{datetime.fromtimestamp(time, UTC):%d %b %Y, %H:%M} UTC",
        "shorten": shorten,
    }
    return templates
