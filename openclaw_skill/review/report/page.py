"""Reads a job from the store and fills the page's templates."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from openclaw_skill.errors import InputError
from openclaw_skill.models import Usage
from openclaw_skill.review.report import decisions, tasks, training
from openclaw_skill.review.report.rendering import render
from openclaw_skill.review.report.skills import SkillShelf
from openclaw_skill.review.report.tables import plain_tables, viewed
from openclaw_skill.rollouts import Json, Rollout, RunStore
from openclaw_skill.rollouts.database import FILE
from openclaw_skill.rollouts.store import StoredJob
from openclaw_skill.skills.tree import Tree


def report(run: str | Path, out: str | Path | None = None, *, job: str | None = None) -> Path:
    """Write a job, finished or not, as one self-contained HTML page, and return its path.

    Args:
        run: A run folder, or a trained model's.
        out: The page's path, by default `report.html` in that folder, or here if that is read-only.
        job: The start of a job's id, in place of the folder's latest job.
    """
    folder = Path(run).expanduser()
    log = training.TrainingLog.read(folder) if (folder / training.RECORD).is_file() else None
    if log and not (folder / "rollouts" / FILE).is_file():
        page = render("untested.html", log=log)
    else:
        with RunStore(folder / "rollouts" if log else folder) as store:
            page = _render(store, _choose(store, job), log)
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


def _render(store: RunStore, job: StoredJob, log: training.TrainingLog | None) -> str:
    result, rollouts = job.result or {}, list(store.rollouts(job_only=True))
    series, measured = decisions.by_series(viewed(store, "update")), tasks.measured(store)
    lines = tasks.in_order([tasks.TaskLine([one]) for one in rollouts] if measured is None else measured)
    before, after = _skill_versions(store, job, series)
    evaluation = store.record("evaluation", "evaluation")
    source = job.config.get("tasks", "tasks").partition(":{")[0]  # generated tasks carry their settings
    return render(
        "page.html",
        store=store,
        job=job,
        result=result,
        tasks_name=PurePath(source).name or source,
        short=_shortener(job.config["agents"]),
        other_jobs=[other for other in store.jobs() if other.id != job.id],
        usage=result.get("usage") or _usage_so_far(store, rollouts),
        shelf=SkillShelf(store, before, after, lines, is_measured=measured is not None),
        lines=lines,
        is_measured=measured is not None,
        paid_here={rollout.key for rollout in rollouts},
        series=series,
        proposals=list(viewed(store, "proposal").values()),
        memos=list(viewed(store, "meta").values()),
        admissions=list(viewed(store, "admission").values()),
        remedies=list(viewed(store, "remedy").values()),
        findings=viewed(store, "skillaudit"),
        flaws=list(viewed(store, "flaw").values()),
        dropped=list(viewed(store, "dropped").values()),
        forest=list(map(Tree.model_validate, viewed(store, "tree").values())),
        log=log,
        samples=training.samples(store) if log else [],
        tables=[] if log else plain_tables(store),
        breakdown=tasks.breakdown(evaluation["tasks"]) if evaluation else {},
        errors=_errors(rollouts),
    )


def _shortener(agents: Sequence[str]) -> Callable[[str], str]:
    """Names lose their owner, folder and server, unless that would make two of them alike."""
    short = {name: PurePath(name.partition("@http")[0]).name for name in agents}
    distinct = len(set(short.values())) == len(short)
    return lambda name: short.get(name, name) if distinct else name


def _skill_versions(store: RunStore, job: StoredJob, series: Sequence[dict[int, Json]]) -> list[list[str]]:
    """What the user had, and what the job ended with or has so far."""
    audited, test = store.record("audited", "audited"), store.record("test", "test") or {}
    given = audited["skills"] if audited else job.config.get("given", [])
    kept = ([u["candidate"] for u in one.values() if u["decision"] == "accepted"] for one in series)
    so_far = [*given, *(versions[-1] for versions in kept if versions)]
    known = {"against": given, "skills": so_far} | job.config | (job.result or {})
    return [test.get("before", known["against"]), known["skills"]]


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
