"""A copy of a user's agent with some tools exchanged. The agent itself, which may be live, is untouched.

Only the objects that lead to such a tool are copied: a graph, its tool node, a closure round a subagent.
"""

import copy
import dis
import gc
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from openclaw_skill.agents.chooser import SkillChooser
from openclaw_skill.agents.fixtures import Fixture
from openclaw_skill.agents.identity import STATEFUL
from openclaw_skill.agents.workspaces import Workspaces
from openclaw_skill.fingerprint import in_modules, is_frameworks, is_users_object
from openclaw_skill.source_code import closure_of, definition_of, is_users_function, nested_code

_SHARED = (*STATEFUL, BaseChatModel, SkillChooser, Workspaces, type)


class Wiring:
    """Which objects hold which, from the agent down to its tools."""

    def __init__(self, agent: object) -> None:
        self._agent = agent
        self._objects: dict[int, Any] = {id(agent): agent}
        self._holders: dict[int, list[int]] = defaultdict(list)
        waiting = [agent]
        while waiting:
            holder = waiting.pop()
            for part in _parts(holder):
                if isinstance(part, str | bytes | int | float | None):
                    continue
                self._holders[id(part)].append(id(holder))
                if id(part) not in self._objects:
                    self._objects[id(part)] = part
                    waiting.append(part)
        self._tools = [value for value in self._objects.values() if isinstance(value, BaseTool)]

    @property
    def tool_names(self) -> set[str]:
        return {tool.name for tool in self._tools}

    @property
    def bare_functions(self) -> set[str]:
        """The names of the user's functions that are called directly, where no callback sees it."""
        functions = filter(is_users_function, self._objects.values())
        held = ((_parts(function), definition_of(function).names) for function in functions)
        named = (value for parts, names in held for value in (*parts, *in_modules(parts, names)))
        return {value.__name__ for value in named if is_users_function(value)}

    def with_tools(self, tools: Mapping[str, Fixture]) -> object:
        exchanged = {
            id(tool): tools[tool.name].in_place_of(tool) for tool in self._tools if tool.name in tools
        }
        leading = self._leading_to(exchanged)
        # `deepcopy` takes whatever is in its memo as copied already, but never copies a function itself.
        memo = {key: value for key, value in self._objects.items() if key not in leading}
        memo |= exchanged
        functions = [value for key in leading if isinstance(value := self._objects[key], FunctionType)]
        memo |= {id(function): _twin(function, leading | exchanged.keys()) for function in functions}
        for function in functions:
            _fill(memo[id(function)], function, memo)
        return copy.deepcopy(self._agent, memo)

    def _leading_to(self, ends: Mapping[int, object]) -> set[int]:
        found, waiting = set(ends), list(ends)
        while waiting:
            new = set(self._holders.get(waiting.pop(), ())) - found
            found |= new
            waiting += new
        return found - ends.keys()


def _parts(value: Any) -> Iterable[object]:
    if isinstance(value, FunctionType):
        held = [*_globals(value).values(), *closure_of(value).values()]
        return [*held, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, dict | list | tuple | set | frozenset | partial):
        return gc.get_referents(value)
    if not isinstance(value, _SHARED) and (is_frameworks(value) or is_users_object(value)):
        return [vars(value), *gc.get_referents(value)]
    return ()


def _cells(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _globals(function: FunctionType) -> dict[str, object]:
    """None if it assigns to a global, since a copy's assignments would be lost to the rest of its module."""
    if not is_users_function(function):
        return {}
    steps = [step for code in nested_code(function.__code__) for step in dis.get_instructions(code)]
    if any(step.opname == "STORE_GLOBAL" for step in steps):
        return {}
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return {name: function.__globals__[name] for name in names & function.__globals__.keys()}


def _twin(function: FunctionType, changing: set[int]) -> FunctionType:
    """The same code, with cells and globals of its own only where they are to change."""
    cells, scope = _cells(function), function.__globals__
    cells |= {name: CellType(value) for name, value in closure_of(function).items() if id(value) in changing}
    if any(id(value) in changing for value in _globals(function).values()):
        scope = dict(scope)
    twin = FunctionType(function.__code__, scope, function.__name__, closure=tuple(cells.values()))
    twin.__annotations__, twin.__doc__ = function.__annotations__, function.__doc__
    vars(twin).update(vars(function))
    return twin


def _fill(twin: FunctionType, function: FunctionType, memo: dict[int, Any]) -> None:
    for name, value in closure_of(function).items():
        if (new := copy.deepcopy(value, memo)) is not value:
            _cells(twin)[name].cell_contents = new
    for name, value in _globals(function).items():
        if (new := copy.deepcopy(value, memo)) is not value:
            twin.__globals__[name] = new
    twin.__defaults__ = tuple(copy.deepcopy(value, memo) for value in function.__defaults__ or ())
    twin.__kwdefaults__ = {
        key: copy.deepcopy(value, memo) for key, value in (function.__kwdefaults__ or {}).items()
    }
