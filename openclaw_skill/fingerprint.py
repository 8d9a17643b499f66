"""Content hashes of tasks, verifiers, agents and settings: the keys under which results are stored.

A changed thing must never keep its old key. An object can take charge of that with an `identity`.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import json
import pickle
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Set
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeGuard

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent / "_")[:-1],
)
_INSTALLED = re.compile(r"\b(site|dist)-packages\b")
_COLLECTING_METHODS = {"append", "add", "extend"}
_CONSTANTS = (str, bytes, int, float, tuple, list, dict, set, frozenset, re.Pattern)
_PLUMBING = ("logging", "_thread", "threading", "asyncio")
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
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if dataclasses.is_dataclass(value):
        return type(value), [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
    if settings := getattr(value, "_identifying_params", None):  # a LangChain model
        return type(value), settings, getattr(value, "openai_api_base", None)
    if hasattr(value, "__dict__") and any(map(is_users_function, _users_members(type(value)))):
        return type(value), vars(value)
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    try:
        return pickle.dumps(value)
    except Exception:  # locks, clients and the like hold no data that a score depends on
        return _ADDRESS.sub("", repr(value))


def is_users_function(value: object) -> TypeGuard[FunctionType]:
    if not isinstance(value, FunctionType):
        return False
    code = getattr(getattr(value, "__wrapped__", value), "__code__", value.__code__)
    return "__create_fn__" not in code.co_qualname and is_users_file(code.co_filename)


def is_users_file(path: str) -> bool:
    return not path.startswith(("<frozen", *_LIBRARY_FOLDERS)) and not _INSTALLED.search(path)


def is_users_module(module: object) -> bool:
    if not isinstance(module, ModuleType):
        return False
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return is_users_file(place) if place else module.__name__ == "__main__"


def users_methods(*classes: type) -> list[FunctionType]:
    """The methods and properties that the user wrote in these classes."""
    members = (member for kind in classes for member in vars(kind).values())
    return list(filter(is_users_function, map(_function_of, members)))


def class_data(kind: type) -> list[tuple[str, object]]:
    """The class attributes that the user's methods name, such as a limit or a model."""
    bases = _users_bases(kind)
    methods = users_methods(*bases)
    named = {name for method in methods for code in nested_code(method.__code__) for name in code.co_names}
    named -= set(getattr(kind, "__dataclass_fields__", ()))  # an instance has its own values of these
    return [
        (name, value)
        for base in bases
        for name, value in vars(base).items()
        if name in named and name[:2] != "__" and value is not None
        if not hasattr(type(value), "__get__") and type(value).__module__.partition(".")[0] not in _PLUMBING
    ]


def _users_members(kind: type) -> list[object]:
    """The methods, properties and constants that the user wrote in a class and its bases."""
    found: list[object] = []
    for base in _users_bases(kind):
        found += users_methods(base)
        found += [
            (name, v) for name, v in vars(base).items() if isinstance(v, _CONSTANTS) and name[:2] != "__"
        ]
    return found and found + [item for item in class_data(kind) if not isinstance(item[1], _CONSTANTS)]


def _users_bases(kind: type) -> list[type]:
    bases = kind.__mro__[:-1]  # without `object`, whose many members are slow to go through
    return [
        base for base in bases if is_users_module(sys.modules.get(base.__module__)) or users_methods(base)
    ]


def _function_of(member: object) -> object:
    match member:
        case property():
            return member.fget
        case functools.cached_property():
            return member.func
        case MethodType():
            return member.__func__
        case staticmethod() | classmethod() | functools._lru_cache_wrapper():
            return member.__wrapped__
    return member


def _function_parts(function: FunctionType) -> object:
    code = function.__code__
    inputs = dict(zip(code.co_freevars, (c.cell_contents for c in function.__closure__ or ()), strict=True))
    defaults = function.__defaults__, function.__kwdefaults__
    if not is_users_function(function):
        return function.__module__, function.__qualname__, inputs, defaults
    steps = _instructions(code)
    used = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    inputs |= {name: function.__globals__[name] for name in sorted(used & function.__globals__.keys())}
    # A log or counter that the function writes to is its output, and must not change its key.
    outputs = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    outputs |= {
        load.argval
        for load, call in pairwise(steps)
        if call.opname in ("LOAD_METHOD", "LOAD_ATTR") and call.argval in _COLLECTING_METHODS
    }
    inputs = {name: value for name, value in inputs.items() if name not in outputs}
    outputs |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    read = {step.argval for step in steps if step.opname in ("LOAD_METHOD", "LOAD_ATTR")} - outputs
    imports = _late_imports(steps, function.__globals__.get("__package__"))
    return code, inputs, defaults, _module_attributes(inputs.values(), sorted(read)), imports


def _module_attributes(values: Iterable[Any], names: list[str]) -> list[object]:
    """What code with these names can read from the user's modules, as in `app.checks.LIMIT`."""
    modules = list(dict.fromkeys(filter(is_users_module, values)))
    found = []
    for module in modules:
        for value in (vars(module)[name] for name in names if name in vars(module)):
            found.append(value)
            if is_users_module(value) and value not in modules:
                modules.append(value)
    return found


def _late_imports(steps: list[dis.Instruction], package: str | None) -> list[bytes]:
    """The source of the user's modules that a function imports only when it runs."""
    sources = []
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError, OSError):
                module = importlib.util.resolve_name("." * level.argval + step.argval, package)
                sources += [path.read_bytes() for path in _users_sources(module, members.argval or ())]
    return sources


def _users_sources(module: str, members: Iterable[str]) -> list[Path]:
    """A module's file, and for a package the files of the members that are modules."""
    if (spec := importlib.util.find_spec(module)) is None:
        return []
    paths = [Path(spec.origin)] if spec.has_location and spec.origin else []
    folders = spec.submodule_search_locations or ()
    paths += [Path(folder, f"{member}.py") for folder in folders for member in members]
    return [path for path in paths if is_users_file(str(path)) and path.is_file()]


def nested_code(code: CodeType) -> list[CodeType]:
    return [code, *(inner for c in code.co_consts if isinstance(c, CodeType) for inner in nested_code(c))]


@functools.lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for part in nested_code(code) for step in dis.get_instructions(part)]
