"""An evaluator from `openevals` or `agentevals` as a verifier."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, Literal

from openclaw_skill.bridge import in_thread
from openclaw_skill.errors import InputError, VerifierError
from openclaw_skill.tasks.history import without_history
from openclaw_skill.tasks.score import Attempt, Score, Verifier
from openclaw_skill.tasks.subsets import shown
from openclaw_skill.tasks.verifiers import final_answer

_PACKAGES = ("openevals.", "agentevals.")


@dataclass(frozen=True)
class OpenEval:
    """Calls `evaluator(inputs=, outputs=, reference_outputs=)`. Several results are averaged."""

    evaluator: Callable[..., Any]
    reference: object = None  # by default each of the task's answers, of which the best counts
    reads: Literal["answer", "json", "messages"] | None = None  # by default, what that evaluator takes
    variables: Mapping[str, object] = field(default_factory=dict)  # others that a judge's prompt names

    def __post_init__(self) -> None:
        if ".graph_trajectory." in _module_of(self.evaluator):
            raise InputError("a rollout keeps messages, not a graph's steps: use a trajectory evaluator")

    async def __call__(self, attempt: Attempt) -> Score:
        module = _module_of(self.evaluator)
        reads = self.reads or (
            "messages" if ".trajectory." in module else "json" if ".json." in module else ""
        )
        outputs: object = final_answer(attempt.answer)
        if reads == "messages":
            outputs = [message for message in without_history(attempt.messages) if message.type != "system"]
        elif reads == "json" and not isinstance(outputs := _parsed(str(outputs)), dict | list):
            return Score(0.0, "The answer must be a JSON object or list.")
        answers = map(_parsed if reads in ("messages", "json") else str, attempt.task.answers)
        references = [self.reference] if self.reference is not None else [*answers] or [None]
        scores = [await self._score(attempt.task.prompt, outputs, reference) for reference in references]
        return max(scores, key=lambda score: score.value)

    async def _score(self, prompt: str, outputs: object, reference: object) -> Score:
        offered = {"inputs": prompt, "outputs": outputs, "reference_outputs": reference}
        parameters = inspect.signature(self.evaluator).parameters
        given = {name: value for name, value in offered.items() if name in parameters}
        found = await in_thread(partial(self.evaluator, **given, **self.variables))
        found = await found if inspect.isawaitable(found) else found
        results = found if isinstance(found, list) else [found]
        if not results or not all(isinstance(one, Mapping) and "score" in one for one in results):
            raise VerifierError(f"the evaluator returned {found!r:.80}, which has no score")
        scores = {str(one.get("key", "score")): float(one["score"]) for one in results}
        feedback = [str(one["comment"]) for one in results if one.get("comment")]
        if failed := [key for key, score in scores.items() if score < 1 and not feedback]:
            feedback = [f"It failed {', '.join(failed)}.", _expected(reference)]
        return Score(fmean(float(one["score"]) for one in results), " ".join(feedback).strip(), scores)


def as_verifier(check: Verifier) -> Verifier:
    return OpenEval(check) if _module_of(check).startswith(_PACKAGES) else check


def _module_of(function: object) -> str:
    return str(getattr(function.func if isinstance(function, partial) else function, "__module__", ""))


def _parsed(text: str) -> object:
    with suppress(ValueError):
        return json.loads(text.removeprefix("```json").strip("`"))
    return text


def _expected(reference: Any) -> str:
    """Of a trajectory, only the calls."""
    calls = []
    for message in reference if isinstance(reference, list) else ():
        made = message.get("tool_calls") if isinstance(message, dict) else getattr(message, "tool_calls", ())
        calls += [call.get("function") or {"name": call["name"], "args": call["args"]} for call in made or ()]
    return "" if reference is None else f"Expected: {', '.join(map(shown, calls)) or shown(reference)}"
