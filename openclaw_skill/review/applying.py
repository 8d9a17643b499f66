"""A result, written back to where its skills came from, or taken back."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from pydantic import BaseModel

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.result import Printable
from openclaw_skill.options import checked
from openclaw_skill.review.changeset import Changeset
from openclaw_skill.review.outcome import JobOutcome
from openclaw_skill.review.write_back import ChangeKind, Destination, changes_between
from openclaw_skill.rollouts import Json, RunStore

_RECEIPT = "receipt"


class Receipt(BaseModel):
    """What an undo needs. It is stored in the run folder before any file is written."""

    job: str
    to: str
    time: float
    changeset: Changeset


@dataclass(frozen=True)
class Application(Printable):
    status: Literal["applied", "undone", "unchanged", "declined"]
    to: Path
    job: str
    changes: dict[str, ChangeKind]  # by skill
    diff: str = field(repr=False)

    def to_json(self) -> Json:
        return {**vars(self), "to": str(self.to)}

    def __str__(self) -> str:
        if self.status in ("unchanged", "declined"):
            return f"{self.status}: nothing was written to {self.to}"
        changes = ", ".join(f"{kind} {name}" for name, kind in self.changes.items())
        return f"{self.status}: {changes} in {self.to}"


class ApplyOptions(TypedDict, total=False):
    job: str | None
    to: str | Path | None
    undo: bool
    force: bool
    approve: Callable[[str], bool] | None


def apply(
    run: str | Path,
    *,
    job: str | None = None,
    to: str | Path | None = None,
    undo: bool = False,
    force: bool = False,
    approve: Callable[[str], bool] | None = None,
) -> Application:
    """Write a result's changes to the folder that its skills came from: all of them, or none.

    Args:
        run: The run folder.
        job: The start of a job's id. By default the latest with skills, or for `undo` the last applied.
        to: Where the skills are now, if they have moved or were not given as a path.
        undo: Put back the files as they were before.
        force: Apply a result that is unproven, but never one that is worse.
        approve: Is given the diff before anything is written, and answers whether to write it.
    """
    with RunStore(run) as store:
        stored = map(Receipt.model_validate, store.records(_RECEIPT, shared=True).values())
        receipts = sorted((one for one in stored if one.job.startswith(job or "")), key=lambda one: one.time)
        if undo and not receipts:
            raise InputError(f"{run} has no applied job {job or 'yet'}, so there is nothing to undo")
        outcome = JobOutcome.read(store, receipts[-1].job if undo else job)
    if not undo:
        outcome.require_proof("apply", force=force)
    path = Path(to or (receipts[-1].to if undo else _source(outcome))).expanduser().resolve()
    # A folder that has moved has no receipt under its new path.
    own = [one for one in receipts if one.job == outcome.job.id]
    receipt = max(own, key=lambda one: (one.to == str(path), one.time), default=None)
    if not (path.exists() or (undo and receipt and path.name in receipt.changeset.files)):
        raise InputError(f"there is nothing at {path}: say where the skills are with --to FOLDER")
    try:
        return _carry_out(outcome, Destination(path), receipt, undo, approve)
    except OSError as error:
        raise InputError(f"cannot change {path}, so it is as it was: {error}") from None


@checked
async def aapply(run: str | Path, **options: Unpack[ApplyOptions]) -> Application:
    """`apply`, in a thread.

    Args:
        run: The run folder.
        options: Those of `apply`.
    """
    return await asyncio.to_thread(apply, run, **options)


def _source(outcome: JobOutcome) -> Path:
    config, hint = outcome.job.config, "say where they go with --to FOLDER"
    if "source" not in config:
        raise InputError(f"the skills of {outcome.run} did not come from a folder: {hint}")
    source, nearby = Path(config["source"]), (outcome.run / config["source_from_run"]).resolve()
    if source.exists() and nearby.exists() and not source.samefile(nearby):  # the project was copied
        raise InputError(f"the skills of {outcome.run} may be those in {source} or in {nearby}: {hint}")
    return source


def _carry_out(
    outcome: JobOutcome,
    place: Destination,
    receipt: Receipt | None,
    undo: bool,
    approve: Callable[[str], bool] | None,
) -> Application:
    sides = (outcome.after, outcome.before) if undo else (outcome.before, outcome.after)
    changes, job = changes_between(*sides), outcome.job.id
    is_half_done = receipt is not None and receipt.changeset.is_half_done(place.root)
    if not (is_half_done or (changes := place.pending(changes))):
        return Application("unchanged", place.path, job, {}, "")
    whole = receipt.changeset if receipt and (undo or is_half_done) else place.changeset(changes)
    changeset = (whole.reversed() if undo else whole).remaining(place.root)
    shown = place.path, job, {change.name: change.kind for change in changes}, changeset.diff()
    if not changeset.files:
        return Application("unchanged", place.path, job, {}, "")
    if approve and not approve(changeset.diff()):
        return Application("declined", *shown)
    if approve and not is_half_done:
        Destination(place.path).pending(changes)  # a person can take long, and edit meanwhile
    if not undo:
        receipt = Receipt(job=job, to=str(place.path), time=time.time(), changeset=whole)
        with RunStore(outcome.run, write=True) as store:
            store.add_record(_RECEIPT, f"{job} {place.path}", receipt.model_dump(mode="json"), shared=True)
    changeset.write(place.root)
    return Application("undone" if undo else "applied", *shown)
