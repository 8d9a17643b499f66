"""The shapes of the optimizer's replies."""

import functools
from collections.abc import Sequence

from pydantic import BaseModel, Field, create_model

from openclaw_skill.skills.edits import DOCUMENT, Edit, PatchOp


class ProposedEdit(BaseModel, json_schema_extra={"required": ["op", "text"]}):
    op: PatchOp
    text: str | None = None
    anchor: str | None = None
    path: str | None = None


class Edits(BaseModel):
    edits: list[ProposedEdit]


class Reflection(BaseModel):
    analysis: str = ""
    edits: list[ProposedEdit]


class Ranking(BaseModel):
    best: list[int]


class Line(BaseModel):
    line: int


class Text(BaseModel):
    text: str


@functools.cache
def brief_reflection(max_tokens: int) -> type[Reflection]:
    """For a grammar to enforce: a reflection that ends before the reply's limit, and names a real path."""
    edit = create_model(
        "BriefEdit",
        __base__=ProposedEdit,
        text=(str, Field(max_length=max_tokens * 2 // 3)),
        anchor=(str, Field(default="", max_length=max_tokens // 6)),
        path=(
            str,
            Field(default=DOCUMENT, pattern=r"^(SKILL\.md|(references|scripts)/[A-Za-z0-9_.-]{1,40})$"),
        ),
    )
    return create_model(
        "BriefReflection",
        __base__=Reflection,
        analysis=(str, Field(max_length=max_tokens // 3)),
        edits=(list[edit], Field(max_length=max(2, max_tokens // 256))),  # type: ignore[valid-type]
    )


def as_edits(proposed: Sequence[ProposedEdit]) -> list[Edit]:
    return [Edit(edit.op, edit.text or "", edit.anchor or "", edit.path or DOCUMENT) for edit in proposed]
