"""The Python object that `module:object` or `path/file.py:object` names."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, reduce
from pathlib import Path
from types import ModuleType

from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import digest
from openclaw_skill.redaction import describe


def import_object(spec: str, folders: Iterable[Path] = ()) -> object:
    """Paths start from the first of `folders`. Modules are found in them, and in the current folder."""
    place, _, name = spec.rpartition(":")
    if not (place and all(part.isidentifier() for part in name.split("."))):
        raise InputError(f"{spec!r} names no Python object: write module:object or path/file.py:object")
    roots = [folder.resolve() for folder in (*folders, Path())]
    file = (roots[0] / Path(place).expanduser()).resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"there is no file {file}")
    for root in reversed(roots):
        _search_first(root)
    try:
        with ThreadPoolExecutor(1) as thread:  # the module may call `asyncio.run`, and a loop runs here
            load = partial(_import_file, file, roots) if file else partial(_import, place)
            module = thread.submit(copy_context().run, load).result()  # with the models that --config names
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {place}: {describe(error)}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{place} has no {name}") from None


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _import(name: str) -> ModuleType:
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _import_file(file: Path, roots: Iterable[Path]) -> ModuleType:
    """Under the name that the user's other files import it by, so that it runs only once."""
    top = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    _search_first(top)
    # A folder without __init__.py is a package too, if its files import each other as one.
    is_relative = top == file.parent and b"\nfrom ." in b"\n" + file.read_bytes()
    if is_relative:
        top = next((root for root in roots if root in top.parents), top.parent)
        _search_first(top)
    name = ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
    if "." in name or _origin(name) == file:
        return _import(name)
    name = f"{name}_{digest(str(file))[:8]}"  # another module has its name
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin(name: str) -> Path | None:
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).resolve() if spec and spec.origin else None
