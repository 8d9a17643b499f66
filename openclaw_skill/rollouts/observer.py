"""Watching a run."""

from openclaw_skill.rollouts.rollout import Rollout
from openclaw_skill.rollouts.store import Json


class Observer:
    """Override what you need. An observer that raises is logged and never changes a result."""

    def requested(self, rollouts: int) -> None:
        """This many more rollouts were asked for."""

    def finished(self, rollout: Rollout) -> None:
        """A rollout ended, or was found in the store."""

    def recorded(self, kind: str, record_id: str, data: Json) -> None:
        """A graph wrote down a step."""

    def said(self, text: str) -> None:
        """One line for a person: the stage, an estimate, a decision."""
