"""A row's `fixtures`: tools that give recorded results, in place of an agent's real ones."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Self

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.cells import as_json, as_text
from openclaw_skill.tasks.marks import folded

NOT_RECORDED = "Error: there is no result for these arguments."
_LEAST_LIKENESS = 0.5


class RecordedCall(BaseModel):
    model_config = ConfigDict(extra="forbid")
    args: dict[str, Any] = {}
    result: Any

    def likeness(self, args: dict[str, Any]) -> float:
        """0 unless each recorded argument is given. Free text, such as a query, need only be like it."""
        worst = 1.0
        for name, value in self.args.items():
            recorded, given = folded(as_text(value)), folded(as_text(args.get(name)))
            if isinstance(value, str) and " " in recorded:
                worst = min(
                    worst, SequenceMatcher(None, sorted(recorded.split()), sorted(given.split())).ratio()
                )
            elif recorded.removesuffix(".0") != given.removesuffix(".0"):
                return 0
        return worst


class RecordedTool(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}  # a JSON schema
    calls: list[RecordedCall] = []

    def tool(self) -> BaseTool:
        """Equal calls get their recorded results in turn, and then the last one again."""
        left = list(self.calls)

        def answer(**args: Any) -> str:
            best = max(left, key=lambda call: (call.likeness(args), len(call.args)), default=None)
            if best is None or best.likeness(args) < _LEAST_LIKENESS:
                return NOT_RECORDED
            if sum(call.args == best.args for call in left) > 1:
                left.remove(best)
            return as_text(best.result)

        names: dict[str, object] = {name: {} for call in self.calls for name in call.args}
        schema = {"type": "object", "properties": names} | self.parameters
        return StructuredTool(name=self.name, description=self.description, args_schema=schema, func=answer)


@dataclass(frozen=True)
class Recordings:
    """Call it to open the environment of one rollout."""

    identity: str  # as JSON
    tools: Sequence[BaseTool] = ()

    @classmethod
    def of(cls, fixtures: object) -> Self:
        try:
            _TOOLS.validate_json(text := as_json(fixtures))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"its fixtures, at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        return cls(text)

    def __bool__(self) -> bool:
        """An empty list brings no tools. It only keeps those of a user's agent from running."""
        return self.identity != "[]"

    @asynccontextmanager
    async def __call__(self) -> AsyncIterator["Recordings"]:
        yield Recordings(self.identity, [one.tool() for one in _TOOLS.validate_json(self.identity)])


_TOOLS = TypeAdapter(list[RecordedTool])
