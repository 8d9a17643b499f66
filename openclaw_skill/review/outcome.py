"""What a finished job changed, and whether that may leave its run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import Json, RunStore
from openclaw_skill.rollouts.store import StoredJob
from openclaw_skill.skills import Skill


@dataclass(frozen=True)
class JobOutcome:
    run: Path
    job: StoredJob
    before: list[Skill]
    after: list[Skill]

    @classmethod
    def read(cls, store: RunStore, job_id: str | None = None) -> Self:
        """Of the latest job that produced skills, among those whose id starts with `job_id`."""
        jobs = [job for job in store.jobs() if job.id.startswith(job_id or "")]
        finished = [(job, job.result["skills"]) for job in jobs if job.result and "skills" in job.result]
        if not finished:
            wanted = f"job {job_id} with skills" if job_id else "optimize, search, learn or triggers run"
            raise InputError(f"{store.folder} holds no finished {wanted}")
        job, after = finished[-1]
        store.job_id = job.id
        known: Json = {"before": job.config.get("given", ()), **(store.record("test", "test") or {})}
        before = list(map(store.skill, known["before"]))
        return cls(store.folder, job, before, list(map(store.skill, after)))

    def require_proof(self, verb: str, *, force: bool) -> None:
        """A verdict counts only for the skills that it judged. `force` passes all but a harmful result."""
        result = self.job.result or {}
        verdict = result.get("verdict")
        if verdict == "worse":
            raise InputError(f"the verdict of {self.run} is worse: its skills did harm, so never {verb} them")
        if verdict == "improved" or result.get("errors_fell"):
            return
        if "errors_fell" in result:
            raise InputError(f"held-out errors did not fall in {self.run}, so it has nothing to {verb}")
        if {skill.content for skill in self.before} == {skill.content for skill in self.after}:
            raise InputError(
                f"{self.run} changed nothing in the skills that it began with, so it has none to {verb}"
            )
        if not force:
            said = f"is {verdict}" if verdict else "is missing, as no held-out task was run"
            raise InputError(
                f"the verdict of {self.run} {said}, so its skills were not shown to help:"
                f" add --force to {verb} them anyway"
            )
