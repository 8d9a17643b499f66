"""The judges' part of CSN-Assess: marks for each skill, and comparisons of skills whose marks are equal."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from openclaw_skill.errors import Unscorable
from openclaw_skill.graphs.csts import equations
from openclaw_skill.graphs.csts.collective import Place, Search, report_failure
from openclaw_skill.graphs.csts.views import Reply, ask, quoted, show_step
from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import Model
from openclaw_skill.skills.tree import Node

_Mark = Literal[1, 2, 3, 4, 5]


class Marks(BaseModel):
    clarity: _Mark
    executability: _Mark
    completeness: _Mark
    relevance: _Mark


class Preference(BaseModel):
    better: Literal["A", "B"]


async def judge(job: Search, place: Place, node: Node) -> None:
    """Fill in q^j and Q. A judge sees the step and the skill, but not its author or the other judges."""
    panel = [job.run.model(model, "judge") for model in job.method.judges]
    replies = await asyncio.gather(*(_opinion(job, place, one, "judge", Marks, skill=node) for one in panel))
    for number, (one, marks) in enumerate(zip(panel, replies, strict=True), 1):
        name = f"{one.name} #{number}" if one.name in node.judgements else one.name
        node.judgements[name] = (fmean(dict(marks).values()) - 1) / 4 if marks else None
    node.quality = equations.quality(node.judgements.values())


async def compare_equals(job: Search, place: Place, nodes: Sequence[Node]) -> None:
    """Fill in `wins` for the skills that share their Q with another.

    Worked examples are left out: nothing shows that judges can weigh one against a written skill.
    """
    equals: dict[float | None, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.origin == "synthesized" and node.skill and not node.error:
            equals[node.quality].append(node)
    await asyncio.gather(*(_compare(job, place, group) for group in equals.values()))
    if job.method.settings.pairs == "quality":
        for node in nodes:
            node.quality = node.wins


async def _compare(job: Search, place: Place, nodes: Sequence[Node]) -> None:
    """Each skill meets its two neighbours in a ring, in both orders. The judges take the pairs in turn."""
    texts = list({_body(job, node): node for node in nodes}.values())
    ring = list(pairwise([*texts, texts[0]] if len(texts) > 2 else texts))
    results: dict[str, list[bool]] = defaultdict(list)

    async def meet(turn: int, first: Node, second: Node) -> None:
        judge = job.run.model(job.method.judges[turn % len(job.method.judges)], "judge")
        if reply := await _opinion(job, place, judge, "compare", Preference, first=first, second=second):
            results[_body(job, first)].append(reply.better == "A")
            results[_body(job, second)].append(reply.better == "B")

    await asyncio.gather(
        *(meet(turn, *order) for turn, pair in enumerate(ring) for order in (pair, pair[::-1]))
    )
    for node in nodes:
        node.wins = fmean(won) if (won := results[_body(job, node)]) else None


async def _opinion(
    job: Search, place: Place, judge: Model, question: str, schema: type[Reply], **skills: Node
) -> Reply | None:
    def view(room: int) -> str:
        texts = {name: quoted(_body(job, node), room) for name, node in skills.items()}
        return prompt(
            __package__, question, step=show_step(place.task, place.steps, place.depth, room), **texts
        )

    try:
        return await ask(judge, view, schema, max_tokens=64)
    except Unscorable as error:
        report_failure(job, judge, error)
        return None


def _body(job: Search, node: Node) -> str:
    assert node.skill
    return job.run.store.skill(node.skill).body
