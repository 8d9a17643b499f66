"""`--dry-run`: check a job, and say what it will likely take."""

from openclaw_skill.graphs.dry_run.estimate import Estimate
from openclaw_skill.graphs.dry_run.planning import dry_run, likely_rollouts

__all__ = ["Estimate", "dry_run", "likely_rollouts"]
