"""The node that drops accepted edits whose removal costs nothing. They ride in beside good ones."""

import math
from collections.abc import Sequence

from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.screen import edit_record
from openclaw_skill.graphs.skillopt.state import State, edits_of
from openclaw_skill.graphs.skillopt.updates import new_update
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills.edits import APPLIED, EditReport, apply_edits, diff


async def prune(lab: Lab, state: State) -> State:
    """Make a candidate without the next kept edit, or leave `update` empty when none is left to try."""
    kept, current = state["kept"], lab.skill(state["skill"])
    for index, patch in list(enumerate(kept))[state["pruned_to"] :]:
        others = edits_of(*kept[:index], *kept[index + 1 :])
        without, reports = apply_edits(lab.skill(state["base"]), others)
        fixed = patch.get("fixed", [])
        affordable = lab.cost(without, lab.val, "val") + 2 * len(fixed) <= lab.rollouts_left
        if not (others and affordable) or any(report.status != APPLIED for report in reports):
            continue
        # The selection split may hold no task that needs this edit. Then the train tasks speak for it.
        lab.start(without, fixed)
        scores = [_total(await lab.rollouts(skill, fixed)) for skill in (current, without)]
        removed = edit_record(EditReport(edits_of(patch)[0], APPLIED, diff(current, without)), patch["style"])
        update = {**new_update(lab, state, "prune", without, [removed]), "ties": scores[1] >= scores[0]}
        return {"phase": "prune", "pruned_to": index, "update": update}
    return {"phase": "prune", "update": {}}


def _total(rollouts: Sequence[Rollout]) -> float:
    """An error makes it NaN, which is never a tie: nothing then shows that the edit can go."""
    return sum(math.nan if rollout.score is None else rollout.score for rollout in rollouts)
