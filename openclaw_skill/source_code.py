"""What a user's function says, names and writes to, read from its source where Python has kept that."""

import ast
import contextlib
import functools
import linecache
import re
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import TypeGuard

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent / "_")[:-1],
)
_INSTALLED = re.compile(r"\b(site|dist)-packages\b")
_APPENDING = {"append", "appendleft", "extend"}
_MAYBE_WRITING = {"add", "insert", "update", "put", "put_nowait", "write"}  # unless the result is used


@dataclass(frozen=True)
class Definition:
    text: str | bytes  # without comments and layout
    constants: tuple[object, ...]
    names: frozenset[str]  # of globals and attributes
    globals: frozenset[str]
    written: frozenset[str]  # variables from outside it, and attributes, which start with a dot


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


def nested_code(code: CodeType) -> list[CodeType]:
    return [code, *(inner for c in code.co_consts if isinstance(c, CodeType) for inner in nested_code(c))]


def closure_of(function: FunctionType) -> dict[str, object]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found


def named_by(function: FunctionType) -> dict[str, object]:
    """Its closure, and the globals that it names."""
    names = sorted(definition_of(function).globals & function.__globals__.keys())
    return closure_of(function) | {name: function.__globals__[name] for name in names}


def definition_of(function: FunctionType) -> Definition:
    return _definition(function.__code__, function.__code__.co_filename)


@functools.lru_cache(maxsize=1024)
def _definition(code: CodeType, file: str) -> Definition:
    codes = nested_code(code)
    constants = tuple(value for each in codes for value in each.co_consts if not isinstance(value, CodeType))
    names = frozenset(name for each in codes for name in each.co_names)
    compiled = b"".join(each.co_code for each in codes) + repr([each.co_names for each in codes]).encode()
    found = _functions_in(_source(file)).get((code.co_firstlineno, code.co_name), [])
    if not found:
        return Definition(compiled, constants, names, names, frozenset())
    nodes = [node for function in found for node in ast.walk(function)]
    local = {name for each in codes for name in (*each.co_varnames, *each.co_cellvars)}
    variables = {node.id for node in nodes if isinstance(node, ast.Name)} - local
    written = frozenset(name for node in nodes for name in _written_by(node)) - local
    text = ast.unparse(found[0]) if len(found) == 1 else compiled  # several lambdas share a line
    return Definition(text, constants, names, names & variables, written)


def _source(file: str) -> str:
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv) :][0]  # the program comes just before its arguments
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


@functools.lru_cache(maxsize=64)
def _functions_in(source: str) -> dict[tuple[int, str], list[ast.AST]]:
    """By first line and name."""
    found: dict[tuple[int, str], list[ast.AST]] = {}
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                found.setdefault((line, getattr(node, "name", "<lambda>")), []).append(node)
    return found


def _written_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _APPENDING:
            yield from _holder(target)
        case ast.Expr(ast.Call(func=ast.Attribute(value=target, attr=method))) if method in _MAYBE_WRITING:
            yield from _holder(target)
        case ast.Call(func=ast.Name(id="next"), args=[ast.Name() | ast.Attribute() as target]):
            yield from _holder(target)
        case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            yield from _holder(node)


def _holder(target: ast.AST) -> Iterator[str]:
    match target:
        case ast.Name(id=name):
            yield name
        case ast.Attribute(attr=name):
            yield f".{name}"
        case ast.Subscript(value=inner) | ast.Call(func=ast.Attribute(value=inner, attr="setdefault")):
            yield from _holder(inner)
