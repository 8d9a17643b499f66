"""What LangSmith holds, as input: data sets, evaluators and production traces."""

from openclaw_skill.review.langsmith.datasets import load_dataset
from openclaw_skill.review.langsmith.evaluators import Evaluator
from openclaw_skill.review.langsmith.traces import Trace, aload_traces, load_traces, sft_rows

__all__ = ["Evaluator", "Trace", "aload_traces", "load_dataset", "load_traces", "sft_rows"]
