"""Settings that start from a preset."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from openclaw_skill.errors import InputError


class PresetSettings(BaseModel):
    """The fields' defaults are the default preset, and `paper` holds what the other one changes."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    paper: ClassVar[Mapping[str, Any]]

    @classmethod
    def of(cls, preset: str = "default", overrides: Self | Mapping[str, Any] | None = None) -> Self:
        """A preset, with the values that `overrides` sets explicitly."""
        if preset not in ("default", "paper"):
            raise InputError(f"unknown preset {preset!r}: choose default or paper")
        given = overrides.model_dump(exclude_unset=True) if isinstance(overrides, BaseModel) else overrides
        try:
            return cls(**{**(cls.paper if preset == "paper" else {}), **(given or {})})
        except ValidationError as error:
            first = error.errors()[0]
            known = f"choose from {', '.join(cls.model_fields)}"
            reason = known if first["type"] == "extra_forbidden" else first["msg"]
            name = f"setting {first['loc'][0]}" if first["loc"] else "settings"
            raise InputError(f"bad {name}: {reason}") from None
