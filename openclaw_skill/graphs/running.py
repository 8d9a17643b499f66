"""What every graph shares: nodes that work sync and async, a bound context, and prompts from files."""

import functools
from collections.abc import Callable, Coroutine
from importlib import resources
from string import Template
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.graph.state import CompiledStateGraph

from openclaw_skill.bridge import run_sync

Graph = CompiledStateGraph[Any, Any, Any, Any]


class _BoundGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """LangGraph takes a context with each call, which a caller who nests or streams the graph lacks."""

    def __init__(self, *, context: object, **parts: Any) -> None:
        super().__init__(**parts)
        self.context = context

    def stream(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["context"] = self.context
        return super().stream(*args, **kwargs)

    def astream(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["context"] = self.context
        return super().astream(*args, **kwargs)


def with_context(graph: Graph, context: object) -> Graph:
    parts = {name: part for name, part in vars(graph).items() if name != "__orig_class__"}
    # A method's settings bound its loops, and a large task set needs more steps than LangGraph allows.
    return _BoundGraph(**parts, context=context).with_config(recursion_limit=1_000_000)


def node(step: Callable[[Any], Coroutine[Any, Any, Any]], name: str = "") -> RunnableLambda[Any, Any]:
    """An async step as a node that also runs under `invoke` and `stream`."""
    name = name or getattr(step, "__name__", "step")
    runnable = RunnableLambda(lambda state: run_sync(step(state)), afunc=step, name=name)
    runnable.deps = []  # otherwise LangChain parses the step's source, looking for nested runnables
    return runnable


def prompt(package: str, name: str, /, **values: object) -> str:
    """Fill the `$names` of `prompts/<name>.md` in a package. Values are never read as templates."""
    return _template(package, name).substitute(values).strip()


@functools.cache
def _template(package: str, name: str) -> Template:
    return Template((resources.files(package) / "prompts" / f"{name}.md").read_text(encoding="utf-8"))
