"""Sandboxes in E2B's cloud."""

from openclaw_skill.sandboxes.e2b.provider import E2BProvider

__all__ = ["E2BProvider"]
