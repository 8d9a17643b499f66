"""A run as one self-contained HTML page."""

from openclaw_skill.review.report.page import report

__all__ = ["report"]
