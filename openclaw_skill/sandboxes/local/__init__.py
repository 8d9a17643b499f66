"""Sandboxes on this machine, isolated by bubblewrap."""

from openclaw_skill.sandboxes.local.provider import LocalProvider

__all__ = ["LocalProvider"]
