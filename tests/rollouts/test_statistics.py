import random

import pytest

from openclaw_skill.rollouts import Rollout
from openclaw_skill.rollouts.statistics import compare, compare_so_far, confidence, gain_interval, looks


def pairs(before, after):
    return [
        (Rollout(f"old{n}", str(n), "a", [], old), Rollout(f"new{n}", str(n), "a", [], new))
        for n, (old, new) in enumerate(zip(before, after, strict=True))
    ]


def verdict(before, after, tries=1):
    return compare(pairs(before, after), tries).verdict


def test_verdicts():
    assert verdict([0] * 10, [1] * 10) == "improved"
    assert verdict([1] * 10, [0] * 10) == "worse"
    assert verdict([0] * 3, [1] * 3) == verdict([1] * 50, [1] * 50) == verdict([0], [1]) == "unproven"
    assert verdict([0.5] * 30, [0.52] * 30) == "improved"


def test_the_means_are_over_tasks_scored_on_both_sides():
    comparison = compare(pairs([0, 1, None], [1, None, 0]))
    assert (comparison.baseline, comparison.score, comparison.tasks) == (0, 1, 1)
    assert compare(pairs([0, None], [None, 1])) is None


def test_improved_survives_the_worst_reading_of_outages():
    assert verdict([0] * 10 + [1] * 9, [1] * 10 + [None] * 9) == "unproven"
    assert verdict([0] * 10 + [None] * 9, [1] * 10 + [0] * 9) == "unproven"
    assert verdict([0] * 30 + [1], [1] * 30 + [None]) == "improved"


def test_an_outage_on_a_task_that_the_change_does_not_reach_costs_nothing():
    same = [(lost, lost) for lost, _ in pairs([None] * 30, [None] * 30)[10:]]
    assert compare(pairs([0] * 10, [1] * 10) + same).verdict == "improved"


def test_each_try_needs_more_and_all_together_risk_one_in_twenty():
    assert [verdict([0] * 6, [1] * 6, tries) for tries in (1, 5)] == ["improved", "unproven"]
    assert confidence(1) == 0.95
    assert sum((1 - confidence(tries)) / 2 for tries in range(1, 10_000)) < 0.05


@pytest.mark.parametrize("tasks", [5, 20, 80])
@pytest.mark.parametrize(("old", "new"), [(0.6, 0.6), (0.1, 0.1), (0.3, 0.6), (0.02, 0.5)])
def test_the_interval_covers_the_true_gain(tasks, old, new):
    rng = random.Random(tasks)
    intervals = [
        gain_interval([(rng.random() < new) - (rng.random() < old) for _ in range(tasks)])
        for _ in range(1000)
    ]
    assert sum(low <= new - old <= high for low, high in intervals) >= 930
    assert sum(low > new - old for low, _ in intervals) <= 40


def test_the_looks_grow_and_end_with_all_the_tasks():
    assert (looks(7), looks(19), looks(45)) == ([7], [19], [10, 20, 30, 45])
    assert len(looks(100_000)) < 50


@pytest.mark.parametrize(
    ("gain", "draw"),
    [
        (0, lambda rng: (rng.random() < 0.5, rng.random() < 0.5)),
        (0.3, lambda rng: (rng.random() < 0.4, rng.random() < 0.7)),
        (0, lambda rng: (0.9, 0.0) if rng.random() < 0.1 else (0.9, 1.0)),  # small wins hide a rare collapse
    ],
)
def test_the_interval_holds_at_every_early_look_at_once(gain, draw):
    rng, misses = random.Random(0), 0
    for _ in range(100):
        drawn = pairs(*zip(*(draw(rng) for _ in range(80)), strict=True))
        intervals = [compare_so_far(drawn[:count], 80).interval for count in looks(80)[:-1]]
        misses += any(not low <= gain <= high for low, high in intervals)
    assert misses <= 3
