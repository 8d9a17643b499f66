"""The conversation logs of Claude Code, Codex and OpenClaw."""

from openclaw_skill.mining.logs.folder import read_logs

__all__ = ["read_logs"]
