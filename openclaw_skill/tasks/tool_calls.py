"""A verifier of the tools that the agent called."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from langchain_core.messages import ToolCall

from openclaw_skill.errors import InputError
from openclaw_skill.tasks.history import without_history
from openclaw_skill.tasks.score import Attempt, Score
from openclaw_skill.tasks.subsets import differences, shown

CallLike = str | Mapping[str, object]
_IN_NO_NAME = frozenset(",;|()\"'")  # such a name would forbid nothing


@dataclass(frozen=True)
class _CallPattern:
    name: str
    args: Mapping[str, object]

    def names(self, call: ToolCall) -> bool:
        return fnmatchcase(call["name"], self.name)

    def faults(self, call: ToolCall) -> list[str]:
        return list(differences(self.args, call["args"], "")) if self.args else []

    def matches(self, call: ToolCall) -> bool:
        return self.names(call) and not self.faults(call)

    def forbids(self, call: ToolCall) -> bool:
        """More loosely than it requires, since a tool that takes a number also runs on "5"."""
        loose = _CallPattern(self.name.casefold(), _loosened(self.args))
        return loose.matches(ToolCall(name=call["name"].casefold(), args=_loosened(call["args"]), id=""))

    def __str__(self) -> str:
        return f"{self.name} with {shown(self.args)}" if self.args else self.name


class ToolCalls:
    """Passes if every required call was made and no forbidden one, at any depth and whatever it returned.

    Args:
        required: Tools' names, or `{"name":, "args":}`. A call may have more arguments than are listed.
        never: The calls that must not be made, in the same form. `*` in a name stands for any text.
        in_order: The required calls must come in this order, though others may come between them.
    """

    def __init__(
        self,
        required: CallLike | Sequence[CallLike] = (),
        *,
        never: CallLike | Sequence[CallLike] = (),
        in_order: bool = False,
    ) -> None:
        self._required, self._never = _patterns(required, "tool_calls"), _patterns(never, "never")
        self._in_order = in_order
        if unfit := [one.name for one in self._never if _IN_NO_NAME.intersection(one.name)]:
            raise InputError(f"never lists {unfit[0]!r}, which is no tool's name: give each name by itself")
        for wanted in self._required:
            if any(
                one.matches(ToolCall(name=wanted.name, args={**wanted.args}, id="")) for one in self._never
            ):
                raise InputError(f"the call of {wanted} is both required and forbidden")

    @property
    def identity(self) -> str:
        patterns = [[(one.name, one.args) for one in group] for group in (self._required, self._never)]
        return json.dumps([patterns, self._in_order], default=str)

    def __call__(self, attempt: Attempt) -> Score:
        calls = [call for m in without_history(attempt.messages) for call in getattr(m, "tool_calls", ())]
        faults: dict[str, list[str]] = {}
        if self._required:
            faults["tool_calls"] = self._missing(calls) or self._misordered(calls)
        if self._never:
            self._refuse_misspelt(attempt)
            tried = [*calls, *_garbled_calls(attempt)]
            forbidden = [one for one in self._never if any(map(one.forbids, tried))]
            faults["never"] = [_forbidden(one, tried) for one in forbidden]
        feedback = " ".join(fault for found in faults.values() for fault in found)
        return Score(
            float(not feedback), feedback, {name: float(not found) for name, found in faults.items()}
        )

    def _refuse_misspelt(self, attempt: Attempt) -> None:
        """It would forbid nothing. Any other unknown name may be that of a sub-agent's tool."""
        for name in (one.name for one in self._never if "*" not in one.name):
            is_known = any(fnmatchcase(tool.casefold(), name.casefold()) for tool in attempt.tools)
            if not is_known and (meant := [tool for tool in attempt.tools if _is_slip(name, tool)]):
                raise InputError(
                    f"task {attempt.task.id}: never lists {name!r}, but the agent's tool is {meant[0]!r}. "
                    f"Correct it, or write '{name}*' if it is another tool"
                )

    def _missing(self, calls: Sequence[ToolCall]) -> list[str]:
        """Each required call needs one of its own, so a vague one gives way to one that is more exact."""
        fitting = [[at for at, call in enumerate(calls) if one.matches(call)] for one in self._required]
        holders: dict[int, int] = {}

        def place(number: int, tried: set[int]) -> bool:
            for at in fitting[number]:
                if at not in tried:
                    tried.add(at)
                    if at not in holders or place(holders[at], tried):
                        holders[at] = number
                        return True
            return False

        unmet = [number for number in range(len(fitting)) if not place(number, set())]
        spare = [call for at, call in enumerate(calls) if at not in holders]
        return [_unmet(self._required[number], spare, again=bool(fitting[number])) for number in unmet]

    def _misordered(self, calls: Sequence[ToolCall]) -> list[str]:
        later = iter(calls)
        if not self._in_order or all(any(map(one.matches, later)) for one in self._required):
            return []
        return [f"The calls must come in this order: {', then '.join(map(str, self._required))}."]


def _is_slip(name: str, tool: str) -> bool:
    """Other separators, or one letter added, lost, changed or moved. Not the first, as in get and set."""

    def shortened(text: str) -> set[str]:
        bare = re.sub(r"[\W_]", "", text).casefold()
        return {bare, *(bare[:at] + bare[at + 1 :] for at in range(1, len(bare)) if bare[at].isalpha())}

    return not shortened(name).isdisjoint(shortened(tool))


def _garbled_calls(attempt: Attempt) -> list[ToolCall]:
    """Those whose arguments were not valid JSON."""
    return [
        ToolCall(name=call["name"] or "", args={}, id=call["id"])
        for message in without_history(attempt.messages)
        for call in getattr(message, "invalid_tool_calls", ())
    ]


def _loosened(value: object) -> Any:
    """Texts are trimmed and in lower case, or become the JSON that they spell."""
    if isinstance(value, Mapping):
        return {key: _loosened(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_loosened, value))
    if not isinstance(value, str):
        return value
    text = value.strip().casefold()
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _unmet(wanted: _CallPattern, spare: Sequence[ToolCall], *, again: bool) -> str:
    nearest = min(map(wanted.faults, filter(wanted.names, spare)), key=len, default=[])
    instead = f" In its call, {'; '.join(nearest)}." if nearest else ""
    return f"The agent should have called {wanted}{' once more' if again else ''}.{instead}"


def _forbidden(pattern: _CallPattern, calls: Sequence[ToolCall]) -> str:
    name = next(filter(pattern.forbids, calls))["name"]
    return f"The agent should not have called {_CallPattern(name, pattern.args)}."


def _patterns(given: object, field: str) -> list[_CallPattern]:
    return [_pattern(item, field) for item in (given if isinstance(given, list | tuple) else [given])]


def _pattern(item: object, field: str) -> _CallPattern:
    """Also as LangChain, OpenAI and Anthropic write a call."""
    call = item.get("function", item) if isinstance(item, Mapping) else {"name": item}
    if isinstance(call, Mapping) and isinstance(name := call.get("name"), str) and name.strip():
        keys = [key for key in call if key not in ("name", "id", "type")]
        args = call[keys[0]] if keys else None
        with suppress(ValueError):
            args = json.loads(args) if isinstance(args, str) else args
        if keys in ([], ["args"], ["arguments"], ["input"]) and isinstance(args, Mapping | None):
            return _CallPattern(name.strip(), args or {})
    raise InputError(
        f'each of {field} must be a tool\'s name or {{"name": ..., "args": {{...}}}}, not {shown(item):.80}'
    )
