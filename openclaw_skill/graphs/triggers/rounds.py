"""One round: new descriptions for the skills that erred, each kept only if the whole folder errs less."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from openclaw_skill.graphs.triggers.descriptions import from_body, propose_description
from openclaw_skill.graphs.triggers.requests import Probe
from openclaw_skill.graphs.triggers.scoring import Firing, by_skill, firings, left_alone
from openclaw_skill.graphs.triggers.trials import DescriptionTrials
from openclaw_skill.models import Model
from openclaw_skill.skills import Skill


def mistakes_of(skills: Sequence[Skill], probes: Sequence[Probe]) -> list[Firing]:
    return [one for one in firings(skills, probes) if one.kind != "right"]


async def propose(
    model: Model, skills: Sequence[Skill], train: Sequence[Probe], samples: range
) -> list[Skill]:
    """Several versions of each skill that erred. A skill that got another's request erred too."""
    mistakes, fixed = by_skill(mistakes_of(skills, train)), left_alone(skills)

    async def version(skill: Skill, sample: int) -> Skill | None:
        own = mistakes[skill.name]
        missed, caught = ([one.request for one in own if one.kind == kind] for kind in ("missed", "wrong"))
        description = await propose_description(model, skill, missed, caught, sample=sample)
        return replace(skill, description=description) if description else None

    erring = mistakes.keys() - fixed.keys()
    asked = (version(skill, sample) for skill in skills if skill.name in erring for sample in samples)
    written = filter(None, await asyncio.gather(*asked))
    # Last, so that a description which was written as one wins a tie.
    borrowed = (replace(s, description=text) for s in skills if s.name in erring and (text := from_body(s)))
    return list(dict.fromkeys([*written, *borrowed]))


def keep_better(skills: Sequence[Skill], versions: Sequence[Skill], train: Sequence[Probe]) -> list[Skill]:
    trials = DescriptionTrials(skills, train)
    errors_before = trials.errors(range(len(train)))
    for version in versions:
        trials.keep_if_better(version)
    best = list(trials.skills.values())
    # Each trial saw only a part of a large folder.
    return best if len(mistakes_of(best, train)) < errors_before else list(skills)
