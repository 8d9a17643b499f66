"""The optimizer's state. Skills are versions, rollouts are keys, and history is record ids."""

from typing import Annotated, Literal, NotRequired, TypedDict

from openclaw_skill.rollouts import Json
from openclaw_skill.skills.edits import Edit


class Patch(TypedDict):
    """Edits that were proposed together."""

    style: str
    edits: list[Json]  # the fields of each `Edit`
    gain: NotRequired[float]  # for each task of its screen
    fixed: NotRequired[list[str]]  # the train tasks that it improved there


def edits_of(*patches: Patch) -> list[Edit]:
    return [Edit(**edit) for patch in patches for edit in patch["edits"]]


def patch_of(style: str, *edits: Edit) -> Patch:
    return {"style": style, "edits": [vars(edit) for edit in edits]}


class Start(TypedDict, total=False):
    """The graph needs no input."""


class Outcome(TypedDict, total=False):
    skill: str  # the current skill, which the strict gate makes the best one too
    stop_reason: str
    rollouts: int


class State(Outcome, total=False):
    step: int
    phase: Literal["step", "slow", "prune"]
    round: int  # within the step
    batch: list[str]  # the train tasks of this round
    failed: list[str]  # those of them that failed
    drafted: list[Patch]  # by the step's earlier rounds
    patches: list[Patch]
    update: Json  # the record of the candidate at the gate
    start: Json  # the first record, until the starting skill's score is known
    updates: int

    buffer: list[tuple[str, str]]  # this epoch's rejected edits
    memo: str  # the meta skill
    latest: dict[str, str]  # each train task's last rollout
    last_epoch: tuple[str, dict[str, str]]  # `skill` and `latest` when the previous epoch ended
    pairs: list[tuple[str, str]]  # one task's rollouts then and now

    base: str  # `skill` is this version plus `kept`
    kept: list[Patch]  # one edit each
    pruned_to: int  # the kept edits before this one have earned their place
    misses: dict[str, float]  # by selection task
    tries: dict[str, int]  # by style
    wins: dict[str, float]  # half for passing the screen, half for passing the gate
    progress_at: int  # the step of the last accepted update
    optimizer_read: bool
    optimizer_error: str
    exhausted: Annotated[
        str, lambda _, last: last
    ]  # the budget that ran out, which parallel nodes may report
