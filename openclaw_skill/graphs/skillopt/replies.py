"""The shapes of the optimizer's replies."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from openclaw_skill.skills.edits import DOCUMENT, Edit, PatchOp


class ProposedEdit(BaseModel, json_schema_extra={"required": ["op", "text"]}):
    op: PatchOp
    text: str | None = None
    anchor: str | None = None
    path: str | None = None


class Edits(BaseModel):
    edits: list[ProposedEdit]


class Reflection(BaseModel):
    # The length is asked for, and held to by a grammar, but a longer one is no reason to lose the edits.
    analysis: str = Field(default="", json_schema_extra={"maxLength": 300})
    edits: list[ProposedEdit]


class Ranking(BaseModel):
    best: list[int]


class Text(BaseModel):
    text: str


def as_edits(proposed: Sequence[ProposedEdit]) -> list[Edit]:
    return [Edit(edit.op, edit.text or "", edit.anchor or "", edit.path or DOCUMENT) for edit in proposed]
