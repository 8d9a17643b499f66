"""The nodes that decide on a candidate, by validating it and then keeping or buffering it, and on the end."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.method import StopReason
from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.context import (
    SkillOptJob,
    edited,
    epoch_of,
    last_step,
    on_val,
    steps_per_epoch,
)
from openclaw_skill.graphs.skillopt.gate import Decision, run_gate
from openclaw_skill.graphs.skillopt.state import (
    KeptEdits,
    Patch,
    SkillOptState,
    Stage,
    Tally,
    Update,
    analysis_of,
    edit_record,
    edits_of,
    single_edits,
)
from openclaw_skill.rollouts import Json
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import APPLIED, Edit


async def begin(job: SkillOptJob, _: SkillOptState) -> SkillOptState:
    [version] = job.keep(job.skills)
    state: SkillOptState = {"skill": version, "step": 0, "buffer": [], "memo": "", "latest": {}, "shown": []}
    start = new_update(job, state, "start", job.skills[0], [])
    start |= {"decision": "accepted", "reason": "The starting skill."}
    state["tally"] = Tally(
        start=start, updates=0, progress_at=0, misses={}, tries={}, wins={}, retried=0, flipped=0
    )
    state["solved"] = {}
    state["kept"] = KeptEdits(base=version, patches=[], earned=0)
    enough = job.budget.rollouts_left >= job.method.least_rollouts(job)
    return {**state, "stop_reason": "" if enough else StopReason.ROLLOUTS, "exhausted": ""}


def candidate(
    job: SkillOptJob, state: SkillOptState, stage: Stage, patches: Sequence[Patch]
) -> SkillOptState:
    """The current skill with these patches, ready for the gate. Only edits that applied stay in them."""
    skill, records, applied = job.run.store.skill(state["skill"]), [], []
    for patch in patches:
        skill, reports = edited(job, skill, edits_of(patch))
        records += [edit_record(report, patch["style"]) for report in reports]
        if edits := [vars(report.edit) for report in reports if report.status == APPLIED]:
            applied.append(patch | {"edits": edits})
    update = new_update(job, state, stage, skill, records) | {"analysis": analysis_of(*patches)}
    return {"patches": applied, "update": update}


def new_update(job: SkillOptJob, state: SkillOptState, stage: Stage, skill: Skill, edits: list[Json]) -> Json:
    return Update(
        name=skill.name,
        stage=stage,
        epoch=epoch_of(job, state["step"]),
        step=state["step"],
        parent=state["skill"],
        candidate=job.run.store.add_skill(skill),
        edits=edits,
        **_totals(job),
    ).model_dump()


async def validate(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """The gate. Its hash cache is the run's store: no skill is scored twice on one task."""
    update, misses = Update(**state["update"]), Counter(state["tally"]["misses"])
    current, proposed = job.run.store.skill(update.parent), job.run.store.skill(update.candidate)
    val, settings = {task.id: task for task in job.tasks.val}, job.method.settings

    async def score_wave(tasks: Sequence[str]) -> list[float | None]:
        rollouts = await job.rollouts(on_val(job, proposed, [val[task] for task in tasks]))
        misses.update({r.task_id: 1 - r.score for r in rollouts if r.score is not None})
        return [rollout.score for rollout in rollouts]

    if proposed.content == current.content:
        update.decision, update.reason = "empty", "No edit was left to apply."
    elif not settings.gate:
        update.decision, update.reason = "accepted", "The gate is off."
    elif not spending.affords(job, on_val(job, proposed)):
        update.decision, update.reason = "unscored", "Too few rollouts were left to validate it."
    else:
        scores = await _selection_scores(job, update.parent)
        before = {task: scores[task] for task in sorted(scores, key=lambda task: -misses[task])}
        decision = await run_gate(before, score_wave, early=settings.early_gate, ties=bool(update.ties))
        update.before, update.after, update.compared = decision.before, decision.after, decision.compared
        update.decision = "accepted" if decision.passed else "unscored" if decision.unscored else "rejected"
        update.reason = _explain(decision, len(val))
    return {"update": update.model_dump(), "tally": state["tally"] | {"misses": dict(misses)}}


