"""Content hashes of tasks, verifiers, agents and settings: the keys under which results are stored.

A key follows code and settings, and leaves out what that code writes to, such as a counter or a log.
An object can take charge of its key with an `identity`.
"""

import dataclasses
import functools
import hashlib
import json
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from enum import Enum
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

from openclaw_skill.source_code import closure_of, definition_of, is_users_function, is_users_module, named_by

_CONSTANTS = (str, bytes, int, float, tuple, list, dict, set, frozenset, re.Pattern)
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
_FRAMEWORKS = ("langchain", "langgraph", "deepagents", "openclaw_skill.agents")
_DEPTH = 3  # as in `app.stats.calls += 1`
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode(errors="replace") if isinstance(text, str) else text).hexdigest()[:32]


def fingerprint(*values: object, parts: Callable[[object], object] | None = None) -> str:
    """`parts` takes the place of `parts_of`, for a caller that knows more kinds of object."""
    return digest(json.dumps(_plain(values, (), parts or parts_of)))


def _plain(value: object, parents: tuple[int, ...], parts: Callable[[object], object]) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return digest(value)
    if id(value) in parents:
        return "cycle"
    parents = (*parents, id(value))
    if isinstance(value, list | tuple):
        return [_plain(item, parents, parts) for item in value]
    if isinstance(value, Mapping | Set):
        items = value.items() if isinstance(value, Mapping) else value
        return sorted((_plain(item, parents, parts) for item in items), key=str)
    return _plain(parts(value), parents, parts)


def parts_of(value: object) -> object:
    """What an object's behaviour depends on."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, type):
        return value.__qualname__, _users_members(value)
    if (identity := getattr(value, "identity", None)) is not None:
        return identity
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, MethodType):
        return value.__func__, _as_used(value.__self__, list(filter(is_users_function, [value.__func__])))
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if dataclasses.is_dataclass(value):
        running = _running(type(value), ())
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
        return type(value), list(_unwritten(fields, running).values())
    if settings := getattr(value, "_identifying_params", None):  # a LangChain model
        return type(value), settings, getattr(value, "openai_api_base", None)
    if is_users_object(value):
        return type(value), settings_in(value)
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    try:
        return pickle.dumps(value)
    except Exception:  # locks, clients and the like hold no data that a score depends on
        return _ADDRESS.sub("", repr(value))


def is_users_object(value: object) -> bool:
    return (
        hasattr(value, "__dict__") and not isinstance(value, type | Enum) and any(_users_bases(type(value)))
    )


def is_frameworks(value: object) -> bool:
    return hasattr(value, "__dict__") and any(
        b.__module__.startswith(_FRAMEWORKS) for b in type(value).__mro__
    )


def settings_in(
    value: object, callers: Sequence[FunctionType] = (), depth: int = _DEPTH
) -> dict[str, object]:
    """An object's attributes, but for those that are written to when it is used."""
    kind = type(value)
    attributes = {
        name: item
        for name, item in vars(value).items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
        if getattr(getattr(kind, "__dataclass_fields__", {}).get(name), "compare", True)
    }
    return _unwritten(attributes, _running(kind, callers), depth - 1)


def users_methods(kind: type) -> list[FunctionType]:
    """The methods and properties that the user wrote in a class and its bases."""
    return [method for base in kind.__mro__[:-1] for method in _own_methods(base)]


def in_modules(values: Iterable[object], names: Set[str]) -> list[object]:
    """What code with these names can read from the user's modules, as in `app.checks.LIMIT`."""
    found, modules = [], list(filter(is_users_module, values))
    for module in modules:
        members = [vars(module)[name] for name in sorted(names & vars(module).keys())]
        found += members
        modules += [member for member in members if is_users_module(member) and member not in modules]
    return found


def _function_parts(function: FunctionType) -> object:
    defaults = function.__defaults__, function.__kwdefaults__
    if not is_users_function(function):
        return function.__module__, function.__qualname__, closure_of(function), defaults
    own, inputs = definition_of(function), named_by(function)
    state = _written(running := list(filter(is_users_function, [function, *inputs.values()])))
    inputs = {name: value for name, value in inputs.items() if name not in state}
    members = in_modules(inputs.values(), {name for name in own.names if f".{name}" not in state})
    settings = {name: _as_used(value, running) for name, value in inputs.items()}
    return own.text, own.constants, settings, defaults, members


def _written(functions: Iterable[FunctionType]) -> set[str]:
    return {name for function in functions for name in definition_of(function).written}


def _running(kind: type, callers: Sequence[FunctionType]) -> list[FunctionType]:
    """The callers, and the methods that they or a library can reach. Any other only sets the object up."""
    if not (methods := [method for method in users_methods(kind) if method.__name__ not in _CONSTRUCTORS]):
        return list(callers)
    hooks = {name for base in set(kind.__mro__[:-1]) - set(_users_bases(kind)) for name in vars(base)}
    running = [*callers, *(method for method in methods if method.__name__ in {"__call__", *hooks})]
    for function in running:
        running += [m for m in methods if m.__name__ in definition_of(function).names and m not in running]
    return running


def _unwritten(
    attributes: dict[str, object], running: Sequence[FunctionType], depth: int = _DEPTH
) -> dict[str, object]:
    if not running:
        return attributes
    state = _written(running)
    return {
        name: _as_used(item, running, depth) for name, item in attributes.items() if f".{name}" not in state
    }


def _as_used(value: object, callers: Sequence[FunctionType], depth: int = _DEPTH) -> object:
    is_plain = isinstance(value, SimpleNamespace) or (is_users_object(value) and not is_frameworks(value))
    if not depth or not is_plain or hasattr(value, "identity"):
        return value
    return type(value), settings_in(value, callers, depth)


def _users_members(kind: type) -> list[object]:
    """A class's methods and constants, and other attributes that those methods name, such as a model."""
    if not (bases := _users_bases(kind)):
        return []
    methods = users_methods(kind)
    state = _written(method for method in methods if method.__name__ not in _CONSTRUCTORS)
    named = {name for method in methods for name in definition_of(method).names}
    data = [
        (name, value)
        for base in bases
        for name, value in vars(base).items()
        if name[:2] != "__" and (isinstance(value, str) or f".{name}" not in state)
        if isinstance(value, _CONSTANTS) or (name in named and not hasattr(type(value), "__get__"))
    ]
    return [*methods, *data]


def _users_bases(kind: type) -> list[type]:
    bases = kind.__mro__[:-1]  # without `object`, whose many members are slow to go through
    return [base for base in bases if is_users_module(sys.modules.get(base.__module__)) or _own_methods(base)]


def _own_methods(kind: type) -> list[FunctionType]:
    return list(filter(is_users_function, map(_function_of, vars(kind).values())))


def _function_of(member: object) -> object:
    match member:
        case property():
            return member.fget
        case functools.cached_property():
            return member.func
        case FunctionType():
            return member
    return getattr(member, "__wrapped__", member)  # a static, class or cached method
