"""Which skills of a folder help, hurt or are never used."""

from openclaw_skill.graphs.audit.findings import AuditResult, SkillAudit
from openclaw_skill.graphs.audit.method import aaudit, audit

__all__ = ["AuditResult", "SkillAudit", "aaudit", "audit"]
