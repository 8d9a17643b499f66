"""In a large folder a description is tried on a part of it, which must decide as the whole would."""

import random
from dataclasses import replace

import pytest

from openclaw_skill import Skill
from openclaw_skill.graphs.triggers import trials
from openclaw_skill.graphs.triggers.requests import Probe
from openclaw_skill.graphs.triggers.rounds import keep_better, mistakes_of

THINGS = ("piano", "bicycle", "boat", "camera", "tent", "oven", "truck", "guitar", "roof", "laptop")
TOPICS = [f"{action} a {thing}" for thing in THINGS for action in ("insure", "repair", "sell", "clean")]
PROBES = [
    Probe(request=f"{opening} {topic}", should=[f"s{number}"])
    for number, topic in enumerate(TOPICS)
    for opening in ("Help me", "Who would", "I must")
]


def on_the_whole_folder(skills, versions):
    for version in versions:
        trial = [version if skill.name == version.name else skill for skill in skills]
        before, after = mistakes_of(skills, PROBES), mistakes_of(trial, PROBES)
        own = {one.request for one in before if one.skill == version.name}
        mends_own = sum(one.request in own for one in after) < sum(one.request in own for one in before)
        skills = trial if mends_own and len(after) < len(before) else skills
    return skills


@pytest.mark.parametrize("seed", range(3))
def test_a_part_of_the_folder_decides_as_the_whole_does(seed):
    assert len(TOPICS) > trials.RIVALS and len(PROBES) > trials.REACH
    rng = random.Random(seed)
    skills = [Skill(f"s{n}", rng.choice([f"How to {t}.", "Does things."])) for n, t in enumerate(TOPICS)]
    versions = [
        replace(skills[n], description=rng.choice([f"Use to {TOPICS[n]}.", f"Use to {other}.", greedy]))
        for n, other in zip(rng.choices(range(len(TOPICS)), k=30), rng.sample(TOPICS, 30), strict=True)
        for greedy in [f"How to {TOPICS[n]}. How to {other}. How to {rng.choice(TOPICS)}."]
    ]
    assert skills != keep_better(skills, versions, PROBES) == on_the_whole_folder(skills, versions)


def test_a_round_is_dropped_if_its_trials_missed_a_theft(monkeypatch):
    monkeypatch.setattr(trials, "RIVALS", 1)
    monkeypatch.setattr(trials, "REACH", 0)
    skills = [Skill("alpha", "Does things."), Skill("beta", "How to repair a bicycle.")]
    probes = [Probe(request=f"Repair a bicycle {when}", should=["beta"]) for when in ("now", "soon", "today")]
    probes.append(Probe(request="Bake bread", should=["alpha"]))
    thief = replace(skills[0], description="Bake bread. How to repair a bicycle.")
    (partial := trials.DescriptionTrials(skills, probes)).keep_if_better(thief)
    assert partial.skills["alpha"] == thief
    assert keep_better(skills, [thief], probes) == skills
