"""A run in LangSmith, if the user has turned tracing on. The local store remains the record."""

from openclaw_skill.rollouts.tracing.experiments import EXAMPLE
from openclaw_skill.rollouts.tracing.tracer import JOB, TraceOrigin, Tracer

__all__ = ["EXAMPLE", "JOB", "TraceOrigin", "Tracer"]
