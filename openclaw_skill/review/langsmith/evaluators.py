"""A LangSmith evaluator as a verifier."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import convert_to_openai_messages
from langsmith import RunEvaluator, RunTree
from langsmith.evaluation import EvaluationResult, run_evaluator
from langsmith.schemas import Example

from openclaw_skill.errors import VerifierError
from openclaw_skill.rollouts.tracing import EXAMPLE
from openclaw_skill.tasks import Attempt, Score


@dataclass(frozen=True)
class Evaluator:
    """Takes what `langsmith.evaluate` takes as an evaluator. Several results are averaged.

    Its `outputs` hold `messages`, and the agent's reply under `answer` and under the reference's key.
    """

    evaluator: Callable[..., Any] | RunEvaluator

    async def __call__(self, attempt: Attempt) -> Score:
        task = attempt.task
        source = task.metadata.get(EXAMPLE) or {
            "id": uuid5(NAMESPACE_OID, task.id),
            "inputs": {"question": task.prompt},
            "outputs": {"answer": next(iter(task.answers), None), "answers": list(task.answers)},
        }
        outputs = {
            source.get("answer_key") or "answer": attempt.answer,
            "answer": attempt.answer,
            "messages": convert_to_openai_messages(attempt.messages),
        }
        run: Any = RunTree(name=task.id, inputs=source["inputs"], outputs=outputs)
        example = Example(id=source["id"], inputs=source["inputs"], outputs=source["outputs"])
        evaluator = self.evaluator
        if not isinstance(evaluator, RunEvaluator):
            evaluator = run_evaluator(evaluator)
        found = await evaluator.aevaluate_run(run, example)
        results = [found] if isinstance(found, EvaluationResult) else found["results"]
        scores = {result.key: float(result.score) for result in results if result.score is not None}
        if not scores or not all(0 <= score <= 1 for score in scores.values()):
            raise VerifierError(f"the evaluator gave {scores or 'no score'}, not scores from 0 to 1")
        comments = "\n".join(result.comment for result in results if result.comment)
        return Score(fmean(scores.values()), comments, scores)
