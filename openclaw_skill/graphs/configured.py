"""Gives a command's Python function the defaults that openclaw-skill.toml gives the command."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, cast

from openclaw_skill.config import Config, use_config
from openclaw_skill.config.keys import COLUMNS, refuse_unknown, typed
from openclaw_skill.options import check_options, option_names
from openclaw_skill.tasks import TaskSet, load_tasks

F = TypeVar("F", bound=Callable[..., Any])

_PARAMETERS = {"model": "models", "skill": "skills", "skill_judge": "judges", "set": "settings"}
_TASK_OPTIONS = (*COLUMNS, "verifier", "no_judge", "task_skills")
_COMMAND_LINE_ONLY = ("json", "fail_if", "junit", "markdown", "preset")


def configured(command: str) -> Callable[[F], F]:
    """For an async function with `**options: Unpack[RunOptions]`. It also does what `checked` does."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)

        @functools.wraps(function)
        async def call(*args: object, **kwargs: Any) -> object:
            check_options(function.__name__, function, kwargs)
            with use_config(kwargs.pop("config", None)) as config, use_config(config.without_defaults()):
                if not config.defaults_for(command):
                    return await function(*args, **kwargs)
                given = dict(zip(signature.parameters, args, strict=False)) | kwargs
                signature.bind_partial(*args, **kwargs)
                return await function(**_with_defaults(function, given, config, command))

        return cast(F, call)

    return decorate


def _with_defaults(
    function: Callable[..., object], given: Mapping[str, Any], config: Config, command: str
) -> dict[str, Any]:
    names, where = option_names(function), f"[{command}] of {config.path}"
    options = {_option(name, names): name for name in names}
    known = {*options, *_TASK_OPTIONS, *_COMMAND_LINE_ONLY, *(["set"] if "search" in names else [])}
    refuse_unknown(config.commands.get(command, {}), known, where)
    defaults = config.defaults_for(command)
    if "set" not in options:  # `learn` takes each stage's settings apart
        defaults |= defaults.pop("set", {})
    values = {options[key]: value for key, value in defaults.items() if key in options}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in values and type(parameter.default) in (int, bool):
            typed(values[name], (type(parameter.default),), f"{name} in {where}")
        if isinstance(values.get(name), dict) and isinstance(given.get(name), Mapping):
            given = {**given, name: values[name] | given[name]}
    values |= given
    if "tasks" in values and not isinstance(values["tasks"], TaskSet) and defaults.keys() & _TASK_OPTIONS:
        values["tasks"] = load_tasks(
            values["tasks"],
            columns={key.removesuffix("_column"): defaults[key] for key in COLUMNS if key in defaults},
            verifier=defaults.get("verifier"),
            judge=not defaults.get("no_judge"),
            task_skills=defaults.get("task_skills", False),
        )
    return values


def _option(parameter: str, parameters: Collection[str]) -> str:
    """The command line's name for it."""
    return next(
        (key for key, name in _PARAMETERS.items() if name == parameter and key not in parameters), parameter
    )
