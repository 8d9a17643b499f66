"""The fingerprint of a user's agent: its code, prompts, skills, tools and models, but not its state."""

import contextlib
import logging
from pathlib import Path
from types import FunctionType
from typing import Any, TypeGuard

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.load import Serializable
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from openclaw_skill.agents.chooser import SkillChooser, SourceLike
from openclaw_skill.agents.holdings import Holdings
from openclaw_skill.agents.middleware import SkillMiddleware
from openclaw_skill.agents.workspaces import Workspaces
from openclaw_skill.fingerprint import fingerprint, is_frameworks, parts_of, settings_in, users_methods
from openclaw_skill.models.spec import model_identity
from openclaw_skill.skills import Library, Skill
from openclaw_skill.source_code import definition_of, is_users_file, named_by

STATEFUL = (BaseCheckpointSaver, BaseStore, BaseCache, BaseCallbackHandler, logging.Logger)
_MIDDLEWARE = {"skill_agent", "SkillMiddleware", "OnDemandSkillMiddleware", "StagedSkillMiddleware"}
_SKILL_AWARE = {*_MIDDLEWARE, "select_skills"}


class Survey:
    """One walk over everything that `target` can reach. The skills that it finds go into `own`."""

    def __init__(self, target: object, own: Holdings) -> None:
        self.choosers: list[SkillChooser] = []
        self.takes_skills = False  # it holds a skill-aware part, or makes one when it runs
        self.has_middleware = self.has_sandbox = False
        self.texts: set[str] = set()  # in the user's code
        self._own = own
        self._store: BaseStore | None = None
        self._seen: dict[int, tuple[object, str]] = {}  # holding the object keeps its id from reuse
        self.fingerprint = self._once(target)
        self._seen.clear()

    def _once(self, value: object) -> str:
        """A graph's closures all refer to each other, so following every route would never end."""
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            outer = self._store
            if outer is None and isinstance(value, Pregel):
                self._store = value.store
            self._seen[id(value)] = value, fingerprint(self._parts(value), parts=self._once)
            self._store = outer
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> object:
        self.has_middleware |= isinstance(value, SkillMiddleware)
        if isinstance(value, SkillChooser):
            self.choosers.append(value)
            self.takes_skills = True
            return self._skills_of(value), _embedder(value.embeddings)
        if isinstance(value, Workspaces):
            self.has_sandbox = True
            return "sandbox"
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return parts_of(value), _schema(value)
        if isinstance(value, STATEFUL):
            return type(value).__name__
        if isinstance(value, BaseChatModel):
            return type(value).__name__, model_identity(value), users_methods(type(value))
        if isinstance(value, BaseMessage):
            return value.model_dump(exclude={"id"})
        if isinstance(value, Pregel):
            return _graph(value)
        if isinstance(value, BaseChannel):
            return type(value).__name__, getattr(value, "operator", None)
        if isinstance(value, RunnableLambda):
            return getattr(value, "func", None), getattr(value, "afunc", None)
        if isinstance(value, BaseModel) or is_frameworks(value):
            return type(value), settings_in(value)
        return parts_of(value)

    def _function(self, function: FunctionType) -> object:
        if not is_users_file(function.__code__.co_filename):
            return getattr(function, "__wrapped__", None) or parts_of(function)
        definition = definition_of(function)
        names, texts = definition.names, [text for text in definition.constants if isinstance(text, str)]
        self.texts.update(texts)
        self.has_middleware |= not _MIDDLEWARE.isdisjoint(names)
        parts = [parts_of(function)]
        if not _SKILL_AWARE.isdisjoint(names):  # it makes that part when it runs, from skills that it names
            self.takes_skills = True
            named = [*texts, *named_by(function).values(), *(function.__defaults__ or ())]
            parts += [self._skills_of(SkillChooser(place)) for place in named if _holds_skills(place)]
        return parts

    def _skills_of(self, chooser: SkillChooser) -> object:
        return self._own.survey(chooser.place, chooser.read, self._store)


def _holds_skills(place: object) -> TypeGuard[SourceLike]:
    if isinstance(place, list | tuple):
        return bool(place) and all(isinstance(item, Skill) for item in place)
    if isinstance(place, Skill | Library):
        return True
    if not isinstance(place, str | Path) or str(place).strip("./") == "":
        return False
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        folder = Path(place).expanduser()
        return (folder / "SKILL.md").is_file() or any(folder.glob("*/SKILL.md"))
    return False


def _embedder(embeddings: object) -> object:
    """Its class and plain settings, such as the model's name, without its clients and caches."""
    settings = getattr(embeddings, "__dict__", {})
    return type(embeddings), {name: value for name, value in settings.items() if isinstance(value, str | int)}


def _graph(graph: Pregel[Any, Any, Any, Any]) -> object:
    pauses = graph.interrupt_before_nodes, graph.interrupt_after_nodes
    if not isinstance(graph, CompiledStateGraph):
        return {name: node.bound for name, node in graph.nodes.items()}, graph.config, pauses
    builder = graph.builder
    nodes = {name: spec.runnable for name, spec in builder.nodes.items()}
    edges = builder.edges, builder.waiting_edges, builder.branches
    return nodes, edges, builder.channels, builder.state_schema, graph.config, pauses


def _schema(kind: type) -> object:
    if issubclass(kind, BaseModel) and not issubclass(kind, Serializable):
        with contextlib.suppress(Exception):  # not every model has a JSON schema
            return kind.model_json_schema()
    return None
