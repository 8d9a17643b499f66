"""One round: new descriptions for the skills that erred, each kept only if the whole folder errs less."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from openclaw_skill.graphs.triggers.descriptions import from_body, propose_description
from openclaw_skill.graphs.triggers.requests import Probe
from openclaw_skill.graphs.triggers.scoring import Firing, firings, left_alone
from openclaw_skill.models import Model
from openclaw_skill.skills import Skill


def mistakes_of(skills: Sequence[Skill], probes: Sequence[Probe], most: int | None = None) -> list[Firing]:
    return list(islice((one for one in firings(skills, probes) if one.kind != "right"), most))


async def propose(
    model: Model, skills: Sequence[Skill], train: Sequence[Probe], samples: range
) -> list[Skill]:
    """Several versions of each skill that erred. A skill that got another's request erred too."""
    mistakes, fixed = mistakes_of(skills, train), left_alone(skills)

    async def version(skill: Skill, sample: int) -> Skill | None:
        own = [one for one in mistakes if one.skill == skill.name]
        missed, caught = ([one.request for one in own if one.kind == kind] for kind in ("missed", "wrong"))
        description = await propose_description(model, skill, missed, caught, sample=sample)
        return replace(skill, description=description) if description else None

    erring = {mistake.skill for mistake in mistakes} - fixed.keys()
    asked = (version(skill, sample) for skill in skills if skill.name in erring for sample in samples)
    written = filter(None, await asyncio.gather(*asked))
    # Last, so that a description which was written as one wins a tie.
    borrowed = (replace(s, description=text) for s in skills if s.name in erring and (text := from_body(s)))
    return list(dict.fromkeys([*written, *borrowed]))


def keep_better(skills: Sequence[Skill], versions: Sequence[Skill], train: Sequence[Probe]) -> list[Skill]:
    best, mistakes = list(skills), mistakes_of(skills, train)
    for version in versions:
        trial = [version if skill.name == version.name else skill for skill in best]
        # Most versions mend none of their own skill's mistakes, which are few however large the folder is.
        failed = {mistake.request for mistake in mistakes if mistake.skill == version.name}
        own = [probe for probe in train if probe.request in failed]
        for probes, most in ((own, sum(one.request in failed for one in mistakes)), (train, len(mistakes))):
            if not most or len(found := mistakes_of(trial, probes, most)) == most:
                break
        else:
            best, mistakes = trial, found
    return best
