"""The optimizer's state and its records. In the state, skills are versions and rollouts are keys."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import BaseModel, Field

from openclaw_skill.rollouts import Json
from openclaw_skill.skills.edits import Edit, EditReport

Stage = Literal["start", "step", "retry", "slow", "prune", "change"]
Outcome = Literal["passed", "unscreened", "screened out", "empty", "unreadable"]


class Proposal(BaseModel):
    name: str  # the skill's
    epoch: int
    step: int
    round: int
    style: str
    analysis: str = ""
    edits: list[Json] = []
    tried: int = 0  # train tasks in its screen
    gain: float | None = None
    outcome: Outcome = "unscreened"
    reason: str = ""


class Update(BaseModel):
    """A candidate at the gate. `before` and `after` are means over the `compared` selection tasks."""

    name: str
    stage: Stage
    epoch: int
    step: int
    parent: str
    candidate: str
    edits: list[Json]
    analysis: str = Field(default="", exclude_if=lambda text: not text)  # the failure patterns behind them
    before: float | None = None
    after: float | None = None
    score: float | None = None  # of the skill that is current afterwards
    compared: int = 0
    ties: bool | None = Field(default=None, exclude_if=lambda ties: ties is None)  # whether a tie passes
    decision: Literal["pending", "accepted", "rejected", "refused", "unscored", "empty"] = "pending"
    reason: str = ""
    rollouts: int  # the run's totals so far
    tokens: int
    seconds: float


class Meta(BaseModel):
    name: str
    epoch: int
    memo: str


class Patch(TypedDict):
    """Edits that were proposed together."""

    style: str
    edits: list[Json]  # the fields of each `Edit`
    reads: NotRequired[str]  # its proposer's
    analysis: NotRequired[str]  # the failure pattern that it answers
    seen: NotRequired[list[str]]  # the failed train tasks that it was written from
    gain: NotRequired[float]  # the batch's tasks that it is worth, by its screen
    fixed: NotRequired[list[str]]  # the train tasks that it improved there


class Round(TypedDict):
    number: int  # within the step
    batch: list[str]  # train tasks
    failed: list[str]  # those of the batch that no patch has solved
    solved: list[str]  # by the skill or its draft, in this step
    idle: int  # rounds in a row that fixed nothing
    drafted: list[Patch]  # by the step's earlier rounds


class LastEpoch(TypedDict):
    skill: str  # `skill` and `latest` when it ended
    latest: dict[str, str]
    began: str  # the skill that its first batch ran under
    pairs: list[tuple[str, str]]  # one task's rollouts then and now


class KeptEdits(TypedDict):
    base: str  # `skill` is this version plus the patches
    patches: list[Patch]  # one edit each
    earned: int  # the patches before this one have survived pruning


class Tally(TypedDict):
    start: Json  # the first `Update`, until the starting skill's score is known
    updates: int
    progress_at: int  # the step of the last accepted update
    misses: dict[str, float]  # by selection task
    tries: dict[str, int]  # by style
    wins: dict[str, float]  # half for passing the screen, half for passing the gate
    retried: int  # train tasks that were run again under the same skill
    flipped: int  # those whose score then changed


class SkillOptOutput(TypedDict, total=False):
    skill: str  # the current skill, which the strict gate makes the best one too
    stop_reason: str
    rollouts: int


class SkillOptState(SkillOptOutput, total=False):
    step: int
    phase: Literal["step", "slow", "prune"]
    round: Round
    patches: list[Patch]
    joined: list[Patch]  # what `patches` were before the optimizer consolidated them, if it did
    update: Json  # an `Update`
    buffer: list[str]  # the records of rejected edits
    memo: str  # the meta skill
    latest: dict[str, str]  # each train task's last rollout
    solved: dict[str, str]  # a rollout that solved it, under any skill
    shown: list[str]  # every rollout that the optimizer has seen
    last_epoch: LastEpoch
    kept: KeptEdits
    tally: Tally
    exhausted: Annotated[str, lambda _, last: last]  # a `StopReason`, which parallel nodes may report


def edits_of(*patches: Patch) -> list[Edit]:
    return [Edit(**edit) for patch in patches for edit in patch["edits"]]


def patch_of(style: str, *edits: Edit) -> Patch:
    return {"style": style, "edits": [vars(edit) for edit in edits]}


def analysis_of(*patches: Patch) -> str:
    return " ".join(dict.fromkeys(filter(None, (patch.get("analysis") for patch in patches))))


def single_edits(*patches: Patch) -> list[Patch]:
    return [{**patch, "edits": [edit]} for patch in patches for edit in patch["edits"]]


def edit_record(report: EditReport, style: str) -> Json:
    return {**vars(report.edit), "style": style, "status": report.status, "diff": report.diff}
