"""Further rounds of reflection within a step, so that one validation serves more screened edits."""

from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.state import State, edits_of
from openclaw_skill.graphs.skillopt.styles import MINIBATCH_STYLES
from openclaw_skill.skills import Skill

_FEWEST_FAILURES = 6  # fewer can wait for the next step


def draft(lab: Lab, state: State) -> Skill:
    """The current skill with the patches of this step's earlier rounds."""
    return lab.edited(lab.skill(state["skill"]), edits_of(*state["drafted"]))[0]


def worth_another_round(lab: Lab, state: State) -> bool:
    """Reflection has just fixed something, and there are failures, edits and rollouts enough for more."""
    settings, patches, failures = lab.settings, state["patches"], len(_unfixed(state))
    new, edits = patches[len(state["drafted"]) :], settings.edits_allowed(state["step"], lab.steps)
    return (
        state["round"] < settings.rounds
        and any(patch["style"] in MINIBATCH_STYLES and patch.get("fixed") for patch in new)
        and (edits is None or len(edits_of(*patches)) < edits)
        and _FEWEST_FAILURES <= failures <= lab.spare_rollouts / 2  # each is run again, then in a screen
    )


async def revisit(lab: Lab, state: State) -> State:
    """Queue the failures that no patch has fixed under the draft, which may fix some of them in passing."""
    update: State = {"round": state["round"] + 1, "drafted": state["patches"], "batch": _unfixed(state)}
    lab.run.say(f"Step {state['step']}, round {update['round']}: {len(update['batch'])} failures are left")
    lab.start(draft(lab, state | update), update["batch"])
    return update


def _unfixed(state: State) -> list[str]:
    fixed = {task for patch in state["patches"] for task in patch.get("fixed", ())}
    return [task for task in state["failed"] if task not in fixed]
