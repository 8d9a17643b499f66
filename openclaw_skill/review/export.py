"""A run's skills, written where an agent looks for them."""

import os
from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import SkillSet
from openclaw_skill.skills.folder import is_unchanged_export

# Under a project or a home folder. deepagents has no fixed place: pass it `skills=["/.agents/skills"]`.
PLACES = {
    "openclaw": ".agents/skills",
    "codex": ".agents/skills",
    "claude-code": ".claude/skills",
    "deepagents": ".agents/skills",
}


def export_skills(
    run: str | Path, folder: str | Path, to: str | Iterable[str] = (), *, force: bool = False
) -> list[Path]:
    """Returns each skill's new folder. With no `to`, they go straight into `folder`.

    `force` exports skills that were not shown to help. It never replaces a file that a person wrote.
    """
    agents = [to] if isinstance(to, str) else list(to)
    for agent in agents:
        if agent not in PLACES:
            raise InputError(f"cannot export to {agent!r}: choose from {', '.join(PLACES)}")
    skills, verdict = _outcome(Path(run))
    if not skills:
        raise InputError(f"{run} has no skills to export")
    if verdict != "improved" and not force:
        finding = f"the verdict of {run} is {verdict}" if verdict else f"{run} has no held-out verdict"
        raise InputError(
            f"{finding}, so its skills were not shown to help: add --force to export them anyway"
        )

    base = Path(folder).expanduser()
    roots = list(dict.fromkeys(base / PLACES[agent] for agent in agents)) or [base]
    targets = [root / skill.name for root in roots for skill in skills]
    for target in targets:  # every place first, so that a refusal leaves nothing half done
        if os.path.lexists(target) and not is_unchanged_export(target):
            raise InputError(f"{target} exists and was written or changed by hand: move it away first")
    for root in roots:
        skills.save(root)
    return targets


def _outcome(run: Path) -> tuple[SkillSet, str | None]:
    """The skills of the latest job that produced any. A verdict counts only for the skills that it judged."""
    with RunStore(run) as store:
        results = [job.result for job in store.jobs() if job.result and "skills" in job.result]
        if not results:
            raise InputError(f"{run} holds no finished optimize, search or learn run")
        return SkillSet(map(store.skill, results[-1]["skills"])), results[-1].get("verdict")
