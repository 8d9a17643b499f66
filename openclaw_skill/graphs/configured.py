"""Gives a command's Python function the defaults that openclaw-skill.toml gives the command."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from openclaw_skill.config import Config, use_config
from openclaw_skill.config.keys import COLUMNS, refuse_unknown, typed
from openclaw_skill.options import check_options, option_names
from openclaw_skill.tasks import load_tasks

F = TypeVar("F", bound=Callable[..., Any])

_PARAMETERS = {"model": "models", "skill": "skills", "skill_judge": "judges", "set": "settings"}
_LOADING = ("verifier", "environment", "user_model", "task_skills")
_TASK_OPTIONS = (*COLUMNS, *_LOADING, "no_judge")
_COMMAND_LINE_ONLY = ("json", "fail_if", "junit", "markdown", "preset", "approve")


def configured(command: str) -> Callable[[F], F]:
    """For a function, sync or async, that takes `**options`. It also does what `checked` does."""

    def decorate(function: F) -> F:
        @contextmanager
        def bound(args: Sequence[object], kwargs: dict[str, Any]) -> Iterator[Callable[[], Any]]:
            check_options(function.__name__, function, kwargs)
            signature = inspect.signature(function)
            signature.bind_partial(*args, **kwargs)
            with use_config(kwargs.pop("config", None)) as config, use_config(config.without_defaults()):
                given = dict(zip(signature.parameters, args, strict=False)) | kwargs
                yield functools.partial(function, **_with_defaults(function, given, config, command))

        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            with bound(args, kwargs) as ready:
                return ready()

        @functools.wraps(function)
        async def acall(*args: object, **kwargs: object) -> object:
            with bound(args, kwargs) as ready:
                return await ready()

        return cast(F, acall if inspect.iscoroutinefunction(function) else call)

    return decorate


def _with_defaults(
    function: Callable[..., object], given: Mapping[str, Any], config: Config, command: str
) -> dict[str, Any]:
    names, where = option_names(function), f"[{command}] of {config.path}"
    options = {_option(name, names): name for name in names}
    known = {*options, *_TASK_OPTIONS, *_COMMAND_LINE_ONLY, *(["set"] if "preset" in names else [])}
    refuse_unknown(config.commands.get(command, {}), known, where)
    defaults = config.defaults_for(command)
    if "set" not in options:  # each stage's settings, or each setting, is then a parameter
        stated = typed(defaults.pop("set", {}), (dict,), f"set in {where}")
        refuse_unknown(stated, names, f"set in {where}")
        defaults |= stated
    values = {options[key]: value for key, value in defaults.items() if key in options and key != "approve"}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in values and type(parameter.default) in (int, bool):
            typed(values[name], (type(parameter.default),), f"{name} in {where}")
        if isinstance(values.get(name), dict) and isinstance(given.get(name), Mapping):
            given = {**given, name: values[name] | given[name]}
    values |= given
    if isinstance(values.get("tasks"), str | Path) and defaults.keys() & _TASK_OPTIONS:
        values["tasks"] = load_tasks(
            values["tasks"],
            columns={key.removesuffix("_column"): defaults[key] for key in COLUMNS if key in defaults},
            judge=not defaults.get("no_judge"),
            **{key: defaults[key] for key in _LOADING if key in defaults},
        )
    return values


def _option(parameter: str, parameters: Collection[str]) -> str:
    """The command line's name for it."""
    return next(
        (key for key, name in _PARAMETERS.items() if name == parameter and key not in parameters), parameter
    )
