"""`--config`, through which every command takes its defaults from openclaw-skill.toml."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option, Typer

from openclaw_skill.config import use_config
from openclaw_skill.config.file import read_config
from openclaw_skill.config.keys import refuse_unknown, typed


def add_config_option(app: Typer) -> None:
    for command in app.registered_commands:
        assert command.callback
        command.callback = _with_config(command.callback)
    for group in app.registered_groups:
        assert group.typer_instance
        add_config_option(group.typer_instance)


def options_of(root: Any, command: str) -> dict[str, Any]:
    """By their names in the file."""
    found = functools.reduce(lambda group, name: group.commands[name], command.split("."), root)
    flags = {flag: option for option in found.params for flag in option.opts if flag.startswith("--")}
    return {flag[2:].replace("-", "_"): option for flag, option in flags.items() if flag != "--config"}


def _read(context: Context, file: Path | None) -> None:
    config, root = read_config(file), context.find_root()
    for name, table in config.commands.items():
        refuse_unknown(table, options_of(root.command, name), f"[{name}] of {config.path}")
    command = ".".join(context.command_path.removeprefix(root.command_path).split())
    options, context.default_map = options_of(root.command, command), {}
    for key, value in config.defaults_for(command).items():
        if key == "set":
            value = _pairs(typed(value, (dict,), f"set in [{command}] of {config.path}"))
        if option := options.get(key):
            # As text, it is checked just as what was typed is.
            texts = [str(item) for item in (value if isinstance(value, list) else [value])]
            context.default_map[option.name] = texts if option.multiple or option.nargs > 1 else str(value)
    context.obj = config


def _pairs(settings: Mapping[str, Any], prefix: str = "") -> list[str]:
    pairs = []
    for name, value in settings.items():
        is_group = isinstance(value, dict) and not prefix
        pairs += (
            _pairs(value, f"{name}.") if is_group else [f"{prefix}{name}={json.dumps(value, default=str)}"]
        )
    return pairs


_ConfigFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="In place of ./openclaw-skill.toml.", is_eager=True, callback=_read),
]


def _with_config(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(context: Context, config: object, **values: Any) -> None:
        stated = context.default_map or {}
        if stated.get("settings"):  # --set adds to the file's
            values["settings"] = [*stated["settings"], *values["settings"]]
        if values.get("no_judge") and values.get("judge") == stated.get("judge"):
            values["judge"] = None
        with use_config(context.obj.without_defaults()):
            command(**values)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        *(one.replace(kind=keyword) for one in inspect.signature(command).parameters.values()),
        inspect.Parameter("config", keyword, default=None, annotation=_ConfigFile),
        inspect.Parameter("context", keyword, annotation=Context),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
