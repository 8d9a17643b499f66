"""A task's answers to the interrupts of a graph."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, cast

from langgraph.types import Command, Interrupt

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.subsets import shown


class Approvals:
    """Plays, for one rollout, the person whom the graph asks."""

    def __init__(self, task: Task) -> None:
        self._task_id = task.id
        self._answers = chain(task.interrupts[:-1], repeat(task.interrupts[-1]))

    def lets_pass(self) -> bool:
        """For a breakpoint, which asks no question."""
        return self._decision(next(self._answers))["type"] == "approve"

    def resume(self, questions: Sequence[Interrupt], note: Callable[[str], None]) -> Command[Any]:
        answers = {}
        for question in questions:
            answers[question.id] = answer = self._answer(question.value)
            note(f"The agent paused to ask: {shown(_gist(question.value))}. The answer was: {shown(answer)}")
        return Command(resume=answers)

    def _answer(self, question: object) -> object:
        """LangChain's human-in-the-loop middleware takes one decision for each call that it asks about."""
        answer = next(self._answers)
        match question, answer:
            case _, {"decisions": _}:
                return answer
            case {"action_requests": [_, *others], "review_configs": _}, _:
                return {
                    "decisions": [
                        self._decision(one) for one in (answer, *(next(self._answers) for _ in others))
                    ]
                }
            case {"type": "tool_approval"}, _:
                return self._decision(answer)
        return answer

    def _decision(self, answer: object) -> Mapping[str, object]:
        word: object = answer.strip().lower() if isinstance(answer, str) else answer
        match word:
            case True | "approve" | "yes":
                return {"type": "approve"}
            case False | "reject" | "no":
                return {"type": "reject"}
            case {"type": "approve" | "reject" | "edit" | "respond"}:
                return cast(Mapping[str, object], answer)
        raise InputError(
            f"task {self._task_id} answers a request for approval with {shown(answer):.60}:"
            ' write "approve", "reject" or a decision such as {"type": "reject", "message": "Too much."}'
        )


def _gist(question: object) -> object:
    """The middleware says the same three times over."""
    calls: Sequence[Any]
    match question:
        case {"action_requests": list(calls), "review_configs": _}:
            pass
        case {"type": "tool_approval"}:
            calls = [question]
        case _:
            return question
    return [{"name": call.get("name"), "args": call.get("args")} for call in calls]
