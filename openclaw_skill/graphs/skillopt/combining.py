"""The two `Combiner`s: by the optimizer's word, as in the paper, and by the screen's evidence."""

from collections.abc import Sequence

from openclaw_skill.graphs.skillopt.cases import chunks
from openclaw_skill.graphs.skillopt.context import SkillOptJob, ask, together
from openclaw_skill.graphs.skillopt.replies import Edits, Ranking, as_edits
from openclaw_skill.graphs.skillopt.state import (
    Patch,
    SkillOptState,
    analysis_of,
    edits_of,
    patch_of,
    single_edits,
)
from openclaw_skill.graphs.skillopt.views import fill, show_edit, show_memo, show_skill


class ByOptimizer:
    async def merge(self, job: SkillOptJob, state: SkillOptState) -> list[Patch]:
        """Corrections in one tree and lessons from successes in another, then both, corrections first."""
        values = {**_background(job, state), "edit_format": fill("edit_format")}

        async def merge(group: Sequence[Patch], name: str = "merge") -> Patch:
            if len(group) == 1:
                return group[0]
            shown = ("<patch>\n" + "\n".join(map(show_edit, p["edits"])) + "\n</patch>" for p in group)
            reply = await ask(job, name, Edits, patches="\n\n".join(shown), **values)
            edits = as_edits(reply.edits) if reply else dict.fromkeys(edits_of(*group))
            return patch_of(group[0]["style"], *edits) | {"analysis": analysis_of(*group)}

        async def reduce(level: Sequence[Patch]) -> Sequence[Patch]:
            while len(level) > 1:
                level = await together(map(merge, chunks(level, job.method.settings.merge_fan_in)))
            return level

        sides = ([p for p in state["patches"] if _is_lesson(p) is side] for side in (False, True))
        roots = [root for tree in await together(map(reduce, sides)) for root in tree]
        return [await merge(roots, "merge_sides")] if roots else []

    async def rank(self, job: SkillOptJob, state: SkillOptState, budget: int | None) -> list[Patch]:
        """Under the autonomous schedule there is no budget, and the optimizer chooses how many to keep."""
        if job.method.settings.edit_budget is None:
            return state["patches"]
        if len(pool := single_edits(*state["patches"])) <= (budget or 1):
            return pool
        shown = "\n".join(f"{number}. {show_edit(patch['edits'][0])}" for number, patch in enumerate(pool, 1))
        amount = f"the best {budget}" if budget else "as many as the evidence supports, and no more"
        reply = await ask(job, "rank", Ranking, edits=shown, amount=amount, **_background(job, state))
        chosen = [pool[n - 1] for n in dict.fromkeys(reply.best if reply else ()) if 1 <= n <= len(pool)]
        return (chosen or pool)[:budget]


class ByEvidence:
    async def merge(self, job: SkillOptJob, state: SkillOptState) -> list[Patch]:
        """Best first, after those already drafted. One that only repeats their edits or fixes is left out."""
        merged = list(state["round"]["drafted"])
        for patch in sorted(state["patches"], key=lambda patch: (-patch.get("gain", 0), _is_lesson(patch))):
            fixed = {task for better in merged for task in better.get("fixed", ())}
            # A patch for the whole batch was tried on only a few failures, so an overlap there shows little.
            is_general = "fixed" not in patch or patch.get("reads") == "batch"
            adds_fixes = is_general or not fixed.issuperset(patch["fixed"])
            if adds_fixes and not set(edits_of(patch)) <= set(edits_of(*merged)):
                merged.append(patch)
        return merged

    async def rank(self, job: SkillOptJob, state: SkillOptState, budget: int | None) -> list[Patch]:
        """The first patches that fit. They stay whole, as screened, unless the best is too large."""
        kept: list[Patch] = []
        for patch in state["patches"]:
            if budget is None or len(edits_of(*kept, patch)) <= budget:
                kept.append(patch)
            elif not kept:
                kept.append({**patch, "edits": patch["edits"][:budget]})
        return kept


def _is_lesson(patch: Patch) -> bool:
    return patch.get("reads") == "successes"


def _background(job: SkillOptJob, state: SkillOptState) -> dict[str, str]:
    return {"skill": show_skill(job.run.store.skill(state["skill"])), "notes": show_memo(state["memo"])}
