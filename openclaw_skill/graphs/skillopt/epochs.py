"""The nodes at the end of an epoch: compare it with the last one, then the slow update and the meta skill."""

import random

from openclaw_skill.graphs.skillopt.lab import Lab, together
from openclaw_skill.graphs.skillopt.state import State, patch_of
from openclaw_skill.graphs.skillopt.updates import candidate
from openclaw_skill.graphs.skillopt.views import section, show_cases, show_history, show_skill
from openclaw_skill.skills.edits import Edit, diff
from openclaw_skill.tasks.transcript import shorten

_GROUPS = ("Regressions", "Persistent failures", "Improvements", "Stable successes")
_MEMO_CHARACTERS = 2000
_DIFF_CHARACTERS = 6000


async def compare(lab: Lab, state: State) -> State:
    """The same train tasks under the previous epoch's skill and under the current one."""
    (previous, stored), reuse = state["last_epoch"], lab.settings.reuse_rollouts
    population = list(stored if reuse else lab.train)
    size = min(lab.settings.slow_samples, len(population), lab.spare_rollouts / (1 if reuse else 2))
    tasks = random.Random(f"{lab.seed}/slow/{state['step']}").sample(population, int(size))
    versions = [state["skill"]] if reuse else [state["skill"], previous]
    now, *rerun = await together(lab.rollouts(lab.skill(version), tasks) for version in versions)
    then = rerun[0] if rerun else [lab.run.store.rollout(stored[task]) for task in tasks]
    pairs = [(old, new) for old, new in zip(then, now, strict=True) if None not in (old.score, new.score)]
    latest = {**state["latest"], **{new.task_id: new.key for _, new in pairs}}
    return {"phase": "slow", "pairs": [(old.key, new.key) for old, new in pairs], "latest": latest}


async def slow_update(lab: Lab, state: State) -> State:
    """Guidance for the protected field. It faces the same gate as any other edit."""
    text = None
    if lab.settings.slow_update and state["pairs"]:
        text = await lab.write("slow_update", **_comparison(lab, state))
    return candidate(lab, state, "slow", [] if text is None else [patch_of("slow", Edit("guide", text))])


async def meta(lab: Lab, state: State) -> State:
    """The optimizer's notes to itself, for the next epoch. They never enter the skill."""
    if not lab.settings.meta_skill or state["step"] == lab.steps:
        return {}
    updates = lab.recorded(("update", f"{lab.prefix}update-{n + 1}") for n in range(state["updates"]))
    memo = section("Your notes so far:", state["memo"])
    notes = await lab.write("meta", history=show_history(updates), memo=memo, **_comparison(lab, state))
    if notes is None:
        return {}
    epoch, text = lab.epoch(state["step"]), shorten(notes, _MEMO_CHARACTERS)
    lab.record("meta", f"meta-{epoch}", {"epoch": epoch, "memo": text})
    return {"memo": text}


def group_of(before: float, after: float) -> str:
    if after != before:
        return "Improvements" if after > before else "Regressions"
    return "Stable successes" if after == 1 else "Persistent failures"


def _comparison(lab: Lab, state: State) -> dict[str, str]:
    previous, current = lab.skill(state["last_epoch"][0]), lab.skill(state["skill"])
    pairs = [[lab.case(lab.run.store.rollout(key)) for key in pair] for pair in state["pairs"]]
    settings, parts = lab.settings, []
    for name in _GROUPS:
        cases = [new for old, new in pairs if group_of(old.score, new.score) == name]
        shown = show_cases(cases[: settings.minibatch_size], settings.reflection_tokens // len(_GROUPS))
        parts.append(f"{name}: {len(cases)} of {len(pairs)} tasks\n{shown}".strip())
    changes = shorten(diff(previous, current), _DIFF_CHARACTERS) or "None."
    return {"skill": show_skill(current), "changes": changes, "groups": "\n\n".join(parts)}
