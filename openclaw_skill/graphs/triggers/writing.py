"""Requests for a skill, written by a model that reads its body and never its description."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence

from openclaw_skill.graphs.running import prompt
from openclaw_skill.graphs.triggers.descriptions import opening, scrubber_of
from openclaw_skill.graphs.triggers.requests import SPLITS, Probe, gist
from openclaw_skill.models import Model
from openclaw_skill.models.structured import visible_text
from openclaw_skill.skills import Skill
from openclaw_skill.skills.words import words

_LONGEST, _BORROWED_WORDS = 160, 2
# A spreadsheet would run a request that began with = + - or @.
_ITEM = re.compile(r"""^\s*(?:[-*•]|\d+[.)])\s+[\s"“*=+@-]*(\S.*?)[\s"”*]*$""", re.MULTILINE)


async def write_probes(model: Model, skills: Sequence[Skill], count: int, seed: int) -> list[Probe]:
    """For each skill up to `count` requests that it should get, and a third as many near misses."""
    lists = [(skill, kind) for skill in skills for kind in ("should", "near_miss")]
    sizes = {"should": count, "near_miss": max(2, count // 3)}
    written = await asyncio.gather(*(_ask(model, skill, kind, sizes[kind], seed) for skill, kind in lists))
    # A request that came up in two lists has no clear label.
    times = Counter(mark for requests in written for mark in requests)
    probes = []
    for (skill, kind), requests in zip(lists, written, strict=True):
        label = {"should" if kind == "should" else "should_not": [skill.name]}
        clear = (request for mark, request in requests.items() if times[mark] == 1)
        probes += [
            Probe(request=request, split=SPLITS[number % 2], source="model-written").model_copy(update=label)
            for number, request in enumerate(clear)
        ]
    return probes


async def _ask(model: Model, skill: Skill, kind: str, count: int, seed: int) -> dict[str, str]:
    """By gist, so that no copy of a train request is held out."""
    reply = await model.reply(
        prompt(__package__, kind, body=opening(skill), count=count),
        sample=seed,
        regex=rf'(- "[^"\n]{{15,{_LONGEST}}}"\n){{{count}}}',
        max_tokens=40 * count,
        temperature=0.8,
    )
    requests = map(scrubber_of(skill), _ITEM.findall(visible_text(reply))[:count])
    # Asked for a near miss, a small model often rewords the body, which the skill should get.
    own = set(words(opening(skill))) if kind == "near_miss" else set()
    return {gist(one): one for one in requests if len(own.intersection(words(one))) <= _BORROWED_WORDS}
