"""A run's skills, written where an agent looks for them."""

from collections.abc import Iterable
from pathlib import Path

from openclaw_skill.errors import InputError
from openclaw_skill.review.outcome import JobOutcome
from openclaw_skill.rollouts import RunStore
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
    with RunStore(run) as store:
        outcome = JobOutcome.read(store)
    if not outcome.after:
        raise InputError(f"{run} has no skills to export")
    outcome.require_proof("export", force=force)
    base = Path(folder).expanduser()
    # One agent's folder is often a link to another's.
    roots = {root.resolve(): root for root in [base / PLACES[agent] for agent in agents] or [base]}
    # Every place is checked first, so that a refusal leaves nothing half done.
    saves = [Save(outcome.after, root) for root in roots.values()]
    for save in saves:
        save.write()
    return [folder for save in saves for folder in save.folders]
