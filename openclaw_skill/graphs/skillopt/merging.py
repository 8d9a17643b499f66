"""From a step's patches to the few edits that it applies: by the optimizer's word, or by the screen's."""

from collections.abc import Sequence

from openclaw_skill.graphs.skillopt.cases import chunks
from openclaw_skill.graphs.skillopt.lab import Lab, fill, together
from openclaw_skill.graphs.skillopt.replies import Edits, Ranking, as_edits
from openclaw_skill.graphs.skillopt.state import Patch, edits_of, patch_of
from openclaw_skill.graphs.skillopt.views import show_edit, show_skill
from openclaw_skill.skills import Skill


async def merge_by_optimizer(lab: Lab, skill: Skill, patches: Sequence[Patch], notes: str) -> list[Patch]:
    """Merge corrections in one tree and lessons from successes in another, then both, corrections first."""

    async def merge(group: Sequence[Patch], name: str = "merge") -> Patch:
        if len(group) == 1:
            return group[0]
        shown = "\n\n".join("<patch>\n" + "\n".join(map(show_edit, p["edits"])) + "\n</patch>" for p in group)
        values = {"skill": show_skill(skill), "notes": notes, "edit_format": fill("edit_format")}
        reply = await lab.ask(name, Edits, patches=shown, **values)
        edits = as_edits(reply.edits) if reply else dict.fromkeys(edits_of(*group))
        return patch_of(group[0]["style"], *edits)

    async def reduce(level: Sequence[Patch]) -> Sequence[Patch]:
        while len(level) > 1:
            level = await together(map(merge, chunks(level, lab.settings.merge_fan_in)))
        return level

    sides = ([p for p in patches if (p["style"] == "successes") is side] for side in (False, True))
    roots = [root for tree in await together(map(reduce, sides)) for root in tree]
    return [await merge(roots, "merge_sides")] if roots else []


def merge_by_screen(patches: Sequence[Patch], drafted: Sequence[Patch] = ()) -> list[Patch]:
    """Best first, after those already drafted. One that only repeats their edits or fixes is left out."""
    merged = list(drafted)
    for patch in sorted(patches, key=lambda patch: (-patch.get("gain", 0), patch["style"] == "successes")):
        fixed = {task for better in merged for task in better.get("fixed", ())}
        adds_fixes = "fixed" not in patch or not fixed.issuperset(patch["fixed"])
        if adds_fixes and not set(edits_of(patch)) <= set(edits_of(*merged)):
            merged.append(patch)
    return merged


async def rank_by_optimizer(
    lab: Lab, skill: Skill, patches: Sequence[Patch], notes: str, budget: int | None
) -> list[Patch]:
    """Without a budget the optimizer chooses how many edits to keep."""
    pool = single_edits(patches)
    if len(pool) <= (budget or 1):
        return pool
    shown = "\n".join(f"{number}. {show_edit(patch['edits'][0])}" for number, patch in enumerate(pool, 1))
    amount = f"the best {budget}" if budget else "as many as the evidence supports, and no more"
    reply = await lab.ask("rank", Ranking, skill=show_skill(skill), notes=notes, edits=shown, amount=amount)
    chosen = [pool[n - 1] for n in dict.fromkeys(reply.best if reply else ()) if 1 <= n <= len(pool)]
    return (chosen or pool)[:budget]


def clip(patches: Sequence[Patch], budget: int | None) -> list[Patch]:
    """The first patches that fit the budget. They stay whole, as screened, unless the best is too large."""
    kept: list[Patch] = []
    for patch in patches:
        if budget is None or len(edits_of(*kept, patch)) <= budget:
            kept.append(patch)
        elif not kept:
            kept.append({**patch, "edits": patch["edits"][:budget]})
    return kept


def single_edits(patches: Sequence[Patch]) -> list[Patch]:
    return [{**patch, "edits": [edit]} for patch in patches for edit in patch["edits"]]
