"""A user's function as a task's environment, and the verifier of the state that it ends in."""

import inspect
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from openclaw_skill.bridge import in_thread
from openclaw_skill.errors import InputError
from openclaw_skill.tasks.score import Attempt, Score
from openclaw_skill.tasks.subsets import differences
from openclaw_skill.tasks.task import Environment

_MOST_DIFFERENCES = 8


def environment_from(
    function: Callable[..., object], settings: Mapping[str, object]
) -> Callable[[], AbstractAsyncContextManager[Environment]]:
    """`function(**settings)` gives an object that has `tools`, or a context manager of one, sync or async."""
    try:
        inspect.signature(function).bind(**settings)
    except TypeError as error:
        raise InputError(
            f"its environment does not fit {getattr(function, '__name__', 'it')}: {error}"
        ) from None
    return partial(_opened, function, json.dumps(settings, sort_keys=True))


@asynccontextmanager
async def _opened(function: Callable[..., Any], settings: str) -> AsyncIterator[Environment]:
    """The settings are JSON, so that no rollout can change the next one's."""
    async with AsyncExitStack() as stack:
        made = function(**json.loads(settings))
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        if not hasattr(made, "tools"):
            raise InputError(f"an environment needs `tools`, and {type(made).__name__} has none")
        yield made


@dataclass(frozen=True)
class FinalState:
    """The environment's `state`, an attribute or a method, holds `expected` when the agent has finished."""

    expected: object

    @property
    def identity(self) -> str:
        return repr(self.expected)

    async def __call__(self, attempt: Attempt) -> Score:
        if (state := getattr(attempt.environment, "state", None)) is None:
            raise InputError(f"task {attempt.task.id} checks a final state, so its environment needs `state`")
        state = await in_thread(state) if callable(state) else state
        state = await state if inspect.isawaitable(state) else state
        faults = list(islice(differences(self.expected, state, ""), _MOST_DIFFERENCES))
        passed = float(not faults)
        return Score(passed, f"At the end, {'; '.join(faults)}." if faults else "", {"final_state": passed})
