"""The fingerprint of a user's graph or callable: its code, prompts, tools and models, but not its state."""

import contextlib
import logging
import sys
from functools import cached_property
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.load import Serializable
from langchain_core.messages import BaseMessage
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from openclaw_skill.agents.chooser import SkillChooser
from openclaw_skill.agents.workspaces import Workspaces
from openclaw_skill.fingerprint import (
    class_data,
    fingerprint,
    is_users_file,
    is_users_module,
    nested_code,
    parts_of,
    users_methods,
)
from openclaw_skill.models.spec import model_identity

_FRAMEWORKS = ("langchain", "langgraph", "deepagents", "openclaw_skill.agents")
_STATEFUL = (BaseCheckpointSaver, BaseStore, BaseCache, BaseCallbackHandler, logging.Logger)
_PROMPT_FILES = (".md", ".txt", ".j2", ".jinja", ".jinja2", ".prompt", ".yaml", ".yml")
_SKILL_AWARE = {
    "skill_agent",
    "select_skills",
    "SkillMiddleware",
    "OnDemandSkillMiddleware",
    "StagedSkillMiddleware",
}


class Survey:
    """One walk over everything that `target` can reach."""

    def __init__(self, target: object) -> None:
        self.choosers: list[SkillChooser] = []
        self.takes_skills = False  # it holds a skill-aware part, or makes one when it runs
        self.has_sandbox = False
        self._seen: dict[int, tuple[object, str]] = {}  # holding the object keeps its id from reuse
        self.fingerprint = self._once(target)
        self._seen.clear()

    def _once(self, value: object) -> str:
        """A graph's closures all refer to each other, so following every route would never end."""
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            self._seen[id(value)] = value, fingerprint(self._parts(value), parts=self._once)
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> object:
        if isinstance(value, SkillChooser):  # a rollout replaces its source, which so changes nothing
            self.choosers.append(value)
            self.takes_skills = True
            return "skills"
        if isinstance(value, Workspaces):
            self.has_sandbox = True
            return "sandbox"
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return _class(value)
        if isinstance(value, Path):
            return str(value), _prompt_file(str(value))
        if isinstance(value, _STATEFUL):
            return type(value).__name__
        if isinstance(value, BaseChatModel):
            return type(value).__name__, model_identity(value), users_methods(*type(value).__mro__)
        if isinstance(value, BaseMessage):
            return value.model_dump(exclude={"id"})
        if isinstance(value, Pregel):
            return _graph(value)
        if isinstance(value, BaseChannel):
            return type(value).__name__, getattr(value, "operator", None)
        if isinstance(value, BaseModel) or _is_frameworks(value):
            return type(value), _settings(value)
        if not isinstance(value, MethodType | ModuleType) and _is_users_object(value):
            return getattr(value, "identity", None) or (type(value), _settings(value))
        return parts_of(value)

    def _function(self, function: FunctionType) -> object:
        if not is_users_file(function.__code__.co_filename):
            return getattr(function, "__wrapped__", None) or parts_of(function)
        codes = nested_code(function.__code__)
        names = {name for code in codes for name in code.co_names}
        self.takes_skills |= not _SKILL_AWARE.isdisjoint(names)
        texts = [text for code in codes for text in code.co_consts if isinstance(text, str)]
        return parts_of(function), list(map(_prompt_file, texts))


def _graph(graph: Pregel[Any, Any, Any, Any]) -> object:
    pauses = graph.interrupt_before_nodes, graph.interrupt_after_nodes
    if not isinstance(graph, CompiledStateGraph):
        return {name: node.bound for name, node in graph.nodes.items()}, graph.config, pauses
    builder = graph.builder
    nodes = {name: spec.runnable for name, spec in builder.nodes.items()}
    edges = builder.edges, builder.waiting_edges, builder.branches
    return nodes, edges, builder.channels, builder.state_schema, graph.config, pauses


def _class(kind: type) -> object:
    texts = [
        {name: value for name, value in vars(base).items() if isinstance(value, str) and name[:2] != "__"}
        for base in kind.__mro__
        if is_users_module(sys.modules.get(base.__module__))
    ]
    data = [(name, value) for name, value in class_data(kind) if not any(name in each for each in texts)]
    schema = None
    if issubclass(kind, BaseModel) and not issubclass(kind, Serializable):
        with contextlib.suppress(Exception):  # not every model has a JSON schema
            schema = kind.model_json_schema()
    return kind.__qualname__, users_methods(*kind.__mro__), texts, schema, *data


def _settings(value: object) -> dict[str, object]:
    """Attributes, without what is only worked out from them on first use."""
    return {
        name: item
        for name, item in vars(value).items()
        if not isinstance(getattr(type(value), name, None), cached_property) and name != "_repr"
    }


def _is_frameworks(value: object) -> bool:
    return hasattr(value, "__dict__") and any(
        b.__module__.startswith(_FRAMEWORKS) for b in type(value).__mro__
    )


def _is_users_object(value: object) -> bool:
    return hasattr(value, "__dict__") and is_users_module(sys.modules.get(type(value).__module__))


def _prompt_file(name: str) -> bytes | None:
    with contextlib.suppress(OSError, ValueError):
        return Path(name).read_bytes() if name.endswith(_PROMPT_FILES) else None
    return None
