"""Learn agent skills from checkable tasks, prove them on held-out tasks, and use them in LangGraph."""

import ast
from importlib import import_module, resources
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from openclaw_skill._public import *  # noqa: F403
else:
    # LangChain takes a second to import, so `_public` is only read, and each name loads on first use.
    _MODULES = {
        alias.name: statement.module
        for statement in ast.parse((resources.files(__name__) / "_public.py").read_bytes()).body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name == "tasks":  # both a subpackage and a command
            return import_module(f"{__name__}.tasks")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
