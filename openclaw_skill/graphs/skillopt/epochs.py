"""The nodes at the end of an epoch: compare it with the last one, then the slow update and the meta skill."""

import random

from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.cases import Case
from openclaw_skill.graphs.skillopt.context import (
    SkillOptJob,
    epoch_of,
    last_step,
    on_train,
    together,
    train_split,
    view_tokens,
    write,
)
from openclaw_skill.graphs.skillopt.state import Meta, SkillOptState, patch_of
from openclaw_skill.graphs.skillopt.updates import candidate
from openclaw_skill.graphs.skillopt.views import section, show_case, show_equipment, show_history, show_skill
from openclaw_skill.skills.edits import Edit, diff
from openclaw_skill.tasks.transcript import count_tokens, shorten

_GROUPS = ("Regressions", "Persistent failures", "Improvements", "Stable successes")
_PAIRS_SHOWN = 8  # of each group
_MEMO_CHARACTERS = 2000
_DIFF_CHARACTERS = 6000


async def compare(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """The same train tasks under the previous epoch's skill and under the current one."""
    last, store, reuse = state["last_epoch"], job.run.store, job.method.settings.reuse_rollouts
    population = list(last["latest"] if reuse else job.cached(train_split).tasks)
    affordable = spending.spare(job) if reuse else spending.pairs_left(job)
    size = min(job.method.settings.slow_samples, len(population), affordable)
    tasks = random.Random(f"{job.seed}/slow/{state['step']}").sample(population, int(size))
    versions = [state["skill"]] if reuse else [state["skill"], last["skill"]]
    now, *rerun = await together(job.rollouts(on_train(job, store.skill(v), tasks)) for v in versions)
    then = rerun[0] if rerun else [store.rollout(last["latest"][task]) for task in tasks]
    pairs = [(old, new) for old, new in zip(then, now, strict=True) if None not in (old.score, new.score)]
    return {
        "phase": "slow",
        "last_epoch": last | {"pairs": [(old.key, new.key) for old, new in pairs]},
        "latest": state["latest"] | {new.task_id: new.key for _, new in pairs},
        "shown": [*state["shown"], *(rollout.key for pair in pairs for rollout in pair)],
    }


async def slow_update(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Guidance for the protected field. It faces the same gate as any other edit."""
    text = None
    if job.method.settings.slow_update and state["last_epoch"]["pairs"]:
        text = await write(job, "slow_update", **_comparison(job, state))
    return candidate(job, state, "slow", [] if text is None else [patch_of("slow", Edit("guide", text))])


async def meta(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """The optimizer's notes to itself, for the next epoch. They never enter the skill."""
    if not job.method.settings.meta_skill or state["step"] == last_step(job):
        return {}
    history = show_history(job, [f"update-{n + 1}" for n in range(state["tally"]["updates"])])
    memo = section("Your notes so far:", state["memo"])
    notes = await write(job, "meta", history=history, memo=memo, **_comparison(job, state))
    if notes is None:
        return {}
    epoch, text = epoch_of(job, state["step"]), shorten(notes, _MEMO_CHARACTERS)
    job.record(f"meta-{epoch}", Meta(name=job.skills[0].name, epoch=epoch, memo=text))
    return {"memo": text}


def group_of(before: float, after: float) -> str:
    if after != before:
        return "Improvements" if after > before else "Regressions"
    return "Stable successes" if after == 1 else "Persistent failures"


def _comparison(job: SkillOptJob, state: SkillOptState) -> dict[str, str]:
    last, store, settings, parts = state["last_epoch"], job.run.store, job.method.settings, []
    # A reused rollout was made during the last epoch, before the edits that it led to.
    previous = store.skill(last["began" if settings.reuse_rollouts else "skill"])
    current = store.skill(state["skill"])
    pairs = [[job.cached(train_split).case(store.rollout(key)) for key in pair] for pair in last["pairs"]]
    skill, changes = show_skill(current), shorten(diff(previous, current), _DIFF_CHARACTERS) or "None."
    groups = {
        name: [pair for pair in pairs if group_of(pair[0].score, pair[1].score) == name] for name in _GROUPS
    }
    room = view_tokens(job, skill + changes)
    equipment = show_equipment([new for _, new in pairs], room // 6)
    most = min(settings.minibatch_size, _PAIRS_SHOWN)
    chosen = sum(min(len(group), most) for group in groups.values())
    each = (room - count_tokens(equipment)) // max(1, chosen)
    for name, group in groups.items():
        shown = (_show_pair(old, new, each) for old, new in group[:most])
        parts.append("\n".join([f"{name}: {len(group)} of {len(pairs)} tasks", *shown]))
    return {"skill": skill, "changes": changes, "groups": "\n\n".join([equipment, *parts]).strip()}


def _show_pair(old: Case, new: Case, max_tokens: int) -> str:
    if show_case(old, max_tokens) == show_case(new, max_tokens):
        return f"<both>\n{show_case(new, max_tokens)}\n</both>"
    before, after = (show_case(case, max_tokens // 2) for case in (old, new))
    return f"<before>\n{before}\n</before>\n<after>\n{after}\n</after>"
