"""The only place rollouts run: budget, concurrency, retries, cache, store and statistics."""

from openclaw_skill.rollouts.observer import Observer
from openclaw_skill.rollouts.rollout import Request, Rollout
from openclaw_skill.rollouts.run import Run, RunOptions
from openclaw_skill.rollouts.store import Json, RunStore

__all__ = ["Json", "Observer", "Request", "Rollout", "Run", "RunOptions", "RunStore"]
