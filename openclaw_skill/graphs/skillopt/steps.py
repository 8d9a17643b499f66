"""The nodes of the fast loop, in the paper's order: roll out, reflect, merge, rank, apply."""

from collections import Counter
from collections.abc import AsyncIterator

from openclaw_skill.errors import FatalError
from openclaw_skill.graphs.skillopt.cases import Case, deal
from openclaw_skill.graphs.skillopt.lab import Lab
from openclaw_skill.graphs.skillopt.merging import (
    clip,
    merge_by_optimizer,
    merge_by_screen,
    rank_by_optimizer,
)
from openclaw_skill.graphs.skillopt.reflection import Reflector
from openclaw_skill.graphs.skillopt.rounds import draft
from openclaw_skill.graphs.skillopt.spending import screen_cost
from openclaw_skill.graphs.skillopt.state import State, edits_of, patch_of
from openclaw_skill.graphs.skillopt.styles import MINIBATCH_STYLES, credited, share_out
from openclaw_skill.graphs.skillopt.updates import candidate
from openclaw_skill.graphs.skillopt.views import section, show_edit, show_history, show_skill
from openclaw_skill.rollouts import Rollout
from openclaw_skill.skills.edits import Edit, without_slow_field


async def roll_out(lab: Lab, state: State) -> State:
    """The forward pass: queue a batch of train tasks under the current skill, without waiting for it."""
    step, skill, settings = state["step"] + 1, lab.skill(state["skill"]), lab.settings
    batch = deal(list(lab.train), lab.steps_per_epoch, step, lab.seed)
    baseline = list(lab.val) if settings.gate else []
    room = lab.spare_rollouts - lab.cost(skill, baseline, "val")
    room = max(room - screen_cost(settings), room / 2 if settings.screen else room)
    costs = [0 if _stored_success(lab, state, task) else lab.cost(skill, [task]) for task in batch]
    batch = [task for index, task in enumerate(batch) if sum(costs[: index + 1]) <= room]
    lab.run.say(f"Step {step} of at most {lab.steps}: {len(batch)} train tasks")
    lab.start(skill, [task for task in batch if not _stored_success(lab, state, task)])
    lab.start(skill, baseline, "val")  # scored while the optimizer reflects
    update: State = {"step": step, "phase": "step", "batch": batch, "round": 1, "drafted": []}
    if step > 1 and lab.epoch(step) > lab.epoch(step - 1):
        update |= {"buffer": [], "last_epoch": (state["skill"], state["latest"])}
    return update


async def reflect(lab: Lab, state: State) -> State:
    """The backward pass: minibatches of failures and of successes become patches."""
    step, round_, skill, settings = state["step"], state["round"], draft(lab, state), lab.settings
    scored: list[Rollout] = []

    async def batch() -> AsyncIterator[Case]:
        errors = []
        for task in state["batch"]:
            rollout = _stored_success(lab, state, task) or (await lab.rollouts(skill, [task]))[0]
            if rollout.score is None:
                errors.append(rollout.error)
            else:
                scored.append(rollout)
                yield lab.case(rollout)
        if errors and not (scored or state["latest"]):
            raise FatalError(f"no train task could be scored: {errors[0]}")

    rejected = show_history(lab.recorded(state["buffer"])) if settings.rejected_buffer else ""
    notes = _memo(state) + section("These edits were tried and did not help. Do not repeat them:", rejected)
    styles = [style for style in settings.styles if round_ == 1 or style in MINIBATCH_STYLES]
    if settings.proposals:
        small_model = lab.optimizer.endpoint.embedded
        styles = share_out(settings.proposals, styles, state["wins"], state["tries"], small_model)
    proposals = await Reflector(lab, skill, step, notes, styles).proposals(batch())

    records = [{"epoch": lab.epoch(step), "step": step, "round": round_, **p.record} for p in proposals]
    addresses = [lab.record("proposal", f"step-{step}-{round_}-{n}", r) for n, r in enumerate(records, 1)]
    refused = [
        a for a, r in zip(addresses, records, strict=True) if r["outcome"] in ("screened out", "empty")
    ]
    errors = [record["reason"] for record in records if record["outcome"] == "unreadable"]
    calls = sum(record["style"] not in ("form", "examples") for record in records)
    # What a draft solves does not count as solved, since the gate may yet reject it.
    latest = {rollout.task_id: rollout.key for rollout in scored} if round_ == 1 else {}
    return {
        "patches": [proposal.patch for proposal in proposals if proposal.patch],
        "failed": [rollout.task_id for rollout in scored if rollout.score != 1],
        "latest": state["latest"] | latest,
        "buffer": [*state["buffer"], *refused],
        "tries": dict(Counter(state["tries"]) + Counter(record["style"] for record in records)),
        "wins": credited(state["wins"], [r["style"] for r in records if r["outcome"] == "passed"]),
        "optimizer_read": state["optimizer_read"] or calls > len(errors),
        "optimizer_error": state["optimizer_error"] or next(iter(errors), ""),
    }


async def merge(lab: Lab, state: State) -> State:
    if lab.settings.screen:
        return {"patches": merge_by_screen(state["patches"], state["drafted"])}
    return {
        "patches": await merge_by_optimizer(lab, lab.skill(state["skill"]), state["patches"], _memo(state))
    }


async def rank(lab: Lab, state: State) -> State:
    """Clip the edits to this step's textual learning rate."""
    settings, patches = lab.settings, state["patches"]
    budget = settings.edits_allowed(state["step"], lab.steps)
    if settings.screen or settings.edit_budget is None:
        return {"patches": clip(patches, budget)}
    return {"patches": await rank_by_optimizer(lab, lab.skill(state["skill"]), patches, _memo(state), budget)}


async def apply(lab: Lab, state: State) -> State:
    """Make the candidate. In rewrite mode the edits are only suggestions for a new document."""
    patches, skill = state["patches"], lab.skill(state["skill"])
    if lab.settings.mode == "rewrite" and patches:
        to_body = [edit for edit in edits_of(*patches) if edit.path == Edit.path]
        to_files = [edit for edit in edits_of(*patches) if edit.path != Edit.path]
        shown = "\n".join(show_edit(vars(edit)) for edit in to_body)
        text = await lab.write("rewrite", skill=show_skill(skill), edits=shown) if to_body else None
        rewrite = [] if text is None else [Edit("rewrite", without_slow_field(text))]
        patches = [patch_of(patches[0]["style"], *rewrite, *to_files)]
    return candidate(lab, state, "step", patches)


def _stored_success(lab: Lab, state: State, task: str) -> Rollout | None:
    """A task that was solved last time has little to teach, so it is not run again."""
    if not lab.settings.reuse_rollouts or task not in state["latest"]:
        return None
    rollout = lab.run.store.rollout(state["latest"][task])
    return rollout if rollout.score == 1 else None


def _memo(state: State) -> str:
    return section("Your notes from earlier epochs:", state["memo"])