async def settle(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """An accepted candidate becomes the current skill. A rejected one goes to the buffer."""
    update, tally = Update(**state["update"]), state["tally"] | {"updates": state["tally"]["updates"] + 1}
    if tally["updates"] == 1:
        tally["start"] = tally["start"] | {"score": await _score(job, update.parent)}
        job.record("update-0", Update(**tally["start"]))
    version = update.candidate if update.decision == "accepted" else update.parent
    update = update.model_copy(update={"score": await _score(job, version), **_totals(job)})
    job.record(name := f"update-{tally['updates']}", update)
    job.run.say(f"{update.stage.capitalize()} {update.decision}. {update.reason}")

    after: SkillOptState = {"skill": version, "tally": tally, "kept": _kept(state, update)}
    if update.decision in ("rejected", "refused"):
        after["buffer"] = [*state["buffer"], name]
    if state["phase"] != "prune":
        if update.decision == "accepted":
            winners = state["joined"] if update.stage == "step" and state["joined"] else state["patches"]
            tally["wins"] = credited(tally["wins"], [patch["style"] for patch in winners])
            tally["progress_at"] = update.step
        after["stop_reason"] = _stop_reason(job, update, tally["progress_at"])
    return after


def credited(wins: Mapping[str, float], styles: Sequence[str]) -> dict[str, float]:
    return {style: wins.get(style, 0) + styles.count(style) / 2 for style in sorted({*wins, *styles})}


def epoch_has_ended(job: SkillOptJob, state: SkillOptState) -> bool:
    """Any but the first, which has none to be compared with."""
    step, settings = state["step"], job.method.settings
    ended = step % steps_per_epoch(job) == 0 and epoch_of(job, step) > 1 and state["phase"] == "step"
    return ended and not state["stop_reason"] and (settings.slow_update or settings.meta_skill)


def training_has_ended(job: SkillOptJob, state: SkillOptState) -> bool:
    return bool(state["stop_reason"]) or (state["step"] == last_step(job) and not epoch_has_ended(job, state))


async def finish(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    asking = {style.name for style in job.method.styles if style.needs_model}
    records = job.run.store.records("proposal").items()
    replies = [r for name, r in records if name.startswith(f"{job.prefix}step-") and r["style"] in asking]
    if replies and all(reply["outcome"] == "unreadable" for reply in replies):
        problem = f"no proposal of the optimizer could be read: {replies[0]['reason']}"
        if not state["tally"]["progress_at"]:
            raise FatalError(problem)
        job.run.say(f"Only edits that need no model were made, since {problem}")
    reason = state["stop_reason"] or state["exhausted"] or StopReason.LAST_EPOCH
    return {"stop_reason": reason, "rollouts": job.budget.rollouts}


def _kept(state: SkillOptState, update: Update) -> KeptEdits:
    kept, patches, index = state["kept"], state["kept"]["patches"], state["kept"]["earned"]
    if update.decision != "accepted":
        return kept | {"earned": index + 1} if state["phase"] == "prune" else kept
    if any(edit["op"] == "rewrite" for edit in update.edits):
        return KeptEdits(base=update.candidate, patches=[], earned=0)
    if state["phase"] == "prune":
        return kept | {"patches": patches[:index] + patches[index + 1 :]}
    for patch in single_edits(*state["patches"]):
        undone = next((old for old in patches if _undoes(edits_of(patch)[0], edits_of(old)[0])), None)
        patches = [other for other in patches if other is not undone] if undone else [*patches, patch]
    return kept | {"patches": patches}


def _undoes(new: Edit, old: Edit) -> bool:
    is_same_text = (new.anchor, new.path) == (old.text.strip(), old.path)
    return is_same_text and new.op == "delete" and old.op in ("append", "insert")


def _stop_reason(job: SkillOptJob, update: Update, progress_at: int) -> str:
    """Why no further step should start, or nothing."""
    patience = job.method.settings.patience
    if patience and update.score == 1:
        return StopReason.SOLVED
    if patience and update.step - progress_at >= patience:
        return StopReason.STALLED
    return StopReason.ROLLOUTS if spending.spare(job) < spending.SMALLEST_STEP else ""


async def _selection_scores(job: SkillOptJob, version: str) -> dict[str, float | None]:
    rollouts = await job.rollouts(on_val(job, job.run.store.skill(version)))
    if all(rollout.score is None for rollout in rollouts):
        raise FatalError(f"no selection task could be scored: {rollouts[0].error}")
    return {rollout.task_id: rollout.score for rollout in rollouts}


async def _score(job: SkillOptJob, version: str) -> float | None:
    if not job.method.settings.gate:
        return None
    return fmean(score for score in (await _selection_scores(job, version)).values() if score is not None)


def _totals(job: SkillOptJob) -> Json:
    budget = job.run.budget
    return {"rollouts": budget.rollouts, "tokens": budget.usage.tokens, "seconds": round(budget.seconds, 2)}


def _explain(decision: Decision, tasks: int) -> str:
    if decision.unscored:
        return "Errors left most selection tasks unscored."
    if decision.before is None or decision.after is None:
        return "The current skill cannot be beaten on the selection split."
    scores = f"It scored {decision.after:.1%} against {decision.before:.1%}"
    if decision.passed or decision.compared == tasks:
        return f"{scores} on {decision.compared} selection tasks."
    return f"{scores} on the {decision.compared} hardest of {tasks} selection tasks, and could no longer win."
