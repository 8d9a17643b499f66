"""A task's tools, in a form that can be told from the agent's own tools of the same names."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.pydantic import get_fields
from pydantic import Field

from openclaw_skill.agents.inner_steps import InnerSteps, current_steps
from openclaw_skill.bridge import run_sync

# A callback learns only the name of the tool that starts, which a fixture shares with the real one.
running_fixture: ContextVar[str | None] = ContextVar("running_fixture", default=None)


class Fixture(BaseTool):
    """Passes calls on to the task's own object, whose state the verifier may read."""

    tool: BaseTool = Field(exclude=True)
    unwanted: frozenset[str] = frozenset()  # what a tool node injects for the real tool, such as its state
    watchers: list[InnerSteps] = Field(default_factory=list, exclude=True)  # its copies share the list

    @classmethod
    def of(cls, tool: BaseTool) -> Self:
        return cls(tool=tool, **{name: getattr(tool, name) for name in BaseTool.model_fields})

    def in_place_of(self, real: BaseTool) -> Self:
        return self.model_copy(update={"unwanted": injected_into(real) - _parameters(self.tool)})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "tool":
            raise AttributeError(name)
        return getattr(self.tool, name)

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.tool.get_input_schema(config)

    def run(self, tool_input: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(self.tool, StructuredTool) and self.tool.func is None:  # async only, in a sync graph
            return run_sync(self.arun(tool_input, *arguments, **options))
        with self._running():
            return self.tool.run(self._wanted(tool_input), *arguments, **options)

    async def arun(self, tool_input: Any, *arguments: Any, **options: Any) -> Any:
        with self._running():
            return await self.tool.arun(self._wanted(tool_input), *arguments, **options)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """In a thread that lost the rollout's context, the call would be missing from the transcript."""
        steps = current_steps.set(current_steps.get() or next(iter(self.watchers), None))
        name = running_fixture.set(self.name)
        try:
            yield
        finally:
            running_fixture.reset(name)
            current_steps.reset(steps)

    def _run(self, **arguments: Any) -> Any:
        return self.run(arguments)

    def _wanted(self, tool_input: object) -> Any:
        if not isinstance(tool_input, dict):
            return tool_input
        return {name: value for name, value in tool_input.items() if name not in self.unwanted}


def injected_into(tool: BaseTool) -> frozenset[str]:
    """The parameters that a tool node fills in, and the model does not see."""
    return _parameters(tool).difference(tool.args)


def _parameters(tool: BaseTool) -> frozenset[str]:
    return frozenset(get_fields(tool.get_input_schema()))
