"""Learn a skill from a LangSmith data set and from rated production traces.

Set LANGSMITH_API_KEY. With LANGSMITH_TRACING=true the rollouts, their rewards and the two experiments
of the final test appear in LangSmith too.
"""

import argparse
import json
from datetime import timedelta

from openclaw_skill import optimize
from openclaw_skill.review.langsmith import Evaluator, load_dataset, load_traces, sft_rows


def correct(outputs: dict, reference_outputs: dict) -> dict:
    """An ordinary LangSmith evaluator. Its comment goes to the optimizer."""
    [expected] = reference_outputs.values()
    return {"score": outputs["answer"].strip() == expected, "comment": f"Expected: {expected}"}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", help="a data set whose examples have one input and one output")
parser.add_argument("project", help="the project that your application traces to")
parser.add_argument("--feedback", default="user_score", help="the key of its ratings, from 0 to 1")
parser.add_argument("--model", required=True)
args = parser.parse_args()

tasks = load_dataset(args.dataset, verifier=Evaluator(correct))
traces = load_traces(args.project, args.feedback, since=timedelta(days=14))
result = optimize(tasks, args.model, evidence=traces, out="runs/langsmith")
print(result)

# The well-rated conversations, for `train_sft`.
(result.out / "sft.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in sft_rows(traces)))
