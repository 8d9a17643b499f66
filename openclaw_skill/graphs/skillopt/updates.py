"""The nodes that decide on a candidate: validate it, let a person approve it, then keep it or buffer it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from langgraph.types import interrupt

from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.skillopt.gate import Decision, run_gate
from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.merging import single_edits
from openclaw_skill.graphs.skillopt.screen import edit_record
from openclaw_skill.graphs.skillopt.spending import stop_reason
from openclaw_skill.graphs.skillopt.state import Patch, State, edits_of
from openclaw_skill.graphs.skillopt.styles import credited
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import APPLIED, Edit, EditReport, diff
from openclaw_skill.skills.markdown import render_skill


def candidate(lab: Lab, state: State, stage: str, patches: Sequence[Patch]) -> State:
    """The current skill with these patches, ready for the gate. Only edits that applied stay in them."""
    skill, records, applied = lab.skill(state["skill"]), [], []
    for patch in patches:
        skill, reports = lab.edited(skill, edits_of(patch))
        records += [edit_record(report, patch["style"]) for report in reports]
        if edits := [vars(report.edit) for report in reports if report.status == APPLIED]:
            applied.append(patch | {"edits": edits})
    return {"patches": applied, "update": new_update(lab, state, stage, skill, records)}


def new_update(lab: Lab, state: State, stage: str, skill: Skill, edits: list[Json]) -> Json:
    return {
        "stage": stage,
        "epoch": lab.epoch(state["step"]),
        "step": state["step"],
        "parent": state["skill"],
        "candidate": lab.run.store.add_skill(skill),
        "edits": edits,
        **dict.fromkeys(["before", "after", "score"]),
        "compared": 0,
    }


async def validate(lab: Lab, state: State) -> State:
    """The gate. Its hash cache is the run's store: no skill is scored twice on one task."""
    update, misses = state["update"], Counter(state["misses"])
    current, proposed = lab.skill(update["parent"]), lab.skill(update["candidate"])

    def ending(decision: str, reason: str) -> State:
        return {"update": {**update, "decision": decision, "reason": reason}, "misses": dict(misses)}

    if proposed.content == current.content:
        return ending("empty", "No edit was left to apply.")
    if not lab.settings.gate:
        return ending("accepted", "The gate is off.")
    if lab.cost(proposed, lab.val, "val") > lab.rollouts_left:
        return ending("unscored", "Too few rollouts were left to validate it.")

    async def score_wave(tasks: Sequence[str]) -> list[float | None]:
        rollouts = await lab.rollouts(proposed, tasks, "val")
        misses.update({r.task_id: 1 - r.score for r in rollouts if r.score is not None})
        return [rollout.score for rollout in rollouts]

    scores = await selection_scores(lab, current)
    before = {task: scores[task] for task in sorted(scores, key=lambda task: -misses[task])}
    ties = update.get("ties", False)
    decision = await run_gate(before, score_wave, early=lab.settings.early_gate, ties=ties)
    update = {**update, "before": decision.before, "after": decision.after, "compared": decision.compared}
    word = "accepted" if decision.passed else "unscored" if decision.unscored else "rejected"
    return ending(word, _explain(decision, len(lab.val)))


async def approve(lab: Lab, state: State) -> State:
    """Pause for a person. Resume with True, with False, or with a changed body, which is validated again."""
    update = state["update"]
    current, proposed = lab.skill(update["parent"]), lab.skill(update["candidate"])
    question = {**update, "name": proposed.name, "diff": diff(current, proposed), "body": proposed.body}
    answer = None
    while not isinstance(answer, bool | str):  # raising would leave the thread stuck on its stored answer
        answer = interrupt(question)
    if answer is False:
        return {"update": {**update, "decision": "refused", "reason": "A person refused it."}}
    if answer is True or (changed := replace(proposed, body=answer)).content == proposed.content:
        return {}
    render_skill(changed)
    edit = edit_record(EditReport(Edit("rewrite", changed.body), APPLIED, diff(current, changed)), "person")
    return {"update": new_update(lab, state, "change", changed, [edit]), "patches": []}


async def settle(lab: Lab, state: State) -> State:
    """An accepted candidate becomes the current skill. A rejected one goes to the buffer."""
    update, number, patches = state["update"], state["updates"] + 1, state["patches"]
    accepted = update["decision"] == "accepted"
    if number == 1:
        lab.record("update", "update-0", {**state["start"], "score": await _score(lab, update["parent"])})
    version = update["candidate" if accepted else "parent"]
    update = {**update, "score": await _score(lab, version), **totals(lab)}
    address = lab.record("update", f"update-{number}", update)
    lab.run.say(f"{update['stage'].capitalize()} {update['decision']}. {update['reason']}")

    after: State = {"update": update, "updates": number, "skill": version}
    if update["decision"] in ("rejected", "refused"):
        after["buffer"] = [*state["buffer"], address]
    if accepted and any(edit["op"] == "rewrite" for edit in update["edits"]):
        after |= {"base": version, "kept": [], "pruned_to": 0}
    elif state["phase"] == "prune":
        kept, index = state["kept"], state["pruned_to"]
        after |= {"kept": kept[:index] + kept[index + 1 :]} if accepted else {"pruned_to": index + 1}
    elif accepted:
        after["kept"] = [*state["kept"], *single_edits(patches)]
    if accepted and state["phase"] != "prune":
        wins = credited(state["wins"], [patch["style"] for patch in patches])
        after |= {"wins": wins, "progress_at": state["step"]}
    if state["phase"] != "prune":
        after["stop_reason"] = stop_reason(lab, state | after)
    return after


async def retry(lab: Lab, state: State) -> State:
    """One bad patch can sink the good ones beside it, so the best gets a second chance alone."""
    return candidate(lab, state, "retry", state["patches"][:1])


async def selection_scores(lab: Lab, skill: Skill) -> dict[str, float | None]:
    rollouts = await lab.rollouts(skill, lab.val, "val")
    if all(rollout.score is None for rollout in rollouts):
        raise FatalError(f"no selection task could be scored: {rollouts[0].error}")
    return {rollout.task_id: rollout.score for rollout in rollouts}


def totals(lab: Lab) -> Json:
    budget = lab.run.budget
    return {"rollouts": budget.rollouts, "tokens": budget.usage.tokens, "seconds": round(budget.seconds, 2)}


async def _score(lab: Lab, version: str) -> float | None:
    if not lab.settings.gate:
        return None
    return fmean(s for s in (await selection_scores(lab, lab.skill(version))).values() if s is not None)


def _explain(decision: Decision, tasks: int) -> str:
    if decision.unscored:
        return "Errors left most selection tasks unscored."
    if decision.before is None or decision.after is None:
        return "The current skill cannot be beaten on the selection split."
    scores = f"It scored {decision.after:.1%} against {decision.before:.1%}"
    if decision.passed or decision.compared == tasks:
        return f"{scores} on {decision.compared} selection tasks."
    return f"{scores} on the {decision.compared} hardest of {tasks} selection tasks, and could no longer win."
