"""The proposal styles. A new one is a class, and its place in `BUILT_IN`."""

from collections.abc import Sequence
from typing import get_args

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.skillopt.proposers.analysts import Contrast, FailureAnalyst, SuccessAnalyst
from openclaw_skill.graphs.skillopt.proposers.answers import AnswerForm, WorkedExamples
from openclaw_skill.graphs.skillopt.proposers.corrections import Corrections
from openclaw_skill.graphs.skillopt.proposers.facts import Facts
from openclaw_skill.graphs.skillopt.proposers.procedures import Repairs, Script
from openclaw_skill.graphs.skillopt.proposers.protocol import Briefing, Draft, Proposer, Reads
from openclaw_skill.graphs.skillopt.proposers.rule import OneRule
from openclaw_skill.graphs.skillopt.proposers.survey import Surveyor

__all__ = ["BUILT_IN", "IN_PAPER", "Briefing", "Draft", "Proposer", "styles_for"]

IN_PAPER: tuple[Proposer, ...] = (FailureAnalyst(), SuccessAnalyst())
BUILT_IN: tuple[Proposer, ...] = (
    *IN_PAPER,
    OneRule(),
    AnswerForm(),
    WorkedExamples(),
    Corrections(),
    Facts(),
    Surveyor(),
    Contrast(),
    Repairs(),
    Script(),
)


def styles_for(names: Sequence[str], own: Sequence[Proposer]) -> list[Proposer]:
    """The styles that are named, then the rest of the user's own."""
    known = {style.name: style for style in BUILT_IN}
    for style in own if isinstance(own, Sequence) else [None]:
        if isinstance(style, type) or not isinstance(style, Proposer) or style.reads not in get_args(Reads):
            reads = ", ".join(get_args(Reads))
            raise InputError(f"proposers takes a list of Proposer objects that have a name and read: {reads}")
        if known.setdefault(style.name, style) is not style:
            raise InputError(f"two proposal styles are named {style.name}")
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"bad setting styles: choose from {', '.join(known)}, not {unknown[0]}")
    return [known[name] for name in dict.fromkeys([*names, *(style.name for style in own)])]
