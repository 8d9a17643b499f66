"""Refuses a mistyped option in the name of the function that was called, not of one deep inside it."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast, get_args

F = TypeVar("F", bound=Callable[..., Any])


def checked(function: F) -> F:
    """For a function, sync or async, that takes `**options: Unpack[SomeTypedDict]`."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        check_options(function.__name__, function, kwargs)
        return function(*args, **kwargs)

    @functools.wraps(function)
    async def acall(*args: object, **kwargs: object) -> object:
        check_options(function.__name__, function, kwargs)
        return await function(*args, **kwargs)

    return cast(F, acall if inspect.iscoroutinefunction(function) else call)


def option_names(function: Callable[..., object]) -> list[str]:
    names: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            names += get_args(parameter.annotation)[0].__annotations__
        else:
            names.append(parameter.name)
    return names


def check_options(name: str, function: Callable[..., object], given: Collection[str]) -> None:
    known = option_names(function) if given else []
    for option in given:
        if option not in known:
            hint = "".join(
                f". Did you mean {near!r}?" for near in difflib.get_close_matches(option, known, 1)
            )
            raise TypeError(f"{name}() got an unexpected keyword argument {option!r}{hint}")
