"""The agent that a text names: `module:object`, `path/file.py:object`, or a graph in `langgraph.json`."""

import asyncio
import inspect
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from pydantic import BaseModel, ValidationError

from openclaw_skill.agents.outside.programs import PROGRAMS
from openclaw_skill.errors import InputError
from openclaw_skill.named_objects import import_object
from openclaw_skill.redaction import describe

MANIFEST = "langgraph.json"


class _GraphEntry(BaseModel):
    path: str


class _AppManifest(BaseModel):
    graphs: dict[str, str | _GraphEntry]
    dependencies: list[str] = []
    env: str | dict[str, str] = {}


def load_agent(spec: str) -> Any:
    """A function without parameters is called for the agent that it builds."""
    place, _, name = (spec, "", "") if spec.endswith(".json") else spec.rpartition(":")
    if place.endswith(".json"):
        return _from_manifest(Path(place).expanduser(), name)
    if place:
        found = import_object(spec)
        is_factory = inspect.isfunction(found) and set(inspect.signature(found).parameters) <= {"config"}
        return _built(found, spec) if is_factory and callable(found) else found
    if not Path(MANIFEST).is_file():
        raise InputError(
            f"unknown agent {spec!r}: the agents are {', '.join(PROGRAMS)} (each also as NAME:forced),"
            f" module:object, or the name of a graph in {MANIFEST}"
        )
    return _from_manifest(Path(MANIFEST), name)


def _from_manifest(path: Path, name: str) -> object:
    manifest, folder = _read(path), path.parent
    if not name and len(manifest.graphs) == 1:
        (name,) = manifest.graphs
    if (entry := manifest.graphs.get(name)) is None:
        cause = f"unknown agent {name!r}" if name else f"name a graph, as in {path}:NAME"
        raise InputError(f"{cause}: the graphs in {path} are {', '.join(manifest.graphs) or 'none'}")
    if isinstance(manifest.env, str):  # as `langgraph dev` does, since a graph reads its keys from there
        load_dotenv(folder / manifest.env)
    else:
        os.environ.update({key: value for key, value in manifest.env.items() if key not in os.environ})
    local = [folder / one for one in manifest.dependencies if one.startswith(".")]
    roots = [folder, *local, *filter(Path.is_dir, (one / "src" for one in local))]
    found = import_object(entry if isinstance(entry, str) else entry.path, roots)
    return _built(found, name) if inspect.isfunction(found) else found


def _read(path: Path) -> _AppManifest:
    try:
        return _AppManifest.model_validate(json.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, fault['loc'][:2]))}: {fault['msg']}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {describe(error)}") from None


def _built(factory: Callable[..., Any], name: str) -> object:
    def build() -> object:
        made = factory({"configurable": {}}) if inspect.signature(factory).parameters else factory()
        return asyncio.run(made) if inspect.iscoroutine(made) else made

    try:
        with ThreadPoolExecutor(1) as thread:  # a loop runs in this one
            agent = thread.submit(build).result()
    except Exception as error:
        raise InputError(f"cannot build agent {name}: {describe(error)}") from error
    if isinstance(agent, AbstractContextManager | AbstractAsyncContextManager):
        raise InputError(
            f"agent {name} is a context manager: open it in Python, and pass the graph as `agent`"
        )
    return agent
