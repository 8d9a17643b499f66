"""Keeps keys and personal details out of learned text, so that a skill is safe to publish."""

from openclaw_skill.skills.privacy.scrubber import Scrubber

__all__ = ["Scrubber"]
