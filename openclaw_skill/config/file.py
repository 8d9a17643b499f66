"""Reading the file, and which one is in force."""

import functools
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from openclaw_skill.config.keys import COMMANDS, ROLES, SHARED, refuse_unknown, typed
from openclaw_skill.config.named import NamedModel, Price
from openclaw_skill.errors import InputError

FILE = "openclaw-skill.toml"
_WRITERS = ("triggers", "tasks")  # their --model writes, as an optimizer does


@dataclass(frozen=True)
class Config:
    """Options are named as on the command line, with underscores."""

    path: str = FILE
    models: Mapping[str, NamedModel] = field(default_factory=dict)
    shared: Mapping[str, Any] = field(default_factory=dict)  # [defaults] and [roles]
    commands: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def defaults_for(self, command: str) -> dict[str, Any]:
        """A command takes those of them that it has an option for."""
        shared = dict(self.shared)
        if command in _WRITERS and "optimizer" in shared:
            shared["model"] = shared["optimizer"]
        if command in ("", "demo") or command.startswith("train"):  # one's own method, or local weights
            shared.pop("model", None)
        if command.startswith("train"):  # its agent is a function of the model, and its skills are the run's
            shared = {name: value for name, value in shared.items() if name not in ("agent", "skill")}
        return {**shared, **self.commands.get(command, {})}

    def without_defaults(self) -> "Config":
        """For what a command calls once it has applied them."""
        return Config(self.path, self.models)

    def price_of(self, model: str, url: str | None) -> Price | None:
        """For a model that the user's own code built: the price that the file gives a model of that name."""
        prices = {
            one.price
            for one in self.models.values()
            if one.price and model in (one.model, one.model.partition(":")[2])
            if not (url and one.base_url) or url.rstrip("/") == one.base_url.rstrip("/")
        }
        return prices.pop() if len(prices) == 1 else None


_in_force: ContextVar[Config | None] = ContextVar("config", default=None)


def current_config() -> Config:
    """The one that `use_config` set, or else the current folder's."""
    return _in_force.get() or (read_config(FILE) if Path(FILE).exists() else Config())


@contextmanager
def use_config(file: str | Path | Config | None) -> Iterator[Config]:
    """Within the block, models are named by this file, and commands take their defaults from it.

    Args:
        file: In place of openclaw-skill.toml in the current folder. None keeps the one in force.
    """
    config = file if isinstance(file, Config) else read_config(file)
    token = _in_force.set(config)
    try:
        yield config
    finally:
        _in_force.reset(token)


def read_config(file: str | Path | None) -> Config:
    if file is None:
        return current_config()
    path = Path(file).expanduser()
    try:
        return _parse(str(path), path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


@functools.lru_cache(maxsize=8)
def _parse(path: str, text: str) -> Config:
    tables = tomllib.loads(text)
    for name, value in tables.items():
        if not isinstance(value, dict) and name.replace("-", "_") in SHARED:
            raise InputError(f"{name} in {path} belongs under [defaults], or under a command such as [eval]")
    refuse_unknown(tables, {"models", "roles", "defaults", *(c.partition(".")[0] for c in COMMANDS)}, path)
    stages = typed(tables.pop("train", {}), (dict,), f"train in {path}")
    tables |= {f"train.{name}": table for name, table in stages.items()}
    models = typed(tables.pop("models", {}), (dict,), f"models in {path}")
    refuse_unknown(tables, ("roles", "defaults", *COMMANDS), path)
    options = {name: _options(table, f"[{name}] of {path}") for name, table in tables.items()}
    roles, defaults = options.pop("roles", {}), options.pop("defaults", {})
    refuse_unknown(roles, ROLES, f"[roles] of {path}")
    refuse_unknown(defaults, SHARED, f"[defaults] of {path}")
    return Config(
        path,
        {name: NamedModel.of(table, f"[models.{name}] of {path}") for name, table in models.items()},
        defaults | {ROLES[role]: model for role, model in roles.items()},
        options,
    )


def _options(table: object, where: str) -> dict[str, Any]:
    options = {key.replace("-", "_"): value for key, value in typed(table, (dict,), where).items()}
    for key, value in options.items():
        if kinds := SHARED.get(ROLES.get(key, key)):
            typed(value, kinds, f"{key} in {where}")
    return options
