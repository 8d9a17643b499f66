"""The nodes of the fast loop, in the paper's order: roll out, reflect, merge, rank, apply."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import accumulate

from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.cases import Case, deal
from openclaw_skill.graphs.skillopt.context import (
    SkillOptJob,
    edited,
    epoch_of,
    last_step,
    on_train,
    on_val,
    steps_per_epoch,
    train_split,
    write,
)
from openclaw_skill.graphs.skillopt.net_effect import NetEffect
from openclaw_skill.graphs.skillopt.reflection import Reflector
from openclaw_skill.graphs.skillopt.screen import Screening
from openclaw_skill.graphs.skillopt.state import Patch, Round, SkillOptState, analysis_of, edits_of, patch_of
from openclaw_skill.graphs.skillopt.updates import candidate, credited
from openclaw_skill.graphs.skillopt.views import show_edit, show_skill
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills import Skill
from openclaw_skill.skills.edits import Edit, without_slow_field


async def roll_out(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """The forward pass: queue a batch of train tasks under the current skill, without waiting for it."""
    step, skill = state["step"] + 1, job.run.store.skill(state["skill"])
    dealt = [task.id for task in deal(job.tasks.train, steps_per_epoch(job), step, job.seed)]
    needs = [[] if _stored_success(job, state, task) else on_train(job, skill, [task]) for task in dealt]
    baseline = on_val(job, skill) if job.method.settings.gate else []
    room = spending.batch_room(job, baseline)
    batch = [task for task, cost in zip(dealt, accumulate(map(job.cost, needs)), strict=True) if cost <= room]
    job.run.say(f"Step {step} of at most {last_step(job)}: {len(batch)} train tasks")
    job.start(request for requests in needs[: len(batch)] for request in requests)
    job.start(baseline)  # scored while the optimizer reflects
    update: SkillOptState = {"step": step, "phase": "step"}
    if step > 1 and epoch_of(job, step) > epoch_of(job, step - 1):
        began = state["last_epoch"]["skill"] if "last_epoch" in state else job.skills[0].version
        update |= {
            "buffer": state["buffer"] if job.method.settings.lasting_buffer else [],
            "last_epoch": {"skill": state["skill"], "latest": state["latest"], "began": began, "pairs": []},
        }
    return update | {"round": Round(number=1, batch=batch, failed=[], solved=[], idle=0, drafted=[])}


async def reflect(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """The backward pass: minibatches of failures and of successes become patches."""
    round_, tally = state["round"], state["tally"]
    skill = draft(job, state["skill"], round_["drafted"])
    scored: list[Rollout] = []

    async def batch() -> AsyncIterator[Case]:
        errors = []
        for task in round_["batch"]:
            stored = _stored_success(job, state, task)
            rollout = stored or (await job.rollouts(on_train(job, skill, [task])))[0]
            if rollout.score is None:
                errors.append(rollout.error)
            else:
                scored.append(rollout)
                yield job.cached(train_split).case(rollout, state["solved"].get(task))
        if errors and not (scored or state["latest"]):
            raise FatalError(f"no train task could be scored: {errors[0]}")

    results = await Reflector(job, state, skill).proposals(batch())
    scores = dict.fromkeys(round_["solved"], 1.0) | {r.task_id: r.score or 0 for r in scored}
    net = NetEffect(job, skill, scores, tally)
    if job.method.settings.net_effect:
        await net.weigh(results)
    records = {f"step-{state['step']}-{round_['number']}-{n}": one.record for n, one in enumerate(results, 1)}
    for name, proposal in records.items():
        job.record(name, proposal)
    refused = [name for name, proposal in records.items() if proposal.outcome in ("screened out", "empty")]
    tries = Counter(tally["tries"]) + Counter(proposal.style for proposal in records.values())
    wins = credited(tally["wins"], [p.style for p in records.values() if p.outcome == "passed"])
    # What a draft solves does not count as solved, since the gate may yet reject it.
    latest = {rollout.task_id: rollout.key for rollout in scored} if round_["number"] == 1 else {}
    tried = [*(rollout for one in results for rollout in one.rollouts), *net.retries, *scored]
    solved = {rollout.task_id: rollout.key for rollout in tried if rollout.score == 1}
    successes = [key for task, key in state["solved"].items() if task in round_["batch"]]
    return {
        "patches": [one.patch for one in results if one.edits],
        "solved": state["solved"] | solved,
        "round": _after(round_, scores, results),
        "latest": state["latest"] | latest,
        "shown": [*state["shown"], *(rollout.key for rollout in scored), *successes],
        "buffer": [*state["buffer"], *refused],
        "tally": net.tally | {"tries": dict(tries), "wins": wins},
    }


async def merge(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    return {"patches": await job.method.combiner.merge(job, state)}


async def rank(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Clip the edits to this step's textual learning rate."""
    budget = job.method.settings.edits_allowed(state["step"], last_step(job))
    return {"patches": await job.method.combiner.rank(job, state, budget)}


async def apply(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Make the candidate. In rewrite mode the edits are only suggestions for a new document."""
    patches, skill = state["patches"], job.run.store.skill(state["skill"])
    if job.method.settings.mode == "rewrite" and patches:
        to_body = [edit for edit in edits_of(*patches) if edit.path == Edit.path]
        to_files = [edit for edit in edits_of(*patches) if edit.path != Edit.path]
        shown = "\n".join(show_edit(vars(edit)) for edit in to_body)
        text = await write(job, "rewrite", skill=show_skill(skill), edits=shown) if to_body else None
        rewrite = [] if text is None else [Edit("rewrite", without_slow_field(text))]
        patches = [patch_of(patches[0]["style"], *rewrite, *to_files) | {"analysis": analysis_of(*patches)}]
    return candidate(job, state, "step", patches) | {"joined": []}


def draft(job: SkillOptJob, version: str, patches: Sequence[Patch]) -> Skill:
    return edited(job, job.run.store.skill(version), edits_of(*patches))[0]


def _after(round_: Round, scores: Mapping[str, float], results: Sequence[Screening]) -> Round:
    passed = [one for one in results if one.record.outcome == "passed"]
    best = {**scores, **{r.task_id: 1 for one in passed for r in one.rollouts if r.score == 1}}
    is_idle = not any(one.style.reads == "failures" for one in passed)
    return round_ | {
        "failed": [task for task, score in best.items() if score < 1],
        "solved": [task for task, score in best.items() if score == 1],
        "idle": round_["idle"] + 1 if is_idle else 0,
    }


def _stored_success(job: SkillOptJob, state: SkillOptState, task: str) -> Rollout | None:
    """A task that was solved last time has little to teach, so it is not run again."""
    if not job.method.settings.reuse_rollouts or task not in state["latest"]:
        return None
    rollout = job.run.store.rollout(state["latest"][task])
    return rollout if rollout.score == 1 else None
