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
from collections.abc import Callable, Iterable, Mapping, Set
from enum import Enum
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

from openclaw_skill.source_code import closure_of, definition_of, is_users_function, is_users_module, named_by

_CONSTANTS = (str, bytes, int, float, tuple, list, dict, set, frozenset, re.Pattern)
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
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
        is_plain = is_users_object(owner := value.__self__) and not hasattr(owner, "identity")
        return value.__func__, (type(owner), settings_in(owner, value.__name__)) if is_plain else owner
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if dataclasses.is_dataclass(value):
        state = _state(type(value))
        fields = [f.name for f in dataclasses.fields(value) if f.compare and f".{f.name}" not in state]
        return type(value), [_without(getattr(value, name), state) for name in fields]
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


def settings_in(value: object, entry: str = "__call__") -> dict[str, object]:
    """An object's attributes, but for those that it writes to once its `entry` method is called."""
    state = _state(type(value), entry)
    return {name: _without(item, state) for name, item in _attributes(value, state).items()}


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
    state = _written(filter(is_users_function, [function, *inputs.values()]))
    inputs = {name: value for name, value in inputs.items() if name not in state}
    members = in_modules(inputs.values(), {name for name in own.names if f".{name}" not in state})
    settings = {name: _without(value, state) for name, value in inputs.items()}
    return own.text, own.constants, settings, defaults, members


def _written(functions: Iterable[FunctionType]) -> set[str]:
    return {name for function in functions for name in definition_of(function).written}


def _state(kind: type, entry: str = "__call__") -> set[str]:
    """Where the `entry` is known, a method that no other names is a setter, and writes settings."""
    methods = [method for method in users_methods(kind) if method.__name__ not in _CONSTRUCTORS]
    if any(method.__name__ == entry for method in methods):
        called = {entry, *(name for method in methods for name in definition_of(method).names)}
        methods = [method for method in methods if method.__name__ in called]
    return _written(methods)


def _attributes(value: object, state: Set[str]) -> dict[str, object]:
    return {
        name: item
        for name, item in vars(value).items()
        if f".{name}" not in state
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


def _without(value: object, state: Set[str]) -> object:
    """An object on which other code keeps its count, as in `stats.calls += 1`."""
    if not state or not (isinstance(value, SimpleNamespace) or is_users_object(value)):
        return value
    if hasattr(value, "identity") or not any(hasattr(value, name[1:]) for name in state if name[0] == "."):
        return value
    return type(value), _attributes(value, state | _state(type(value)))


def _users_members(kind: type) -> list[object]:
    """A class's methods and constants, and other attributes that those methods name, such as a model."""
    if not (bases := _users_bases(kind)):
        return []
    methods, state = users_methods(kind), _state(kind)
    named = {name for method in methods for name in definition_of(method).names}
    data = [
        (name, value)
        for base in bases
        for name, value in vars(base).items()
        if name[:2] != "__" and f".{name}" not in state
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
