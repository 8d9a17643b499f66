"""Asks a model for a check, and once more with the reason if that check is not proven."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from openclaw_skill.graphs.running import prompt
from openclaw_skill.mining.proof import Unproven
from openclaw_skill.models import Model
from openclaw_skill.rollouts import Json
from openclaw_skill.tasks.transcript import shorten

Schema = TypeVar("Schema", bound=BaseModel)
CheckKind = Literal["command", "regex", "rubric"]
_REPLY_TOKENS, _DETAIL_CHARACTERS = 900, 1500


class Unfair(Unproven):
    """The model itself says that there is no task here, so it is not asked again."""


def fill(name: str, **values: object) -> str:
    return prompt(__package__, name, **values)


def check_columns(kind: CheckKind, check: str) -> Json:
    if not check.strip():
        raise Unproven("the model wrote no check")
    if kind == "rubric":
        return {"rubric": [line for line in (line.strip("-* ") for line in check.splitlines()) if line]}
    return {"check" if kind == "command" else "regex": check}


async def until_proven(
    model: Model, request: str, schema: type[Schema], proven: Callable[[Schema], Awaitable[Json]], seed: int
) -> Json:
    async def ask(messages: list[BaseMessage]) -> Schema:
        return await model.structured(messages, schema, sample=seed, described=True, max_tokens=_REPLY_TOKENS)

    first = await ask([HumanMessage(request)])
    try:
        return await proven(first)
    except Unfair:
        raise
    except Unproven as error:
        again = fill("repair", reason=error.reason, detail=shorten(error.detail, _DETAIL_CHARACTERS))
    return await proven(
        await ask([HumanMessage(request), AIMessage(first.model_dump_json()), HumanMessage(again)])
    )
