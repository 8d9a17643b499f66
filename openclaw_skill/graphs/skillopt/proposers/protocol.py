"""What a proposal style is, what it is told, and what it returns."""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal, Protocol, get_args, runtime_checkable

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.models import Model
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import Edit, PatchOp
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks import Task

Reads = Literal["failures", "successes", "batch"]
Send = Callable[[Task, Sequence[str]], Awaitable[list[Case]]]


@dataclass(frozen=True)
class Briefing:
    """All that one proposal may draw on. It holds no selection or test task."""

    skill: Skill
    cases: Sequence[Case]  # those that the proposer `reads`
    train: Mapping[str, Task]  # by id
    screen: Set[str]  # the train tasks that the draft will be tried on
    optimizer: Model
    notes: str  # the meta skill and the rejected edits, ready for a prompt
    scrub: Scrubber  # for text that is to be cut short; whole edits are scrubbed anyway
    edit_budget: int | None
    max_tokens: int  # for the transcripts in one prompt
    seed: int
    step: int
    number: int  # of this style's proposals in the round, from 0
    sample: int  # for the optimizer, so that each proposal gets a reply of its own
    send: Send  # gives the agent other requests, in a train task's environment


@dataclass(frozen=True)
class Draft:
    edits: Sequence[Edit]
    analysis: str = ""

    def __post_init__(self) -> None:
        ops = (*get_args(PatchOp), "rewrite")
        edits = self.edits if isinstance(self.edits, Sequence) else [None]
        if not all(isinstance(edit, Edit) and edit.op in ops for edit in edits):
            raise InputError(f"a Draft takes a list of Edits, whose op is one of {', '.join(ops)}")


@runtime_checkable
class Proposer(Protocol):
    """A way to turn scored transcripts into edits. A subclass needs only `name` and `propose`."""

    name: str
    # A minibatch of "failures", on which the draft is then screened. Or else a minibatch of "successes"
    # or the whole "batch", and the draft is screened on failures that are left out of it.
    reads: Reads = "failures"
    weight: float = 1  # its claim to a round's proposals, which its wins then change
    needs_model: bool = True
    refits: bool = False  # once its draft has passed, it writes it again from the screen's failures too
    errands: int = 0  # the requests that a proposal may `send` the agent on

    async def propose(self, briefing: Briefing) -> Draft: ...

    def has_work(self, cases: Sequence[Case], train: Mapping[str, Task]) -> bool:
        """Whether these cases hold what it learns from. If not, it takes none of a round's proposals."""
        return True

    def most(self, styles: Sequence["Proposer"], wins: float, tries: int) -> float:
        """Its proposals in one round among these styles, given its record so far."""
        return 1
