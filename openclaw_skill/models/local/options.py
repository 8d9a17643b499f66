"""The settings of the embedded model, and the arguments of one call."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from openclaw_skill.errors import InputError


class Settings(BaseModel):
    """Set on the model, and overridden by a call's arguments of the same names."""

    model_config = ConfigDict(extra="forbid")

    temperature: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    max_tokens: int = Field(default=512, ge=1)
    seed: int | None = None
    thinking: bool = False
    return_token_ids: bool = False

    def __init__(self, **arguments: Any) -> None:
        try:
            super().__init__(**arguments)
        except ValidationError as error:
            first = error.errors()[0]
            name = "".join(map(str, first["loc"][:1]))
            raise InputError(f"bad argument {name} for the embedded model: {first['msg']}") from error


class Options(Settings):
    stop: list[str] | None = None
    response_format: dict[str, Any] | None = None
    regex: str | None = None
    tools: list[Any] | None = None
    tool_choice: str | bool | dict[str, Any] | None = None

    @classmethod
    def of(cls, settings: Settings, arguments: dict[str, Any]) -> "Options":
        given = {name: value for name, value in arguments.items() if value is not None}
        if isinstance(given.get("stop"), str):
            given["stop"] = [given["stop"]]
        return cls(**{name: getattr(settings, name) for name in Settings.model_fields} | given)
