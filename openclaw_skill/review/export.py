"""A run's skills, written where an agent looks for them."""

from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill
from openclaw_skill.skills.saving import Save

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
    """Returns each skill's folder. With no `to`, they go straight into `folder`.

    They are placed as by `SkillSet.save`. `force` exports skills that are unproven, but never worse ones.
    """
    agents = [to] if isinstance(to, str) else list(to)
    for agent in agents:
        if agent not in PLACES:
            raise InputError(f"cannot export to {agent!r}: choose from {', '.join(PLACES)}")
    skills = _worth_exporting(Path(run), force)
    base = Path(folder).expanduser()
    # One agent's folder is often a link to another's.
    roots = {root.resolve(): root for root in [base / PLACES[agent] for agent in agents] or [base]}
    # Every place is checked first, so that a refusal leaves nothing half done.
    saves = [Save(skills, root) for root in roots.values()]
    for save in saves:
        save.write()
    return [folder for save in saves for folder in save.folders]


def _worth_exporting(run: Path, force: bool) -> list[Skill]:
    """The skills of the latest job that produced any. A verdict counts only for the skills that it judged."""
    with RunStore(run) as store:
        results = {job.id: job.result for job in store.jobs() if job.result and "skills" in job.result}
        if not results:
            raise InputError(f"{run} holds no finished optimize, search or learn run")
        store.job_id, result = results.popitem()
        skills, verdict = list(map(store.skill, result["skills"])), result.get("verdict")
        before = {store.skill(v).content for v in (store.record("test", "test") or {}).get("before", ())}
    if not skills:
        raise InputError(f"{run} has no skills to export")
    if verdict == "worse":
        raise InputError(f"the verdict of {run} is worse: its skills did harm, so they are never exported")
    if verdict == "improved":
        return skills
    if before.issuperset(skill.content for skill in skills):
        raise InputError(f"{run} changed nothing in the skills that it began with, so it has none to export")
    if not force:
        finding = f"the verdict of {run} is {verdict}" if verdict else f"{run} has no held-out verdict"
        raise InputError(
            f"{finding}, so its skills were not shown to help: add --force to export them anyway"
        )
    return skills
