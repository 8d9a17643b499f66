"""A judge model's marks for a task's rubric, from the evidence that the benchmark's own judge is shown."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import PurePosixPath
from statistics import fmean
from typing import Annotated, Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic import BaseModel, Field, model_validator

from openclaw_skill.errors import InputError
from openclaw_skill.models.structured import never_quoted, visible_text
from openclaw_skill.tasks.score import Attempt, Score

_PROMPT = files(__package__).joinpath("judge.md").read_text(encoding="utf-8")
_RESULT_CHARACTERS = 200
_HIDDEN_FOLDERS = {"skills", "node_modules", "__pycache__"}
_BOOTSTRAP_FILES = {
    f"{name}.md" for name in ("AGENTS", "BOOTSTRAP", "HEARTBEAT", "IDENTITY", "SOUL", "TOOLS", "USER")
}

Mark = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class JudgeView:
    """How many characters of each thing the judge sees. None is all of it, and 0 is none."""

    argument: int | None
    reply: int
    file: int | None
    total: str  # what the judge is asked to report as its total

    @property
    def identity(self) -> object:
        """Stored keys and trees refer to it, so its recipe is fixed."""
        return ("Evidence", []), [self.argument, self.reply, self.file, self.total]


class JudgeMarks(BaseModel, title="Marks"):
    notes: str = ""
    scores: dict[str, Mark]
    total: Mark

    @model_validator(mode="before")
    @classmethod
    def _as_judges_write_it(cls, reply: dict[str, Any]) -> dict[str, Any]:
        def first(*names: str) -> Any:
            return next((reply[name] for name in names if reply.get(name) is not None), None)

        scores, total = first("scores", "criteria_scores") or {}, first("total", "score")
        with contextlib.suppress(AttributeError, KeyError, TypeError):  # the field checks name the fault
            scores = {name: float(v["score"] if isinstance(v, dict) else v) for name, v in scores.items()}
            if scores and (total is None or float(total) > 1):  # left out, or summed
                total = fmean(scores.values())
        return {
            "notes": str(first("notes", "justification", "reasoning") or ""),
            "scores": scores,
            "total": total,
        }


@dataclass(frozen=True)
class Judge:
    request: str = field(repr=False)
    expected: str = field(repr=False)
    rubric: str = field(repr=False)
    evidence: JudgeView
    template: str = field(default=_PROMPT, repr=False)  # a field, so that new wording is a new key

    async def __call__(self, attempt: Attempt) -> Score:
        if attempt.judge is None:
            raise InputError(f"task {attempt.task.id} is scored by a judge: name a judge model")
        seen: dict[str, object] = {"steps": list(_steps(attempt.messages, self.evidence))}
        if self.evidence.file != 0:
            seen["files"] = dict(_texts((await attempt.workspace.snapshot()).files(), self.evidence.file))
        evidence = json.dumps(seen, ensure_ascii=False)
        prompt = self.template.format(
            request=self.request,
            expected=self.expected or "See the rubric.",
            rubric=self.rubric,
            evidence=evidence,
            total=self.evidence.total,
        )
        marks = await attempt.judge.structured(prompt, never_quoted(JudgeMarks, evidence))
        return Score(marks.total, marks.notes, marks.scores)


def _steps(messages: Sequence[BaseMessage], evidence: JudgeView) -> Iterator[dict[str, object]]:
    for message in messages:
        if isinstance(message, HumanMessage):
            yield {"user": message.text}
        elif isinstance(message, ToolMessage):
            yield {"result": message.text[:_RESULT_CHARACTERS]}
        elif isinstance(message, AIMessage):
            if said := visible_text(message)[: evidence.reply]:
                yield {"agent": said}
            for call in message.tool_calls:
                cut = {
                    k: v[: evidence.argument] if isinstance(v, str) else v for k, v in call["args"].items()
                }
                yield {"tool": call["name"], "arguments": cut}


def _texts(workspace: Mapping[str, bytes], characters: int | None) -> Iterator[tuple[str, str]]:
    for name, data in sorted(workspace.items()):
        path = PurePosixPath(name)
        hidden = any(part.startswith(".") or part in _HIDDEN_FOLDERS for part in path.parts)
        if not hidden and path.name not in _BOOTSTRAP_FILES:
            with contextlib.suppress(UnicodeDecodeError):
                yield name, data.decode()[:characters]
